// Lets a Gateway on one cluster reach a workspace's Services on another.

import {
  type EndpointSlice,
  EndpointSlices,
  Namespaces,
  type Service,
  Services,
} from "../../kube/builtin.ts";
import type { Draft, KubeObject, Resource } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { applyOwned, pruneOwned } from "../../runtime/ownership/apply.ts";
import type { Owner } from "../../runtime/ownership/marks.ts";
import type { ClusterLink } from "../clusters/cluster.ts";
import { ensureNamespace, namespaceOf } from "../namespace.ts";
import type { MeshSettings } from "../settings.ts";
import { meshLabels } from "./mesh.ts";
import { backendOf, inNamespace, type RouteRequest, routeMetadata, routesIn } from "./provider.ts";

const GLOBAL_LABEL = "istio.io/global";
/** Shows that the label above is ours to take off again. */
const MADE_GLOBAL = "davit.dev/made-global";
const SERVICE_NAME = "kubernetes.io/service-name";

/**
 * Each Service gets a twin with no selector beside the Gateway. A mesh joins the two by name;
 * without one, the twin is given the Pods' addresses. Returns what stands in the way, if anything.
 */
export async function bridge(
  request: RouteRequest,
  mesh: MeshSettings,
  installation: string,
): Promise<Health | undefined> {
  const { workspace, endpoints, clusters } = request;
  const { target, gateway } = clusters;
  const services = await target.cluster.cache(Services);
  const { value: isRemote, problem } = await reachesAcross(request, mesh, installation);
  if (problem) return problem;
  const backends = (isRemote ? endpoints : [])
    .map((endpoint) => backendOf(endpoint, workspace, services))
    .filter((backend) => backend.problem === undefined);
  const bridged = [...Map.groupBy(backends, ({ service }) => service)];
  const hasMesh = mesh.mode !== "none";

  for (const service of inNamespace(services, workspace))
    await markGlobal(target, service, hasMesh && bridged.some(([it]) => it === service));
  const twins = bridged.map(([service, used]): Draft<Service> => {
    const ports = (service.spec?.ports ?? []).filter((it) => used.some(({ port }) => port === it));
    return {
      metadata: routeMetadata(
        workspace,
        service.metadata.name,
        hasMesh ? { [GLOBAL_LABEL]: "true" } : {},
      ),
      spec: {
        ports: ports.map(({ name, port, appProtocol }) => ({
          name,
          port,
          appProtocol,
          protocol: "TCP",
        })),
      },
    };
  });
  await keepOnly(gateway, Services, twins, workspace);
  if (!isRemote) return;
  const slices = hasMesh ? [] : inNamespace(await target.cluster.cache(EndpointSlices), workspace);
  await keepOnly(
    gateway,
    EndpointSlices,
    slices.flatMap((slice) => twinSlice(slice, twins, workspace)),
    workspace,
  );
}

/** Makes the namespace beside the Gateway. Two kubeconfigs may turn out to be of one cluster. */
async function reachesAcross(
  { workspace, clusters: { target, gateway } }: RouteRequest,
  mesh: MeshSettings,
  installation: string,
): Promise<Checked<boolean>> {
  if (target.cluster === gateway.cluster) return { value: false };
  const name = namespaceOf(workspace);
  // Taken for a twin because a cache lags, the workspace's own namespace would lose its labels.
  const uidOn = async ({ cluster, kube }: ClusterLink) =>
    ((await cluster.cache(Namespaces)).get(name) ?? (await kube.get(Namespaces, { name })))
      ?.metadata.uid;
  const own = await uidOn(target);
  if (own === (await uidOn(gateway))) return { value: false };
  const twin = await ensureNamespace(gateway, workspace, installation, {
    labels: meshLabels(mesh),
  });
  return twin.problem ? twin : { value: own !== twin.value.metadata.uid };
}

function twinSlice(
  slice: EndpointSlice,
  twins: readonly Draft<Service>[],
  workspace: Owner,
): Draft<EndpointSlice>[] {
  const twin = twins.find(
    ({ metadata }) => metadata.name === slice.metadata.labels?.[SERVICE_NAME],
  );
  if (!twin) return [];
  const { name } = twin.metadata;
  const labels = { [SERVICE_NAME]: name, "endpointslice.kubernetes.io/managed-by": "davit.dev" };
  return [
    {
      metadata: routeMetadata(
        workspace,
        fitName(`${name}-${hashOf(slice.metadata.name, 8)}`),
        labels,
      ),
      addressType: slice.addressType,
      ports: (slice.ports ?? []).filter((port) =>
        twin.spec?.ports?.some((it) => (it.name ?? "") === (port.name ?? "")),
      ),
      // Pods' and nodes' names mean nothing on the other cluster.
      endpoints: (slice.endpoints ?? []).map(({ addresses, conditions }) => ({
        addresses,
        conditions,
      })),
    },
  ];
}

async function keepOnly<T extends KubeObject>(
  { cluster, kube }: ClusterLink,
  resource: Resource<T>,
  drafts: readonly Draft<T>[],
  owner: Owner,
): Promise<void> {
  const cache = await cluster.cache(resource);
  for (const draft of drafts) await applyOwned(kube, resource, draft, { owner, cache });
  const keep = new Set(drafts.map(({ metadata }) => metadata.name));
  await pruneOwned(kube, resource, routesIn(cache, owner), { owner, keep });
}

async function markGlobal(
  { kube }: ClusterLink,
  { metadata }: Service,
  isWanted: boolean,
): Promise<void> {
  const isDone = isWanted
    ? metadata.labels?.[GLOBAL_LABEL] === "true"
    : !metadata.annotations?.[MADE_GLOBAL];
  if (isDone) return;
  const value = isWanted ? "true" : null;
  const marks = { labels: { [GLOBAL_LABEL]: value }, annotations: { [MADE_GLOBAL]: value } };
  await kube.patch(Services, metadata, { metadata: { uid: metadata.uid, ...marks } });
}
