import { backoffMs } from "../../lib/backoff.ts";

export interface QueueOptions {
  readonly workers: number;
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
  /** In order of arrival, with the time of it. */
  readonly #waiting = new Map<string, number>();
  readonly #running = new Map<string, { startedAt: number; again: boolean; done: Promise<void> }>();
  readonly #timers = new Map<string, { dueAt: number; timer: Timer }>();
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
      ({ startedAt }) => (performance.now() - startedAt) / 1000,
    );
  }

  add(key: string): void {
    if (this.#state === "stopped" || this.#waiting.has(key)) return;
    const running = this.#running.get(key);
    if (running) {
      running.again = true;
      return;
    }
    this.#waiting.set(key, performance.now());
    this.#planDispatch();
  }

  /** Of two timers for a key, the earlier wins. */
  addAfter(key: string, delayMs: number): void {
    // A timer's delay is a 32-bit number; past that it would fire at once.
    const delay = Math.min(Math.max(0, delayMs), 2 ** 31 - 1);
    const dueAt = performance.now() + delay;
    const pending = this.#timers.get(key);
    if (this.#state === "stopped" || (pending && pending.dueAt <= dueAt)) return;
    clearTimeout(pending?.timer);
    const timer = setTimeout(() => {
      this.#timers.delete(key);
      this.add(key);
    }, delay);
    this.#timers.set(key, { dueAt, timer });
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
    for (const { timer } of this.#timers.values()) clearTimeout(timer);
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
      for (const [key, addedAt] of this.#waiting) {
        if (this.#state !== "started" || this.#running.size >= this.#options.workers) return;
        this.#waiting.delete(key);
        void this.#run(key, addedAt);
      }
    });
  }

  async #run(key: string, addedAt: number): Promise<void> {
    const { promise: done, resolve } = Promise.withResolvers<void>();
    const running = { startedAt: performance.now(), again: false, done };
    this.#running.set(key, running);
    await this.#options.run(key, running.startedAt - addedAt);
    this.#running.delete(key);
    resolve();
    if (running.again) this.add(key);
    this.#planDispatch();
  }
}
