// The claims that the leader has seen lately. A new leader starts from the Pods that are claimed.

import type { LRUCache } from "lru-cache";
import type { Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { lruMap } from "../../lib/lru.ts";
import { poolKeys } from "../store/pods.ts";
import { readClaim, sandboxIdOf } from "../store/record.ts";

/** No pool has more Pods than this, so older claims could not change its size. */
const MAX_PER_POOL = 10_000;
const MIN_KEPT_MS = 60_000;

export class RecentClaims {
  /** For each pool, when each ticket was served. */
  readonly #byPool = new Map<string, LRUCache<string, number>>();

  constructor(pods: Informer<Pod>, signal: AbortSignal) {
    pods.subscribe((next, previous) => {
      if (!next || sandboxIdOf(next) === sandboxIdOf(previous)) return;
      const [pool] = poolKeys(next);
      const record = readClaim(next)?.record;
      if (!pool || !record) return;
      const served = this.#byPool.get(pool) ?? lruMap<number>(MAX_PER_POOL);
      this.#byPool.set(pool, served.set(record.ticket, record.claimedAt));
    }, signal);
  }

  /** A replica withdraws a ticket only some time after it was served. */
  unserved(pool: string, tickets: readonly string[]): number {
    return tickets.filter((ticket) => !this.#byPool.get(pool)?.has(ticket)).length;
  }

  /** Also drops what is too old to matter. */
  count(pool: string, since: number): number {
    const served = this.#byPool.get(pool);
    let count = 0;
    for (const [ticket, at] of [...(served ?? [])]) {
      if (at > since) count++;
      else if (at < since - MIN_KEPT_MS) served?.delete(ticket);
    }
    return count;
  }

  forget(pool: string): void {
    this.#byPool.delete(pool);
  }
}
