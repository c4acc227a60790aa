// Who watches the primary: Sentinels, or davit alone.

import { durationMs } from "../../lib/duration.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import type { LiveMember, Member } from "../servers/member.ts";
import type { Extras } from "../steps/configure.ts";
import type { ValkeyFailover } from "./kind.ts";
import type { MonitorView } from "./plan.ts";

export interface Monitor {
  readonly policy: "Sentinel" | "davit";
  /** How long the replicas must have missed a silent primary before davit replaces it. */
  readonly patienceSeconds: number;
  /** What the Pods and the clients need to know of it. */
  readonly extras: Extras;
  /** Call it after the servers were observed, so that it knows of any promotion they showed. */
  observe(members: readonly Member[]): Promise<MonitorView | undefined>;
  /** Makes it name this primary. */
  announce(primary: LiveMember, epoch: number): Promise<void>;
  /** Applies its settings and clears what is stale. Says why it could not yet fail over, if so. */
  maintain(primary: LiveMember, members: readonly Member[]): Promise<Health | undefined>;
  /** Makes it stop watching. False if some part of it could not be told. */
  release(): Promise<boolean>;
}

export function downAfterSeconds({ spec }: ValkeyFailover): number {
  // An idle primary is heard from once a second.
  return Math.max(2, Math.round(durationMs(spec.monitor.downAfter) / 1000));
}

/** The record in status is all that this policy knows, so there is no one else to tell. */
export function davitMonitor(object: ValkeyFailover): Monitor {
  return {
    policy: "davit",
    patienceSeconds: downAfterSeconds(object),
    extras: {},
    observe: async () => undefined,
    announce: async () => undefined,
    maintain: async () => undefined,
    release: async () => true,
  };
}
