import type { Clock } from "../../lib/clock.ts";
import { backoffMs } from "../../lib/clock.ts";

export interface QueueOptions {
  readonly clock: Clock;
  /** How many keys of one group run at once. */
  readonly workers: number;
  /** So that keys that are slow for a common reason hold up only each other. Default: one group. */
  readonly groupOf?: ((key: string) => string) | undefined;
  /** Must not reject. `waitedMs` is how long the key waited for a worker. */
  run(key: string, waitedMs: number): Promise<void>;
}

const FIRST_RETRY_MS = 20;
const LONGEST_RETRY_MS = 60_000;

/**
 * A queue of keys. Repeated adds merge, a key is never with two workers, and a key that is added
 * while it runs runs once more. Nothing runs before `start`.
 */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #waiting = new Set<string>();
  /** Each group's waiting keys in order of arrival, with the time of it. */
  readonly #groups = new Map<string, { waiting: Map<string, number>; running: number }>();
  readonly #running = new Map<string, { startedAt: number; again: boolean; done: Promise<void> }>();
  readonly #timers = new Map<string, { dueAt: number; cancel(): void }>();
  readonly #failures = new Map<string, number>();
  #state: "new" | "started" | "stopped" = "new";
  #dispatchPlanned = false;

  constructor(options: QueueOptions) {
    this.#options = options;
  }

  get depth(): number {
    return this.#waiting.size;
  }

  /** How long each running key has run, in seconds. */
  get runningSeconds(): number[] {
    return [...this.#running.values()].map(
      ({ startedAt }) => (this.#options.clock.monotonic() - startedAt) / 1000,
    );
  }

  add(key: string): void {
    if (this.#state === "stopped" || this.#waiting.has(key)) return;
    const running = this.#running.get(key);
    if (running) {
      running.again = true;
      return;
    }
    const name = this.#options.groupOf?.(key) ?? "";
    const group = this.#groups.get(name) ?? { waiting: new Map(), running: 0 };
    this.#groups.set(name, group);
    group.waiting.set(key, this.#options.clock.monotonic());
    this.#waiting.add(key);
    this.#planDispatch();
  }

  /** Of two timers for a key, the earlier wins. */
  addAfter(key: string, delayMs: number): void {
    const dueAt = this.#options.clock.monotonic() + delayMs;
    const pending = this.#timers.get(key);
    if (this.#state === "stopped" || (pending && pending.dueAt <= dueAt)) return;
    pending?.cancel();
    const cancel = this.#options.clock.after(delayMs, () => {
      this.#timers.delete(key);
      this.add(key);
    });
    this.#timers.set(key, { dueAt, cancel });
  }

  /** Adds the key after a delay that doubles with each failure in a row, and returns their count. */
  retry(key: string): number {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    this.addAfter(key, backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS));
    return failures;
  }

  succeeded(key: string): void {
    this.#failures.delete(key);
  }

  start(): void {
    if (this.#state !== "new") return;
    this.#state = "started";
    this.#planDispatch();
  }

  /** Starts nothing more, and resolves when the running keys are done. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    this.#waiting.clear();
    for (const { cancel } of this.#timers.values()) cancel();
    this.#timers.clear();
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  // In a turn of its own: a pass never starts inside the watch handler that added its key, and
  // thousands that wait for nothing do not hold up a claim or the Lease.
  #planDispatch(): void {
    if (this.#dispatchPlanned) return;
    this.#dispatchPlanned = true;
    setImmediate(() => {
      this.#dispatchPlanned = false;
      if (this.#state !== "started") return;
      for (const [name, group] of this.#groups) {
        for (const [key, addedAt] of group.waiting) {
          if (group.running >= this.#options.workers) break;
          group.waiting.delete(key);
          this.#waiting.delete(key);
          group.running++;
          void this.#run(key, addedAt).then(() => group.running--);
        }
        if (group.running === 0) this.#groups.delete(name);
      }
    });
  }

  async #run(key: string, addedAt: number): Promise<void> {
    const { promise: done, resolve } = Promise.withResolvers<void>();
    const running = { startedAt: this.#options.clock.monotonic(), again: false, done };
    this.#running.set(key, running);
    await this.#options.run(key, running.startedAt - addedAt);
    this.#running.delete(key);
    resolve();
    if (running.again) this.add(key);
    this.#planDispatch();
  }
}
