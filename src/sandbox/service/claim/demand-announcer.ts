// Tells the leader of the claims that wait on this replica, so that their pools grow.
//
// The leader reads its own from memory. A follower writes to the pool, and each such write starts a
// reconcile, so only a new claim is announced promptly: the leader sees by itself which were served.

import { hasStatus } from "../../../kube/transport.ts";
import { randomHex } from "../../../lib/digest.ts";
import type { Context } from "../../../runtime/part.ts";
import { writeDemand } from "../../store/demand.ts";

const NEW_CLAIMS_MS = 100;
const OTHER_CHANGES_MS = 1000;

export class DemandAnnouncer {
  readonly #replica = randomHex(6);
  readonly #announcing = new Map<string, Promise<void>>();
  #leading: ((pool: string) => void) | undefined;

  constructor(
    readonly context: Pick<Context, "kube" | "clock" | "log" | "signal">,
    /** The waiting claims, by pool. */
    readonly lines: ReadonlyMap<string, readonly { id: string; until: number }[]>,
  ) {}

  /** Until `term` aborts, a change goes to `onChange` and not to the pool. */
  lead(onChange: (pool: string) => void, term: AbortSignal): void {
    this.#leading = onChange;
    term.addEventListener("abort", () => {
      if (this.#leading === onChange) this.#leading = undefined;
      for (const pool of this.lines.keys()) this.changed(pool);
    });
  }

  changed(pool: string): void {
    if (this.#leading) this.#leading(pool);
    else if (!this.#announcing.has(pool)) this.#announcing.set(pool, this.#announce(pool));
  }

  /** Resolves when no pool shows a claim of this replica. */
  async settled(): Promise<void> {
    await Promise.all(this.#announcing.values());
  }

  /** Runs for as long as claims wait, or the pool says that they do. */
  async #announce(pool: string): Promise<void> {
    const { kube, clock, signal, log } = this.context;
    /** Undefined after a failure, when it is not known what the pool says. */
    let announced: readonly string[] | undefined = [];
    let writtenAt = Number.NEGATIVE_INFINITY;
    // Yields first, so that the caller has stored this promise before it can end.
    await undefined;
    while (!signal.aborted) {
      const line = this.#leading ? undefined : this.lines.get(pool);
      const tickets = line?.map(({ id }) => id) ?? [];
      const demand = line && { until: Math.max(...line.map(({ until }) => until)), tickets };
      if (!demand && announced?.length === 0) break;
      const known = new Set(announced);
      const isDue =
        (announced && (!demand || tickets.some((ticket) => !known.has(ticket)))) ||
        (clock.monotonic() - writtenAt >= OTHER_CHANGES_MS && tickets.length !== announced?.length);
      try {
        if (isDue) {
          writtenAt = clock.monotonic();
          await writeDemand(kube, pool, this.#replica, demand);
          announced = tickets;
        }
      } catch (err) {
        if (hasStatus(err, 404)) break;
        log.warn({ err, pool }, "Cannot tell the leader that claims wait");
        announced = undefined;
      }
      await clock.sleep(NEW_CLAIMS_MS, signal);
    }
    this.#announcing.delete(pool);
  }
}
