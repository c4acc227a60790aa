// Kubernetes' own kinds.
import type * as k8s from "@kubernetes/client-node";
import { defineResource, type KubeObject, type NamespacedObject, type Wire } from "./resource.ts";

type Body<T> = Omit<Wire<T>, "apiVersion" | "kind" | "metadata">;
type InNamespace<T> = Body<T> & NamespacedObject;
type ClusterWide<T> = Body<T> & KubeObject;

export type PodSpec = Wire<k8s.V1PodSpec>;
export type Container = Wire<k8s.V1Container>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
export type Volume = Wire<k8s.V1Volume>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;

export type Pod = InNamespace<k8s.V1Pod> & { spec: PodSpec };
export type Secret = InNamespace<k8s.V1Secret>;
export type ConfigMap = InNamespace<k8s.V1ConfigMap>;
export type Service = InNamespace<k8s.V1Service>;
export type PersistentVolumeClaim = InNamespace<k8s.V1PersistentVolumeClaim>;
export type Event = InNamespace<k8s.CoreV1Event>;
export type Namespace = ClusterWide<k8s.V1Namespace>;
export type Node = ClusterWide<k8s.V1Node>;
export type Deployment = InNamespace<k8s.V1Deployment>;
export type StatefulSet = InNamespace<k8s.V1StatefulSet>;
export type PodDisruptionBudget = InNamespace<k8s.V1PodDisruptionBudget>;
export type NetworkPolicy = InNamespace<k8s.V1NetworkPolicy>;
export type Ingress = InNamespace<k8s.V1Ingress>;
export type EndpointSlice = InNamespace<k8s.V1EndpointSlice>;
export type StorageClass = ClusterWide<k8s.V1StorageClass>;
export type Lease = InNamespace<k8s.V1Lease>;

export const Pods = defineResource<Pod>("v1", "Pod", "pods");
export const Secrets = defineResource<Secret>("v1", "Secret", "secrets");
export const ConfigMaps = defineResource<ConfigMap>("v1", "ConfigMap", "configmaps");
export const Services = defineResource<Service>("v1", "Service", "services");
export const PersistentVolumeClaims = defineResource<PersistentVolumeClaim>(
  "v1",
  "PersistentVolumeClaim",
  "persistentvolumeclaims",
);
export const Events = defineResource<Event>("v1", "Event", "events");
export const Namespaces = defineResource<Namespace>("v1", "Namespace", "namespaces", "Cluster");
export const Nodes = defineResource<Node>("v1", "Node", "nodes", "Cluster");
export const Deployments = defineResource<Deployment>("apps/v1", "Deployment", "deployments");
export const StatefulSets = defineResource<StatefulSet>("apps/v1", "StatefulSet", "statefulsets");
export const PodDisruptionBudgets = defineResource<PodDisruptionBudget>(
  "policy/v1",
  "PodDisruptionBudget",
  "poddisruptionbudgets",
);
export const NetworkPolicies = defineResource<NetworkPolicy>(
  "networking.k8s.io/v1",
  "NetworkPolicy",
  "networkpolicies",
);
export const Ingresses = defineResource<Ingress>("networking.k8s.io/v1", "Ingress", "ingresses");
export const EndpointSlices = defineResource<EndpointSlice>(
  "discovery.k8s.io/v1",
  "EndpointSlice",
  "endpointslices",
);
export const StorageClasses = defineResource<StorageClass>(
  "storage.k8s.io/v1",
  "StorageClass",
  "storageclasses",
  "Cluster",
);
export const Leases = defineResource<Lease>("coordination.k8s.io/v1", "Lease", "leases");
export const CustomResourceDefinitions = defineResource<KubeObject>(
  "apiextensions.k8s.io/v1",
  "CustomResourceDefinition",
  "customresourcedefinitions",
  "Cluster",
);

/** One value of a Secret, decoded. */
export function secretValue(secret: Secret, key: string): Buffer | undefined {
  const encoded = secret.data && Object.hasOwn(secret.data, key) ? secret.data[key] : undefined;
  return encoded === undefined ? undefined : Buffer.from(encoded, "base64");
}

/** A Secret's `data`. `stringData` would not compare equal to what is read back. */
export function secretData(values: Record<string, string | Uint8Array>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString("base64")]),
  );
}
