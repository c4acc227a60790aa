// How a replica tells the leader of the claims that wait on it: an annotation on the pool.
import type { SandboxPool } from "../kinds.ts";
import { DEMAND_PREFIX } from "../marks.ts";

export interface Demand {
  /** When the last of them gives up, so that a dead replica's demand lapses. */
  readonly until: number;
  /** One for each claim. The Pod that serves it gets the same ticket. */
  readonly tickets: readonly string[];
}

export function formatDemand({ until, tickets }: Demand): string {
  return [until, ...tickets].join(" ");
}

export function demandOn(
  { metadata }: SandboxPool,
  now: number,
): { tickets: string[]; lapsed: string[] } {
  const tickets: string[] = [];
  const lapsed: string[] = [];
  for (const [key, value] of Object.entries(metadata.annotations ?? {})) {
    if (!key.startsWith(DEMAND_PREFIX)) continue;
    const [until, ...waiting] = value.split(" ");
    if (Number(until) > now) tickets.push(...waiting);
    else lapsed.push(key);
  }
  return { tickets, lapsed };
}
