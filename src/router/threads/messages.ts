// What passes between the main thread and a router thread.
import type { ApiKeys, PushedRoute, RouterSettings } from "../protocol.ts";
import type { SocketFault } from "../socket-faults.ts";
import type { TableChange } from "../table/route-table.ts";

export type RouterUpdate =
  | TableChange
  | { readonly kind: "keys"; readonly keys: ApiKeys }
  | { readonly kind: "confirm"; readonly at: number };

export type Activity = Map<string, number>;

/** What the main thread may ask. Calls are taken in order, so an answer covers earlier changes. */
export interface ThreadCalls {
  /** The first call. The table is filled before the ports open. */
  start(
    settings: RouterSettings,
    counts: Float64Array,
    changes: readonly RouterUpdate[],
  ): Promise<void>;
  apply(changes: readonly RouterUpdate[]): void;
  lastActive(): Activity;
  waking(): string[];
  drain(): Promise<Activity>;
}

/** ControlPlaneService speaks for the whole process, so a thread passes its calls on. */
export interface MainCalls {
  push(route: PushedRoute): Promise<void>;
  evict(id: string): Promise<void>;
  lastActive(): Promise<Activity>;
  waking(): Promise<string[]>;
  wake(id: string): void;
  /** A thread has no log of its own. */
  logFault(fault: SocketFault): void;
}
