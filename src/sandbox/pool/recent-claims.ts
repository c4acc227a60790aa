// The claims that the leader has seen lately. A new leader starts from the Pods that are claimed.

import type { LRUCache } from "lru-cache";
import type { Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { lruMap } from "../../lib/lru.ts";
import { partitionPoint } from "../../lib/sorted.ts";
import { poolKeys } from "../store/pods.ts";
import { readClaim, sandboxIdOf } from "../store/record.ts";

/** No pool has more Pods than this, so older claims could not change its size. */
const MAX_PER_POOL = 10_000;

interface Served {
  readonly tickets: LRUCache<string, true>;
  /** In ascending order. */
  readonly times: number[];
}

export class RecentClaims {
  readonly #byPool = new Map<string, Served>();

  constructor(pods: Informer<Pod>, signal: AbortSignal) {
    pods.subscribe((next, previous) => {
      if (!next || sandboxIdOf(next) === sandboxIdOf(previous)) return;
      const [pool] = poolKeys(next);
      const record = readClaim(next)?.record;
      if (!pool || !record) return;
      const { tickets, times } = this.#byPool.getOrInsertComputed(pool, () => ({
        tickets: lruMap<true>(MAX_PER_POOL),
        times: [],
      }));
      tickets.set(record.ticket, true);
      times.splice(
        partitionPoint(times, (at) => at <= record.claimedAt),
        0,
        record.claimedAt,
      );
      if (times.length > 2 * MAX_PER_POOL) times.splice(0, MAX_PER_POOL);
    }, signal);
  }

  /** A replica withdraws a ticket only some time after it was served. */
  unserved(pool: string, tickets: readonly string[]): number {
    return tickets.filter((ticket) => !this.#byPool.get(pool)?.tickets.has(ticket)).length;
  }

  count(pool: string, since: number): number {
    const times = this.#byPool.get(pool)?.times ?? [];
    return times.length - partitionPoint(times, (at) => at <= since);
  }

  forget(pool: string): void {
    this.#byPool.delete(pool);
  }
}
