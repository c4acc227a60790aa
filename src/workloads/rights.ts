import {
  ConfigMaps,
  Deployments,
  PersistentVolumeClaims,
  Pods,
  type PolicyRule,
  Secrets,
  Services,
} from "../kube/builtin.ts";
import type { Resource } from "../kube/resource.ts";
import { allow, READ } from "../runtime/part.ts";

/** A server-side apply needs `create` and `patch`, and never `update`. */
export const APPLY = [...READ, "create", "patch", "delete"];

/** What running a registry takes. */
export function workloadRules(serviceKinds: readonly Resource[]): PolicyRule[] {
  const written = [Deployments, Services, ConfigMaps, Secrets, PersistentVolumeClaims];
  return [
    ...written.map((kind) => allow(APPLY, kind)),
    ...[Pods, ...serviceKinds].map((kind) => allow(["list", "watch"], kind)),
  ];
}
