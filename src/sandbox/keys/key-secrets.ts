// How keys are stored, as Secrets in davit's own namespace.
import { type Secret, secretData, secretValue } from "../../kube/builtin.ts";
import type { Draft } from "../../kube/resource.ts";
import { isMirror } from "../../runtime/ownership/marks.ts";

export const ADMIN_SECRET = "davit-admin-key";
export const CONTROL_PLANE_SECRET = "davit-control-plane-key";
export const SIGNING_SECRET = "davit-signing-key";

/** On a tenant key's Secret, and holds the namespace that the key opens. */
export const TENANT_LABEL = "davit.dev/sandbox-key-for";
const NAME_ANNOTATION = "davit.dev/key-name";

export interface TenantKey {
  /** Public: it names the key in labels, lists and `revoke`. */
  readonly id: string;
  readonly name: string;
  readonly namespace: string;
  readonly hash: string;
  readonly createdAt: string;
}

/** Some wrappers of the E2B SDK insist on this prefix. */
export function newApiKey(): string {
  return `e2b_${randomHex(32)}`;
}

export function randomHex(bytes: number): string {
  return crypto.getRandomValues(Buffer.alloc(bytes)).toString("hex");
}

/** Keys are long and random, so a plain digest is as good as a slow one. */
export function hashKey(key: string): string {
  return Bun.SHA256.hash(key, "hex");
}

export function keyIn(secret: Secret | undefined): string | undefined {
  if (!secret || isMirror(secret)) return undefined;
  return secretValue(secret, "key")?.toString().trim() || undefined;
}

export function signingKeysIn(secret: Secret | undefined): Map<string, Buffer> {
  const entries = secret && !isMirror(secret) ? Object.entries(secret.data ?? {}) : [];
  const keys = entries.map(([version, value]) => [version, Buffer.from(value, "base64")] as const);
  return new Map(
    keys.filter(([version, key]) => /^v[1-9][0-9]{0,5}$/.test(version) && key.length >= 32),
  );
}

export function tenantKeySecret(
  key: string,
  tenant: { namespace: string; name: string },
  davitNamespace: string,
): Draft<Secret> {
  const hash = hashKey(key);
  return {
    metadata: {
      name: `davit-key-${idOf(hash)}`,
      namespace: davitNamespace,
      labels: { [TENANT_LABEL]: tenant.namespace },
      annotations: { [NAME_ANNOTATION]: tenant.name },
    },
    immutable: true,
    data: secretData({ sha256: hash }),
  };
}

export function tenantKeyIn(secret: Secret): TenantKey | undefined {
  const { labels, annotations, creationTimestamp: createdAt, deletionTimestamp } = secret.metadata;
  const namespace = labels?.[TENANT_LABEL];
  const hash = secretValue(secret, "sha256")?.toString();
  if (!namespace || !hash || deletionTimestamp || isMirror(secret)) return undefined;
  return { id: idOf(hash), name: annotations?.[NAME_ANNOTATION] ?? "", namespace, hash, createdAt };
}

function idOf(hash: string): string {
  return hash.slice(0, 12);
}
