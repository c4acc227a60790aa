import type { Clock } from "../../lib/clock.ts";

/** Tells how long another replica's work has been silent, by this replica's clock alone. */
export class Heartbeats {
  readonly #heard = new Map<string, { beat: string | undefined; at: number }>();

  constructor(readonly clock: Clock) {}

  /** Since `key` was first seen with this `beat`. */
  silenceMs(key: string, beat: string | undefined): number {
    const now = this.clock.monotonic();
    const last = this.#heard.get(key);
    const at = last && last.beat === beat ? last.at : now;
    this.#heard.set(key, { beat, at });
    return now - at;
  }

  readonly forget = (key: string): void => void this.#heard.delete(key);
}
