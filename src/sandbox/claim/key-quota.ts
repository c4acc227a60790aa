// A pool's cap on the sandboxes of one tenant key.
import { keyOf } from "../../kube/resource.ts";
import type { Caller } from "../keys/key-store.ts";
import type { SandboxPool } from "../kinds.ts";
import { LABEL } from "../marks.ts";
import { Refusal } from "../refusal.ts";
import type { Registry } from "../registry.ts";
import { type Sandbox, sandboxOf } from "../sandbox.ts";

export interface Reservation extends Disposable {
  /** Call it after the claim is written. It throws if other replicas' claims broke the cap. */
  confirm(): Promise<void>;
}

const UNCAPPED: Reservation = { confirm: async () => undefined, [Symbol.dispose]: () => undefined };

export class KeyQuota {
  /** The tickets of the claims under way here, by pool and key. */
  readonly #pending = new Map<string, Set<string>>();

  constructor(readonly registry: Registry) {}

  reserve(
    { metadata, spec: { maxPerKey } }: SandboxPool,
    caller: Caller,
    ticket: string,
  ): Reservation {
    if (caller.role === "admin" || maxPerKey === undefined) return UNCAPPED;
    const isHeld = (sandbox: Sandbox) =>
      !sandbox.ending && sandbox.pod.metadata.labels?.[LABEL.key] === caller.id;
    const refusal = () =>
      new Refusal(
        429,
        "KEY_QUOTA",
        `A key may hold ${maxPerKey} sandboxes of the pool ${metadata.name} at once. End one first.`,
      );
    const slot = `${keyOf(metadata)} ${caller.id}`;
    const pending = this.#pending.get(slot) ?? new Set<string>();
    const held = this.registry
      .podsOf(keyOf(metadata))
      .flatMap((pod) => sandboxOf(pod) ?? [])
      .filter(isHeld);
    if (new Set([...pending, ...held.map(({ claim }) => claim.ticket)]).size >= maxPerKey)
      throw refusal();
    this.#pending.set(slot, pending.add(ticket));
    return {
      // Each claim counts after its own write, so of two that race, at least one sees the other.
      confirm: async () => {
        const live = await this.registry.fetch(
          `${LABEL.pool}=${metadata.name},${LABEL.key}=${caller.id}`,
          metadata.namespace,
        );
        if (live.filter(isHeld).length > maxPerKey) throw refusal();
      },
      [Symbol.dispose]: () => {
        if (pending.delete(ticket) && pending.size === 0) this.#pending.delete(slot);
      },
    };
  }
}
