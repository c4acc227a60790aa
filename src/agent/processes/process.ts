// What is asked of a new process, and what it gives back.

import type { Exit } from "./children.ts";
import type { Descriptor } from "./descriptor.ts";

export interface ProcessConfig {
  readonly cmd: string;
  readonly args: readonly string[];
  readonly envs: Readonly<Record<string, string>>;
  readonly cwd?: string;
}

export interface TerminalSize {
  readonly cols: number;
  readonly rows: number;
}

/** With `events`, descriptor 3 is one more pipe to the agent. */
export type Wiring =
  { readonly terminal: TerminalSize } | { readonly stdin: boolean; readonly events?: true };
export type Channel = "stdout" | "stderr" | "pty" | "events";

export interface Launched {
  readonly pid: number;
  readonly exited: Promise<Exit>;
  readonly input: Descriptor | undefined;
  readonly outputs: ReadonlyMap<Channel, Descriptor>;
}
