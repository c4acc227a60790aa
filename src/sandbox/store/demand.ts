// How a follower tells the leader of the claims that wait on it: an annotation on the pool.
import type { KubeClient } from "../../kube/client.ts";
import { refOf } from "../../kube/resource.ts";
import type { SandboxPool } from "../kinds.ts";
import { SandboxPools } from "../kinds.ts";
import { DEMAND_PREFIX } from "./marks.ts";

export interface Demand {
  /** When the last of them gives up, so that a dead replica's demand lapses. */
  readonly until: number;
  /** One for each claim. The Pod that serves it gets the same ticket. */
  readonly tickets: readonly string[];
}

/** With no `demand`, it takes this replica's annotation off. */
export function writeDemand(
  kube: KubeClient,
  pool: string,
  replica: string,
  demand: Demand | undefined,
): Promise<unknown> {
  const value = demand ? [demand.until, ...demand.tickets].join(" ") : null;
  const annotations = { [DEMAND_PREFIX + replica]: value };
  return kube.patch(SandboxPools, refOf(pool), { metadata: { annotations } });
}

/** Takes off what replicas that are gone left behind. */
export async function dropLapsedDemand(
  kube: KubeClient,
  pool: SandboxPool,
  now: number,
): Promise<void> {
  const { lapsed } = demandOn(pool, now);
  if (lapsed.length === 0) return;
  const { resourceVersion } = pool.metadata;
  const annotations = Object.fromEntries(lapsed.map((name) => [name, null]));
  await kube.patch(SandboxPools, pool.metadata, { metadata: { resourceVersion, annotations } });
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
