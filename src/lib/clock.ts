// Time, as a value that is passed in, so that a test can order a race without waiting.

/** A timer's delay is a 32-bit number. Given more, it would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Clock {
  /** In epoch milliseconds. For times that are stored, or that other machines see. */
  now(): number {
    return Date.now();
  }

  /** Never goes back. For lengths of time within this process. */
  monotonic(): number {
    return performance.now();
  }

  /** Runs `task` after `ms`, however long that is, unless the result is called first. */
  after(ms: number, task: () => void): () => void {
    let timer: Timer;
    const wait = (left: number): void => {
      const next = left > LONGEST_TIMER_MS ? () => wait(left - LONGEST_TIMER_MS) : task;
      timer = setTimeout(next, Math.min(Math.max(0, left), LONGEST_TIMER_MS));
    };
    wait(ms);
    return () => clearTimeout(timer);
  }

  /** Resolves after `ms`, or as soon as `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const cancel = this.after(ms, done);
      signal?.addEventListener("abort", done);
      function done(): void {
        cancel();
        signal?.removeEventListener("abort", done);
        resolve();
      }
    });
  }

  /** Runs `task`, which must not throw, after each pause of `ms` until `signal` aborts. */
  every(ms: number, signal: AbortSignal, task: () => unknown): void {
    void (async () => {
      for (await this.sleep(ms, signal); !signal.aborted; await this.sleep(ms, signal))
        await task();
    })();
  }

  /** Waits at most `ms` for `work`, which goes on regardless. After that, `late` gives the result. */
  within<T>(ms: number, work: Promise<T>, late: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.after(ms, () => resolve(Promise.try(late)));
      void work.then(resolve, reject).finally(cancel);
    });
  }

  /** Like `within`, where being late is no fault. */
  async waitUpTo(ms: number, work: Promise<unknown>): Promise<void> {
    await this.within(ms, work, () => undefined);
  }
}

export const systemClock = new Clock();

/** Doubles with each failure up to `maxMs`, less up to a quarter so that retries spread out. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** Math.max(0, failures - 1)) * (1 - Math.random() / 4);
}

/** RFC 3339, with milliseconds. */
export function instant(time: number): string {
  return new Date(time).toISOString();
}
