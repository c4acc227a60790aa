// A clock that moves only when a test says so.
import { Clock } from "../../src/lib/clock.ts";

/** Lets all work finish that waits for neither a timer nor the test. */
export async function settle(): Promise<void> {
  for (let turns = 0; turns < 25; turns++) await new Promise(setImmediate);
}

export class TestClock extends Clock {
  #now = Date.parse("2030-01-01T00:00:00Z");
  readonly #timers = new Set<{ dueAt: number; task(): void }>();

  override now(): number {
    return this.#now;
  }

  override monotonic(): number {
    return this.#now;
  }

  override after(ms: number, task: () => void): () => void {
    const timer = { dueAt: this.#now + Math.max(0, ms), task };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Runs each timer at its own time, and lets what it starts settle before the next. */
  async advance(ms: number): Promise<void> {
    const until = this.#now + ms;
    for (;;) {
      await settle();
      const [next] = [...this.#timers].sort((a, b) => a.dueAt - b.dueAt);
      if (!next || next.dueAt > until) break;
      this.#timers.delete(next);
      this.#now = Math.max(this.#now, next.dueAt);
      next.task();
    }
    this.#now = until;
  }

  /** As a frozen process finds it on waking: the time has passed, and no timer has run yet. */
  jump(ms: number): void {
    this.#now += ms;
  }
}
