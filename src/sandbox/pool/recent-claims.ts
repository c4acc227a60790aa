// The claims that the leader has seen lately. A new leader starts from the Pods that are claimed.
import type { Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { LABEL } from "../marks.ts";
import { poolKeys } from "../registry.ts";
import { sandboxOf } from "../sandbox.ts";

/** No pool has more Pods than this, so older claims could not change its size. */
const MAX_PER_POOL = 10_000;
const MIN_KEPT_MS = 60_000;

export class RecentClaims {
  /** For each pool, when each ticket was served. */
  readonly #byPool = new Map<string, Map<string, number>>();

  constructor(pods: Informer<Pod>, signal: AbortSignal) {
    pods.subscribe((next, previous) => {
      if (!next || next.metadata.labels?.[LABEL.id] === previous?.metadata.labels?.[LABEL.id])
        return;
      const [pool] = poolKeys(next);
      const claim = sandboxOf(next)?.claim;
      if (!pool || !claim) return;
      const served = this.#byPool.get(pool) ?? new Map<string, number>();
      this.#byPool.set(pool, served.set(claim.ticket, claim.claimedAt));
      if (served.size > MAX_PER_POOL) served.delete(served.keys().next().value as string);
    }, signal);
  }

  /** A replica withdraws a ticket only some time after it was served. */
  unserved(pool: string, tickets: readonly string[]): number {
    return tickets.filter((ticket) => !this.#byPool.get(pool)?.has(ticket)).length;
  }

  /** Also drops what is too old to matter. */
  count(pool: string, since: number): number {
    const served = this.#byPool.get(pool) ?? new Map<string, number>();
    let count = 0;
    for (const [ticket, at] of served) {
      if (at > since) count++;
      else if (at < since - MIN_KEPT_MS) served.delete(ticket);
    }
    return count;
  }

  forget(pool: string): void {
    this.#byPool.delete(pool);
  }
}
