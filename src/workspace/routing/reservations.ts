// Bridges the time between choosing a host or port and every cache showing the route that has it.
// Two kubeconfigs can lead to one Gateway, so it goes by the Gateway's UID and not by connection.

const HOLD_MS = 60_000;

export class Reservations {
  /** In order of expiry. */
  readonly #held = new Map<string, { route: string; until: number }>();

  reserve(gatewayUid: string, slot: string, route: string, now = Date.now()): boolean {
    for (const [key, { until }] of this.#held) {
      if (until > now) break;
      this.#held.delete(key);
    }
    const key = `${gatewayUid} ${slot}`;
    if ((this.#held.get(key)?.route ?? route) !== route) return false;
    this.#held.delete(key);
    this.#held.set(key, { route, until: now + HOLD_MS });
    return true;
  }

  /** Call it for routes that are deleted, or were refused. */
  release(isGone: (route: string) => boolean): void {
    for (const [key, { route }] of this.#held) if (isGone(route)) this.#held.delete(key);
  }
}
