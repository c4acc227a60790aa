import {
  ConfigMaps,
  Deployments,
  PersistentVolumeClaims,
  Pods,
  type PolicyRule,
  Secrets,
  Services,
} from "../kube/builtin.ts";
import { allow, READ } from "../runtime/part.ts";

/** A server-side apply needs `create` and `patch`, and never `update`. */
export const APPLY = [...READ, "create", "patch", "delete"];

/** What running a registry takes. */
export function workloadRules(): PolicyRule[] {
  const written = [Deployments, Services, ConfigMaps, Secrets, PersistentVolumeClaims];
  return [...written.map((kind) => allow(APPLY, kind)), allow(["list", "watch"], Pods)];
}
