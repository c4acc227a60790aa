import {
  ConfigMaps,
  Deployments,
  PersistentVolumeClaims,
  Pods,
  type PolicyRule,
  Secrets,
  Services,
} from "../kube/builtin.ts";
import { defineResource } from "../kube/resource.ts";
import { type AnyCustom, GROUP, VERSION } from "../runtime/kinds/kind.ts";
import { allow, READ } from "../runtime/part.ts";

/** A server-side apply needs `create` and `patch`, and never `update`. */
export const APPLY = [...READ, "create", "patch", "delete"];

/** Another part's kinds, of which only the Ready condition is read. */
export const VALKEY_KINDS = [
  defineResource<AnyCustom>(`${GROUP}/${VERSION}`, "ValkeyCluster", "valkeyclusters"),
  defineResource<AnyCustom>(`${GROUP}/${VERSION}`, "ValkeyFailover", "valkeyfailovers"),
];

/** What running a registry takes. */
export function workloadRules(): PolicyRule[] {
  const written = [Deployments, Services, ConfigMaps, Secrets, PersistentVolumeClaims];
  return [
    ...written.map((kind) => allow(APPLY, kind)),
    ...[Pods, ...VALKEY_KINDS].map((kind) => allow(["list", "watch"], kind)),
  ];
}
