// A pool's cap on the sandboxes of one tenant key.
//
// Replicas share no lock. Each claim counts again at the API server after its own write, so of two
// that race past the cap, at least one sees the other and gives its Pod back.

import { keyOf } from "../../../kube/resource.ts";
import type { SandboxPool } from "../../kinds.ts";
import { SandboxError } from "../../model/errors.ts";
import type { SandboxCache } from "../../store/cache.ts";
import { ticketsHeldBy } from "../../store/record.ts";

export interface Reservation extends Disposable {
  /** Call it after the claim is written. It throws if other replicas' claims broke the cap. */
  confirm(): Promise<void>;
}

const UNCAPPED: Reservation = { confirm: async () => undefined, [Symbol.dispose]: () => undefined };

export class KeyQuota {
  /** The tickets of the claims under way here, by pool and key. */
  readonly #pending = new Map<string, Set<string>>();

  constructor(readonly cache: SandboxCache) {}

  reserve(pool: SandboxPool, owner: string | undefined, ticket: string): Reservation {
    const {
      metadata,
      spec: { maxPerKey },
    } = pool;
    if (owner === undefined || maxPerKey === undefined) return UNCAPPED;
    const message = `A key may hold ${maxPerKey} sandboxes of the pool ${metadata.name} at once. End one first.`;
    const slot = `${keyOf(metadata)} ${owner}`;
    const pending = this.#pending.get(slot) ?? new Set<string>();
    const held = ticketsHeldBy(owner, this.cache.podsOf(keyOf(metadata)));
    if (new Set([...pending, ...held]).size >= maxPerKey)
      throw new SandboxError("KEY_QUOTA", message);
    this.#pending.set(slot, pending.add(ticket));
    return {
      confirm: async () => {
        const live = ticketsHeldBy(owner, await this.cache.fetchPods(pool, owner));
        if (live.length > maxPerKey) throw new SandboxError("KEY_QUOTA", message);
      },
      [Symbol.dispose]: () => {
        if (pending.delete(ticket) && pending.size === 0) this.#pending.delete(slot);
      },
    };
  }
}
