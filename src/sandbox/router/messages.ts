// What passes between the main thread and a router thread.
import type { ApiKeys, Route, RouterSettings } from "./protocol.ts";
import type { TableChange } from "./route-table.ts";
import type { SocketFault } from "./socket-faults.ts";

export type Change =
  | TableChange
  | { readonly kind: "keys"; readonly keys: ApiKeys }
  | { readonly kind: "confirm"; readonly at: number };

export type Activity = Map<string, number>;

/** What the main thread may ask. Calls are taken in order, so an answer covers earlier changes. */
export interface ThreadCalls {
  /** The first call. The table is filled before the ports open. */
  start(settings: RouterSettings, counts: Float64Array, changes: readonly Change[]): Promise<void>;
  apply(changes: readonly Change[]): void;
  lastActive(): Activity;
  drain(): Promise<Activity>;
}

/** ControlPlaneService speaks for the whole process, so a thread passes its calls on. */
export interface MainCalls {
  push(route: Route): Promise<void>;
  evict(id: string): Promise<void>;
  lastActive(): Promise<Activity>;
  /** A thread has no log of its own. */
  logFault(fault: SocketFault): void;
}
