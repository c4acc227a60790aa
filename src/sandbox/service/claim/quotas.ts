// A pool's caps on the sandboxes of one tenant key, and of its namespace.
//
// Replicas share no lock. Each claim counts again after its own write, and gives its Pod back if a
// cap was reached by claims that were written before it.

import { keyOf } from "../../../kube/resource.ts";
import type { SandboxPool } from "../../kinds.ts";
import { SandboxError } from "../../model/errors.ts";
import type { PlacedSandbox } from "../../model/sandbox.ts";
import { type ClaimOrder, keyGroup, namespaceGroup } from "../../store/claim-order.ts";

export interface Reservation extends Disposable {
  /** Call it after the claim is written. It throws if other replicas' claims broke a cap. */
  confirm(sandbox: PlacedSandbox, signal: AbortSignal): Promise<void>;
}

interface Cap {
  readonly group: string;
  readonly max: number;
  refusal(): SandboxError;
}

export class Quotas {
  /** The tickets of the claims under way here, by group. */
  readonly #pending = new Map<string, Set<string>>();

  constructor(readonly order: ClaimOrder) {}

  reserve(pool: SandboxPool, owner: string | undefined, ticket: string): Reservation {
    const caps = capsOf(pool, owner);
    for (const { group, max, refusal } of caps) {
      const held = this.order.of(group);
      const unwritten = [...(this.#pending.get(group) ?? [])].filter((it) => !held.has(it));
      if (held.size + unwritten.length >= max) throw refusal();
    }
    for (const { group } of caps) this.#pending.getOrInsert(group, new Set()).add(ticket);
    return {
      confirm: async (sandbox, signal) => {
        for (const { group, max, refusal } of caps)
          if (await this.order.ahead(sandbox, group, max, signal)) throw refusal();
      },
      [Symbol.dispose]: () => {
        for (const { group } of caps) {
          const pending = this.#pending.get(group);
          if (pending?.delete(ticket) && pending.size === 0) this.#pending.delete(group);
        }
      },
    };
  }
}

function capsOf({ metadata, spec }: SandboxPool, owner: string | undefined): Cap[] {
  const { maxPerKey, maxPerNamespace } = spec;
  const caps: Cap[] = [];
  if (owner !== undefined && maxPerKey !== undefined)
    caps.push({
      group: keyGroup(keyOf(metadata), owner),
      max: maxPerKey,
      refusal: () =>
        new SandboxError(
          "KEY_QUOTA",
          `A key may hold ${maxPerKey} sandboxes of the pool ${metadata.name} at once. End one first.`,
        ),
    });
  if (maxPerNamespace !== undefined)
    caps.push({
      group: namespaceGroup(metadata.namespace),
      max: maxPerNamespace,
      refusal: () =>
        new SandboxError(
          "NAMESPACE_QUOTA",
          `The namespace has ${maxPerNamespace} sandboxes, the maxPerNamespace of the pool ${metadata.name}. End one first.`,
        ),
    });
  return caps;
}
