// What the login router serves, from what the reconciler and Kubernetes have written. Pure.

import type { EndpointSlice, Service } from "../../kube/builtin.ts";
import { byAge, keyOf } from "../../kube/resource.ts";
import type { Site, SitePod } from "../../router/login/protocol.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import { ownerKeys } from "../../runtime/ownership/marks.ts";
import { type Workspace, WorkspaceDeployments } from "../kinds.ts";
import { namespaceOf } from "../namespace.ts";
import { isAsleep, ORIGIN_ANNOTATION, SERVICE_NAME_LABEL } from "./marks.ts";

/**
 * By host name. A host comes from a Service in `ws-<name>`, where a team cannot write, and never
 * from the workspace's own object.
 */
export function sitesOf(
  services: readonly Service[],
  slices: readonly EndpointSlice[],
  findWorkspace: (key: string) => Workspace | undefined,
): Map<string, Site> {
  const slicesOf = Map.groupBy(slices, ({ metadata: { namespace, labels } }) =>
    keyOf({ namespace, name: labels?.[SERVICE_NAME_LABEL] ?? "" }),
  );
  const found = services.toSorted(byAge).flatMap((service) => {
    const { metadata } = service;
    const workspace = findWorkspace(ownerKeys(WorkspaceDeployments.kind)(service)[0] ?? "");
    const url = URL.parse(metadata.annotations?.[ORIGIN_ANNOTATION] ?? "");
    const isOwn = workspace && metadata.namespace === namespaceOf(workspace);
    if (!isOwn || workspace.metadata.deletionTimestamp || !url) return [];
    return [{ workspace, url, pods: (slicesOf.get(keyOf(metadata)) ?? []).flatMap(podsIn) }];
  });
  const endpointsOf = Map.groupBy(found, ({ workspace }) => workspace);
  const sites = new Map<string, Site>();
  for (const { workspace, url, pods } of found) {
    if (sites.has(url.hostname)) continue;
    const { namespace, name, uid } = workspace.metadata;
    sites.set(url.hostname, {
      origin: url.origin,
      workspace: { namespace, name, uid },
      owners: workspace.spec.owners ?? [],
      siblings: (endpointsOf.get(workspace) ?? []).map((it) => it.url.origin),
      state: stateOf(workspace),
      progress: progressOf(workspace),
      pods,
    });
  }
  return sites;
}

function podsIn({ endpoints, ports }: EndpointSlice): SitePod[] {
  const port = ports?.[0]?.port;
  return (endpoints ?? []).flatMap(({ addresses: [ip], targetRef, conditions }) =>
    ip && port && targetRef?.uid
      ? [{ uid: targetRef.uid, ip, port, isReady: conditions?.ready === true }]
      : [],
  );
}

function stateOf(workspace: Workspace): Site["state"] {
  if (workspace.spec.suspend) return "suspended";
  return isAsleep(workspace) ? "asleep" : "running";
}

function progressOf(workspace: Workspace): string {
  if (isAsleep(workspace)) return "It was stopped for being idle.";
  const health = healthOf(workspace.status?.conditions);
  const isNews = health && health.state !== "ready" && health.reason !== "Idle";
  return isNews ? health.message : "Waiting for its Pods.";
}
