/** A sandbox's files at one moment, from which others can start. It outlives the sandbox. */
export interface Snapshot {
  readonly id: string;
  readonly namespace: string;
  /** A later snapshot of the same name replaces this one. */
  readonly name: string | undefined;
  readonly sandboxId: string;
  readonly pool: string;
  readonly createdAt: number;
  /** In stored bytes. */
  readonly size: number;
}

/** Told of a transfer as it goes. A save does not know its total. */
export type OnProgress = (progress: { readonly bytes: number; readonly total?: number }) => void;

export const SNAPSHOT_NAME = /^[a-z0-9][a-z0-9_-]{0,127}$/;
