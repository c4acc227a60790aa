// The names, labels and ports of what an instance is made of.
import type { NamespacedObject } from "../../kube/resource.ts";
import { ownerSelector } from "../../runtime/ownership/marks.ts";
import type { InstanceSpec, InstanceStatus } from "../fields.ts";

export type InstanceObject = NamespacedObject & {
  spec: InstanceSpec;
  status?: Partial<InstanceStatus>;
};

export type Mode = "cluster" | "failover" | "sentinel";

export const SERVER_PORT = 6379;
export const BUS_PORT = 16_379;
export const SENTINEL_PORT = 26_379;
export const CONTAINER = "server";

export const NAME_LABEL = "app.kubernetes.io/name";
/** Its value on the Pod that checks an image. The servers have `valkey`. */
export const IMAGE_CHECK_NAME = "valkey-image-check";
export const SHARD_LABEL = "davit.dev/shard";
export const ROLE_LABEL = "davit.dev/role";
export const POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name";

export function modeOf({ kind }: { kind: string }): Mode {
  if (kind === "ValkeyCluster") return "cluster";
  return kind === "ValkeyFailover" ? "failover" : "sentinel";
}

export function portOf(object: NamespacedObject): number {
  return modeOf(object) === "sentinel" ? SENTINEL_PORT : SERVER_PORT;
}

/** Failover sets and Sentinels have the one shard 0. */
export function statefulSetName(object: NamespacedObject, shard: number): string {
  return modeOf(object) === "cluster" ? `${object.metadata.name}-${shard}` : object.metadata.name;
}

export function headlessName(object: NamespacedObject, shard: number): string {
  return `${statefulSetName(object, shard)}-headless`;
}

export function clientServiceName(object: NamespacedObject): string {
  return modeOf(object) === "failover" ? `${object.metadata.name}-rw` : object.metadata.name;
}

export function hostOf(service: string, { metadata }: NamespacedObject, domain: string): string {
  return `${service}.${metadata.namespace}.svc.${domain}`;
}

/** Leaves out the Pod that checks an image, which belongs to the instance too. */
export function serverSelector(object: NamespacedObject): Record<string, string> {
  return { ...ownerSelector(object), [NAME_LABEL]: "valkey" };
}

export function shardSelector(object: NamespacedObject, shard: number): Record<string, string> {
  return { ...ownerSelector(object), [SHARD_LABEL]: String(shard) };
}

/** The shard of a StatefulSet, Pod or claim, if it belongs to one. */
export function shardOf({ metadata }: NamespacedObject): number | undefined {
  const label = metadata.labels?.[SHARD_LABEL] ?? "";
  return /^\d{1,3}$/.test(label) ? Number(label) : undefined;
}

export function ordinalOf({ metadata: { name } }: NamespacedObject): number {
  return Number(name.slice(name.lastIndexOf("-") + 1));
}

/** As a StatefulSet names it. */
export function claimNameOf(pod: string): string {
  return `data-${pod}`;
}
