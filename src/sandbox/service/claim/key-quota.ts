// A pool's cap on the sandboxes of one tenant key.
//
// Replicas share no lock. Each claim counts again after its own write, and gives its Pod back if the
// cap was reached by claims that were written before it.

import { keyOf } from "../../../kube/resource.ts";
import type { SandboxPool } from "../../kinds.ts";
import { SandboxError } from "../../model/errors.ts";
import type { PlacedSandbox } from "../../model/sandbox.ts";
import type { SandboxCache } from "../../store/cache.ts";
import { keyGroup } from "../../store/claim-order.ts";

export interface Reservation extends Disposable {
  /** Call it after the claim is written. It throws if other replicas' claims broke the cap. */
  confirm(sandbox: PlacedSandbox, signal: AbortSignal): Promise<void>;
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
    const slot = keyGroup(keyOf(metadata), owner);
    const pending = this.#pending.get(slot) ?? new Set<string>();
    const { order } = this.cache;
    const held = order.of(slot);
    if (held.size + [...pending].filter((it) => !held.has(it)).length >= maxPerKey)
      throw new SandboxError("KEY_QUOTA", message);
    this.#pending.set(slot, pending.add(ticket));
    return {
      confirm: async (sandbox, signal) => {
        if (await order.ahead(sandbox, slot, maxPerKey, signal))
          throw new SandboxError("KEY_QUOTA", message);
      },
      [Symbol.dispose]: () => {
        if (pending.delete(ticket) && pending.size === 0) this.#pending.delete(slot);
      },
    };
  }
}
