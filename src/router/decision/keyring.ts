import { boundHashOf } from "../../lib/bound-keys.ts";
import type { ApiKeys } from "../protocol.ts";

/** The scope of the admin key. No namespace can have this name. */
export const EVERY_NAMESPACE = "*";

export const NO_KEYS: ApiKeys = { admin: [], controlPlane: [], tenants: {} };

export class Keyring {
  readonly #scopes: Map<string, string>;
  readonly #controlPlane: Set<string>;
  /** Spares a hash per request. Only valid keys enter, so strangers cannot grow it. */
  readonly #verified = new Map<string, string>();

  constructor(keys: ApiKeys) {
    this.#scopes = new Map(Object.entries(keys.tenants));
    for (const hash of keys.admin) this.#scopes.set(hash, EVERY_NAMESPACE);
    this.#controlPlane = new Set([...keys.admin, ...keys.controlPlane]);
  }

  /** The namespace whose sandboxes this key opens, if it is a key. */
  scopeOf(key: string): string | undefined {
    let scope = this.#verified.get(key);
    if (scope === undefined && key !== "") {
      scope = this.#scopes.get(hashOf(key)) ?? this.#scopes.get(boundHashOf(key));
      if (scope !== undefined) this.#verified.set(key, scope);
    }
    return scope;
  }

  opensControlPlane(key: string): boolean {
    return key !== "" && this.#controlPlane.has(hashOf(key));
  }
}

function hashOf(key: string): string {
  return Bun.CryptoHasher.hash("sha256", key, "hex");
}

/** Takes the same time wherever the two differ. An empty secret matches nothing. */
export function matchesSecret(given: string | undefined, secret: string): boolean {
  if (given === undefined || given.length !== secret.length || secret === "") return false;
  let difference = 0;
  for (let i = 0; i < given.length; i++) difference |= given.charCodeAt(i) ^ secret.charCodeAt(i);
  return difference === 0;
}
