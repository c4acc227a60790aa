// How API keys are stored, as Secrets in davit's own namespace. Of a tenant's key only the SHA-256
// is kept: keys are long and random, so a plain digest is as good as a slow one.

import { type Secret, secretData, secretValue } from "../../kube/builtin.ts";
import { isMirror } from "../../kube/copies.ts";
import type { Draft } from "../../kube/resource.ts";
import { randomHex, sha256 } from "../../lib/digest.ts";

export const ADMIN_SECRET = "davit-admin-key";
export const CONTROL_PLANE_SECRET = "davit-control-plane-key";

/** On a tenant key's Secret, and holds the namespace that the key opens. */
export const TENANT_LABEL = "davit.dev/sandbox-key-for";
/** The UID of that namespace, so that another team's of the same name is not opened. */
export const NAMESPACE_UID_ANNOTATION = "davit.dev/namespace-uid";
const NAME_ANNOTATION = "davit.dev/key-name";

export interface TenantKey {
  /** Public: it names the key in labels, lists and `revoke`. */
  readonly id: string;
  readonly name: string;
  readonly namespace: string;
  /** Undefined for a SandboxKey, and for a key of the first release that has not been bound yet. */
  readonly namespaceUid: string | undefined;
  readonly hash: string;
  readonly createdAt: string;
  readonly expiresAt?: string | undefined;
}

/** Some wrappers of the E2B SDK insist on this prefix. */
export function newApiKey(): string {
  return `e2b_${randomHex(32)}`;
}

export function keyIn(secret: Secret | undefined): string | undefined {
  if (!secret || isMirror(secret)) return undefined;
  return secretValue(secret, "key")?.toString().trim() || undefined;
}

export function tenantKeySecret(
  key: string,
  tenant: { namespace: string; namespaceUid: string; name: string },
  davitNamespace: string,
): Draft<Secret> {
  const hash = sha256(key);
  return {
    metadata: {
      name: `davit-key-${idOf(hash)}`,
      namespace: davitNamespace,
      labels: { [TENANT_LABEL]: tenant.namespace },
      annotations: {
        [NAME_ANNOTATION]: tenant.name,
        [NAMESPACE_UID_ANNOTATION]: tenant.namespaceUid,
      },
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
  const { [NAME_ANNOTATION]: name = "", [NAMESPACE_UID_ANNOTATION]: namespaceUid } =
    annotations ?? {};
  return { id: idOf(hash), name, namespace, namespaceUid, hash, createdAt };
}

export function idOf(hash: string): string {
  return hash.slice(0, 12);
}
