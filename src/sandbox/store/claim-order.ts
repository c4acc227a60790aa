// Which of several claims was written first, with no lock and no list.
//
// The watch of Pods shows writes in the order in which the API server took them. A replica that
// waits until its watch has reached its own claim has therefore seen every earlier one, and all
// replicas agree on who is within a cap. A claim that was first seen in a list has no known place,
// and counts as earlier.

import type { Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { isNewer } from "../../kube/resource.ts";
import type { PlacedSandbox } from "../model/sandbox.ts";
import { LABEL } from "./marks.ts";
import { poolKeys } from "./pods.ts";
import { claimOf, isClaimed, readClaim, sandboxIdOf } from "./record.ts";

export interface OrderedClaim {
  readonly pod: Pod;
  /** The resource version of its write. Empty if that is not known. */
  readonly version: string;
}

const NONE: ReadonlyMap<string, OrderedClaim> = new Map();

export const namespaceGroup = (namespace: string): string => `namespace ${namespace}`;
export const keyGroup = (pool: string, owner: string): string => `key ${pool} ${owner}`;
export const requestGroup = (pool: string, id: string): string => `request ${pool} ${id}`;

export class ClaimOrder {
  readonly #groups = new Map<string, Map<string, OrderedClaim>>();
  /** The tickets of this replica's claims, whose replies may reach the cache before the watch does. */
  readonly own = new Set<string>();

  constructor(
    readonly pods: Informer<Pod>,
    signal: AbortSignal,
  ) {
    pods.subscribe((next, previous) => this.#changed(next, previous), signal);
  }

  /** The group's claims that have not ended, by ticket. */
  of(group: string): ReadonlyMap<string, OrderedClaim> {
    return this.#groups.get(group) ?? NONE;
  }

  /** The first `count` claims of the group, if that many were written before this one. */
  async ahead(
    sandbox: PlacedSandbox,
    group: string,
    count: number,
    signal: AbortSignal,
  ): Promise<OrderedClaim[] | undefined> {
    const { pod } = claimOf(sandbox);
    await this.pods.whenWatched(pod, signal);
    if (this.of(group).size <= count) return undefined;
    const earlier = this.sorted(group).filter(
      (it) =>
        it.pod.metadata.uid !== pod.metadata.uid &&
        isNewer(pod.metadata.resourceVersion, it.version),
    );
    return earlier.length >= count ? earlier.slice(0, count) : undefined;
  }

  sorted(group: string): OrderedClaim[] {
    return [...this.of(group).values()].sort((a, b) => (isNewer(a.version, b.version) ? 1 : -1));
  }

  #changed(next: Pod | undefined, previous: Pod | undefined): void {
    const [before, after] = [membershipOf(previous), membershipOf(next)];
    let version: string | undefined;
    for (const group of before.groups) {
      const claims = this.#groups.get(group);
      if (before.ticket === after.ticket) version = claims?.get(before.ticket)?.version;
      if (claims?.delete(before.ticket) && claims.size === 0) this.#groups.delete(group);
    }
    if (!next || after.groups.length === 0) return;
    const isItsWrite = this.own.has(after.ticket) || this.pods.isLatestEvent(next);
    version ??= isItsWrite ? next.metadata.resourceVersion : "";
    for (const group of after.groups)
      this.#groups.getOrInsert(group, new Map()).set(after.ticket, { pod: next, version });
  }
}

/** A claim that cannot be read counts under its id. */
function membershipOf(pod: Pod | undefined): { ticket: string; groups: string[] } {
  const { [LABEL.key]: owner, [LABEL.request]: request } = pod?.metadata.labels ?? {};
  if (!pod || !isClaimed(pod)) return { ticket: "", groups: [] };
  const { ending, ticket = sandboxIdOf(pod) ?? "" } = readClaim(pod)?.sandbox ?? {};
  const groups = poolKeys(pod).flatMap((pool) => [
    namespaceGroup(pod.metadata.namespace),
    ...(owner ? [keyGroup(pool, owner)] : []),
    ...(request ? [requestGroup(pool, request)] : []),
  ]);
  return { ticket, groups: ending ? [] : groups };
}
