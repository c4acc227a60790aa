// Kubernetes' kinds that only workspaces use.

import type { PolicyRule } from "../../kube/builtin.ts";
import { defineResource, type NamespacedObject } from "../../kube/resource.ts";
import { GATEWAY_GROUP } from "../../workloads/gateway-api.ts";

export const RBAC_GROUP = "rbac.authorization.k8s.io";

export interface ResourceQuota extends NamespacedObject {
  spec: { hard?: Record<string, string> };
  status?: { hard?: Record<string, string> };
}

interface Role extends NamespacedObject {
  rules: PolicyRule[];
}

interface RoleBinding extends NamespacedObject {
  roleRef: { apiGroup: string; kind: string; name: string };
  subjects: { kind: string; namespace: string; name: string }[];
}

interface ReferenceGrant extends NamespacedObject {
  spec: { from: object[]; to: object[] };
}

/** Its version differs between releases: find it by discovery. */
export const ReferenceGrants = defineResource<ReferenceGrant>(
  `${GATEWAY_GROUP}/v1beta1`,
  "ReferenceGrant",
  "referencegrants",
);
export const ResourceQuotas = defineResource<ResourceQuota>(
  "v1",
  "ResourceQuota",
  "resourcequotas",
);
export const ServiceAccounts = defineResource("v1", "ServiceAccount", "serviceaccounts");
export const Roles = defineResource<Role>(`${RBAC_GROUP}/v1`, "Role", "roles");
export const RoleBindings = defineResource<RoleBinding>(
  `${RBAC_GROUP}/v1`,
  "RoleBinding",
  "rolebindings",
);
