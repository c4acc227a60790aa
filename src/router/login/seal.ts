// Values that a browser carries for us, and that any replica with the key can check.

import { matchesSecret } from "../decision/keyring.ts";

/** The first part names the purpose, so that a MAC made for one is of no use for another. */
export function macOf(key: string, ...parts: string[]): string {
  return new Bun.CryptoHasher("sha256", key).update(JSON.stringify(parts)).digest("base64url");
}

export function idleTokenOf(key: string): string {
  return macOf(key, "idle");
}

export interface Expiring {
  /** In epoch milliseconds. */
  readonly expires: number;
}

/** The value is signed, not hidden. It opens only under the same `scope`. */
export function seal<T extends Expiring>(key: string, scope: readonly string[], value: T): string {
  const text = Buffer.from(JSON.stringify(value)).toString("base64url");
  return `${text}.${macOf(key, ...scope, text)}`;
}

export function unseal<T extends Expiring>(
  key: string,
  scope: readonly string[],
  sealed: string,
  now: number,
): T | undefined {
  const [text = "", mac] = sealed.split(".");
  if (!matchesSecret(mac, macOf(key, ...scope, text))) return undefined;
  const value = JSON.parse(Buffer.from(text, "base64url").toString()) as T;
  return value.expires > now ? value : undefined;
}
