// Hands a pool's idle Pods to this replica's claims, first come, first served.
//
// Each version of a cached Pod is offered once, so two claims here never race for one. A Pod that
// another replica took comes back from the watch as claimed, and is not offered again.

import type { Pod } from "../../../kube/builtin.ts";
import { byAge } from "../../../kube/resource.ts";
import type { Clock } from "../../../lib/clock.ts";
import { lruMap } from "../../../lib/lru.ts";
import type { Context } from "../../../runtime/part.ts";
import { SandboxError } from "../../model/errors.ts";
import type { SandboxCache } from "../../store/cache.ts";
import { isClaimable, poolKeys, preloadOf } from "../../store/pods.ts";
import { DemandAnnouncer } from "./demand-announcer.ts";

const MAX_WAITING = 1000;
/** By then Kubernetes has marked a lost node's Pods as not ready. */
const SUSPECT_MS = 60_000;
const MAX_SUSPECTS = 1000;

export interface Ticket {
  readonly id: string;
  readonly until: number;
  /** Orders the line, so that a claim that lost a Pod to another replica keeps its place. */
  readonly arrivedAt: number;
  /** Only a Pod that holds this snapshot will do. */
  readonly preload?: string | undefined;
}

interface Waiter extends Ticket {
  serve(pod: Pod): void;
}

export class WaitingLines {
  readonly announcer: DemandAnnouncer;
  readonly #cache: SandboxCache;
  readonly #lines = new Map<string, Waiter[]>();
  /** The claims that had to wait, until they are written: a Pod that was made for one is idle until then. */
  readonly #demand = new Map<string, Ticket[]>();
  readonly #offered = new WeakSet<Pod>();
  /** Until when each node is avoided. */
  readonly #suspects = lruMap<number>(MAX_SUSPECTS);
  readonly #clock: Clock;

  constructor(context: Pick<Context, "kube" | "clock" | "log" | "signal">, cache: SandboxCache) {
    this.#cache = cache;
    this.#clock = context.clock;
    this.announcer = new DemandAnnouncer(context, this.#demand);
    cache.pods.subscribe((next) => {
      if (next && this.#lines.size > 0 && isClaimable(next))
        for (const pool of poolKeys(next)) this.#serve(pool);
    }, context.signal);
  }

  ticketsFor(pool: string): string[] {
    return this.#demand.get(pool)?.map(({ id }) => id) ?? [];
  }

  /** A Pod that was idle when last seen. Only the conditional write makes it ours. */
  async next(pool: string, ticket: Ticket, signal: AbortSignal): Promise<Pod> {
    signal.throwIfAborted();
    const line = this.#lines.get(pool) ?? [];
    const free = line.length === 0 && this.#take(pool, ticket);
    if (free) return free;
    if (line.length >= MAX_WAITING)
      throw new SandboxError("QUEUE_FULL", `${MAX_WAITING} claims already wait for this pool.`);

    const { promise, resolve, reject } = Promise.withResolvers<Pod>();
    const waiter = { ...ticket, serve: resolve };
    const leave = (): void => {
      this.#setLine(
        pool,
        (this.#lines.get(pool) ?? []).filter((other) => other !== waiter),
      );
      reject(signal.reason);
    };
    signal.addEventListener("abort", leave);
    const demand = this.#demand.get(pool) ?? [];
    if (!demand.includes(ticket)) this.#setDemand(pool, [...demand, ticket]);
    this.#setLine(
      pool,
      [...line, waiter].sort((a, b) => a.arrivedAt - b.arrivedAt),
    );
    // Those ahead of it may wait for another snapshot.
    if (line.length > 0) this.#serve(pool);
    return promise.finally(() => signal.removeEventListener("abort", leave));
  }

  /** Once the claim is written, or given up. */
  withdraw(pool: string, ticket: Ticket): void {
    const demand = this.#demand.get(pool);
    if (demand?.includes(ticket))
      this.#setDemand(
        pool,
        demand.filter((other) => other !== ticket),
      );
  }

  /** Offers this node's Pods last, for a while. True if the pool has a free Pod elsewhere. */
  avoid(node: string, pool: string, ticket: Ticket): boolean {
    this.#suspects.set(node, this.#clock.monotonic() + SUSPECT_MS);
    return this.#pickTrusted(pool, ticket) !== undefined;
  }

  /** For a Pod that was offered and is surely unchanged. */
  putBack(pool: string, pod: Pod): void {
    this.#offered.delete(pod);
    this.#serve(pool);
  }

  #serve(pool: string): void {
    const line = this.#lines.get(pool) ?? [];
    const exhausted = new Set<string | undefined>();
    const left = line.filter((waiter) => {
      const pod = exhausted.has(waiter.preload) ? undefined : this.#take(pool, waiter);
      if (pod) waiter.serve(pod);
      else exhausted.add(waiter.preload);
      return !pod;
    });
    if (left.length < line.length) this.#setLine(pool, left);
  }

  #take(pool: string, ticket: Ticket): Pod | undefined {
    const pod = this.#pickTrusted(pool, ticket) ?? this.#pick(pool, ticket, () => true);
    if (pod) this.#offered.add(pod);
    return pod;
  }

  #pickTrusted(pool: string, ticket: Ticket): Pod | undefined {
    const now = this.#clock.monotonic();
    return this.#pick(
      pool,
      ticket,
      ({ spec }) => (this.#suspects.peek(spec.nodeName ?? "") ?? 0) <= now,
    );
  }

  /** Of the newest template there is, and at random, so that replicas seldom pick the same. */
  #pick(pool: string, { preload }: Ticket, suits: (pod: Pod) => boolean): Pod | undefined {
    const newestFirst = [...this.#cache.censusOf(pool).ready.values()].sort((a, b) =>
      byAge(b.at(-1) as Pod, a.at(-1) as Pod),
    );
    for (const pods of newestFirst) {
      if (preload && preloadOf(pods[0] as Pod)?.snapshot !== preload) continue;
      const start = Math.floor(Math.random() * pods.length);
      for (let i = 0; i < pods.length; i++) {
        const pod = pods[(start + i) % pods.length] as Pod;
        if (!this.#offered.has(pod) && suits(pod)) return pod;
      }
    }
    return undefined;
  }

  #setLine(pool: string, line: Waiter[]): void {
    if (line.length > 0) this.#lines.set(pool, line);
    else this.#lines.delete(pool);
  }

  #setDemand(pool: string, tickets: Ticket[]): void {
    if (tickets.length > 0) this.#demand.set(pool, tickets);
    else this.#demand.delete(pool);
    this.announcer.changed(pool);
  }
}
