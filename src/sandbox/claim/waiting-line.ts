// Hands a pool's idle Pods to this replica's claims, first come, first served.

import type { Pod } from "../../kube/builtin.ts";
import { refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { sleep } from "../../lib/backoff.ts";
import { randomHex } from "../keys/key-secrets.ts";
import { SandboxPools } from "../kinds.ts";
import { ANNOTATION, DEMAND_PREFIX } from "../marks.ts";
import { formatDemand } from "../pool/demand.ts";
import { Refusal } from "../refusal.ts";
import { poolKeys } from "../registry.ts";
import { isClaimable } from "../sandbox.ts";
import type { Services } from "../services.ts";

const MAX_WAITING = 1000;
const ANNOUNCE_EVERY_MS = 50;
const ANNOUNCE_RETRY_MS = 1000;

export interface Ticket {
  readonly id: string;
  readonly until: number;
  /** Orders the line, so that a claim that lost a Pod to another replica keeps its place. */
  readonly arrivedAt: number;
}

interface Waiter extends Ticket {
  serve(pod: Pod): void;
}

export class WaitingLines {
  readonly #services: Services;
  readonly #annotation = `${DEMAND_PREFIX}${randomHex(6)}`;
  readonly #lines = new Map<string, Waiter[]>();
  readonly #announcing = new Map<string, Promise<void>>();
  /** Each of these cache entries has been offered once. A Pod that changes is a new entry. */
  readonly #offered = new WeakSet<Pod>();

  constructor(services: Services) {
    this.#services = services;
    services.registry.pods.subscribe((next) => {
      if (next && this.#lines.size > 0 && isClaimable(next))
        for (const pool of poolKeys(next)) this.#serve(pool);
    }, services.context.signal);
  }

  /** A Pod that was idle when last seen. Only the conditional write makes it ours. */
  async next(pool: string, ticket: Ticket, signal: AbortSignal): Promise<Pod> {
    signal.throwIfAborted();
    const line = this.#lines.get(pool) ?? [];
    const free = line.length === 0 && this.#take(pool);
    if (free) return free;
    if (line.length >= MAX_WAITING)
      throw new Refusal(429, "QUEUE_FULL", `${MAX_WAITING} claims already wait for this pool.`);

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
    this.#setLine(
      pool,
      [...line, waiter].sort((a, b) => a.arrivedAt - b.arrivedAt),
    );
    return promise.finally(() => signal.removeEventListener("abort", leave));
  }

  /** For a Pod that was offered and is surely unchanged. */
  putBack(pool: string, pod: Pod): void {
    this.#offered.delete(pod);
    this.#serve(pool);
  }

  /** Resolves when the pools show no demand but the present one. */
  async settled(): Promise<void> {
    await Promise.all(this.#announcing.values());
  }

  #serve(pool: string): void {
    const line = [...(this.#lines.get(pool) ?? [])];
    const before = line.length;
    while (line.length > 0) {
      const pod = this.#take(pool);
      if (!pod) break;
      line.shift()?.serve(pod);
    }
    if (line.length < before) this.#setLine(pool, line);
  }

  /** Of the newest template there is, and at random, so that replicas seldom pick the same. */
  #take(pool: string): Pod | undefined {
    const free = this.#services.registry
      .podsOf(pool)
      .filter((pod) => !this.#offered.has(pod) && isClaimable(pod));
    const createdAt = (pod: Pod) => pod.metadata.creationTimestamp;
    const revisionOf = (pod: Pod | undefined) => pod?.metadata.annotations?.[ANNOTATION.revision];
    const newest = free.reduce<Pod | undefined>(
      (a, b) => (a && createdAt(a) > createdAt(b) ? a : b),
      undefined,
    );
    const choices = free.filter((pod) => revisionOf(pod) === revisionOf(newest));
    const pod = choices[Math.floor(Math.random() * choices.length)];
    if (pod) this.#offered.add(pod);
    return pod;
  }

  #setLine(pool: string, line: Waiter[]): void {
    if (line.length > 0) this.#lines.set(pool, line);
    else this.#lines.delete(pool);
    if (!this.#announcing.has(pool)) this.#announcing.set(pool, this.#announce(pool));
  }

  /** Tells the leader who waits here, until the pool says what is true. */
  async #announce(pool: string): Promise<void> {
    const { kube, signal, log } = this.#services.context;
    let announced: string | null | undefined;
    // Yields first, so that the caller has stored this promise before it can end.
    await undefined;
    while (!signal.aborted) {
      const line = this.#lines.get(pool);
      const demand = line
        ? formatDemand({
            until: Math.max(...line.map(({ until }) => until)),
            tickets: line.map(({ id }) => id),
          })
        : null;
      if (demand === announced) break;
      try {
        await kube.patch(SandboxPools, refOf(pool), {
          metadata: { annotations: { [this.#annotation]: demand } },
        });
        announced = demand;
        await sleep(ANNOUNCE_EVERY_MS, signal);
      } catch (err) {
        if (hasStatus(err, 404)) break;
        log.warn({ err, pool }, "Cannot tell the leader that claims wait");
        announced = undefined;
        await sleep(ANNOUNCE_RETRY_MS, signal);
      }
    }
    this.#announcing.delete(pool);
  }
}
