// The contract between a workspace and whatever gives it addresses.

import type { Service } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { DraftMeta, KubeObject, Ref, Resource } from "../../kube/resource.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { stalled } from "../../runtime/controller/conditions.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import { stallOf } from "../../runtime/controller/outcomes.ts";
import { isOwnedBy, type Owner } from "../../runtime/ownership/marks.ts";
import type { WorkspaceClusters } from "../clusters/cluster.ts";
import { type AccessEndpoint, type AccessEntry, serviceOf } from "../kinds.ts";
import { heldNamespace, namespaceOf } from "../namespace.ts";

/** On every object that a provider makes. */
export const ROUTE_LABEL = "davit.dev/route";

/** The Service that HTTP endpoints must lead to, or why they cannot and so stay closed. */
export type Login =
  | { readonly backend: Required<Ref> & { readonly port: number }; readonly problem?: undefined }
  | { readonly problem: string };

export interface RouteRequest {
  /** It holds its namespace on the target cluster. */
  readonly workspace: Owner;
  readonly endpoints: readonly AccessEndpoint[];
  readonly clusters: WorkspaceClusters;
  readonly login?: Login | undefined;
}

export interface CleanupRequest {
  /** Its identity is all that is needed: the class, and the object itself, may be gone. */
  readonly workspace: Owner;
  readonly clusters: readonly KubeClient[];
}

export interface RouteProvider {
  /**
   * Idempotent. Gives one entry for each endpoint, in order; an endpoint that fails is an entry
   * that is not ready. It throws only for a fault that is worth a retry.
   */
  ensureRoutes(request: RouteRequest): Promise<Checked<AccessEntry[]>>;
  /** Deletes whatever leads to an HTTP endpoint past the login. */
  closeOpenRoutes(request: RouteRequest): Promise<void>;
  /** Idempotent, also for routes that never existed. */
  cleanupRoutes(request: CleanupRequest): Promise<void>;
}

/** An administrator must act before any workspace can have its routes. */
export function infraNotReady(message: string): { problem: Health } {
  return { problem: stalled("RoutingInfraNotReady", message) };
}

export function routeMetadata(workspace: Owner, name: string, labels = {}): DraftMeta {
  return { name, namespace: namespaceOf(workspace), labels: { [ROUTE_LABEL]: "true", ...labels } };
}

export function entryOf(
  { name, protocol }: AccessEndpoint,
  url: string | undefined,
  message?: string,
): AccessEntry {
  return { name, protocol, ready: !message, ...(url && { url }), ...(message && { message }) };
}

/** An object that is refused, or is a stranger's, fails its endpoint alone. Other faults are thrown. */
export function refusalOf(error: unknown): string {
  const problem = stallOf(error, "its route");
  if (!problem) throw error;
  return problem.message;
}

type ServicePort = NonNullable<NonNullable<Service["spec"]>["ports"]>[number];
export type Backend =
  { service: Service; port: ServicePort; problem?: undefined } | { problem: string };

export function backendOf(
  endpoint: AccessEndpoint,
  workspace: Owner,
  services: Informer<Service>,
): Backend {
  const ref = { namespace: namespaceOf(workspace), name: serviceOf(endpoint) };
  const service = services.get(ref);
  const port = service?.spec?.ports?.find(
    (it) => it.port === endpoint.port && it.protocol === "TCP",
  );
  if (service && port) return { service, port };
  const lack = service ? `has no TCP port ${endpoint.port}` : "does not exist";
  return { problem: `The Service ${ref.namespace}/${ref.name} ${lack}.` };
}

const namespaceIndexes = new WeakMap<object, (namespace: string) => KubeObject[]>();

/** The cached objects in a workspace's namespace. */
export function inNamespace<T extends KubeObject>(cache: Informer<T>, workspace: Owner): T[] {
  // The index is dropped with its informer, so it needs no signal of its own.
  const index =
    namespaceIndexes.get(cache) ??
    cache.index(({ metadata }) => [metadata.namespace ?? ""], new AbortController().signal);
  namespaceIndexes.set(cache, index);
  return index(namespaceOf(workspace)) as T[];
}

export function routesIn<T extends KubeObject>(cache: Informer<T>, workspace: Owner): T[] {
  return inNamespace(cache, workspace).filter(
    (it) => it.metadata.labels?.[ROUTE_LABEL] && isOwnedBy(it, workspace),
  );
}

/** Reads the server rather than a cache, which may not have seen a route that was just made. */
export async function deleteRoutes(
  kube: KubeClient,
  kinds: () => Promise<readonly Resource[]>,
  { workspace, installation }: { workspace: Owner; installation: string },
): Promise<void> {
  if (!(await heldNamespace(kube, workspace, installation))) return;
  const selection = {
    namespace: namespaceOf(workspace),
    labelSelector: ROUTE_LABEL,
    metadataOnly: true,
  };
  for (const kind of await kinds()) {
    for (const object of await kube.list(kind, selection))
      if (isOwnedBy(object, workspace)) await kube.delete(kind, object);
  }
}
