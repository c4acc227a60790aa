// Addresses with no Gateway: each endpoint gets a port on every node of the workspace's cluster.

import { type Node, Nodes, type Service, Services } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { byAge } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { formatAddress } from "../../lib/address.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { applyOwned, pruneOwned } from "../../runtime/ownership/apply.ts";
import type { AccessEndpoint, AccessEntry } from "../kinds.ts";
import type { WorkspaceSettings } from "../settings.ts";
import {
  backendOf,
  type CleanupRequest,
  deleteRoutes,
  entryOf,
  infraNotReady,
  type RouteProvider,
  type RouteRequest,
  refusalOf,
  routeMetadata,
  routesIn,
} from "./provider.ts";

const serviceName = ({ name }: AccessEndpoint): string => fitName(`node-port-${name}`);

export class NodePortProvider implements RouteProvider {
  constructor(
    readonly settings: WorkspaceSettings,
    readonly installation: string,
  ) {}

  async ensureRoutes(request: RouteRequest): Promise<Checked<AccessEntry[]>> {
    const { endpoints, clusters } = request;
    const { cluster, name } = clusters.target;
    const cache = await cluster.cache(Services);
    await prune(request, (it) => !closureOf(it, request));
    if (endpoints.length === 0) return { value: [] };
    const configured = name === undefined ? this.settings.nodeAddress : undefined;
    const host = configured ?? addressOf((await cluster.cache(Nodes)).list());
    if (!host)
      return infraNotReady(
        "No ready node has an address. Add a node, or set workspace.nodeAddress.",
      );
    const entries: AccessEntry[] = [];
    for (const endpoint of endpoints) entries.push(await expose(request, endpoint, cache, host));
    return { value: entries };
  }

  closeOpenRoutes(request: RouteRequest): Promise<void> {
    return prune(request, ({ protocol }) => protocol !== "HTTP");
  }

  async cleanupRoutes({ workspace, clusters }: CleanupRequest): Promise<void> {
    for (const kube of clusters)
      await deleteRoutes(kube, async () => [Services], {
        workspace,
        installation: this.installation,
      });
  }
}

async function prune(
  { workspace, endpoints, clusters: { target } }: RouteRequest,
  isKept: (endpoint: AccessEndpoint) => boolean,
): Promise<void> {
  const present = routesIn(await target.cluster.cache(Services), workspace);
  const keep = new Set(endpoints.filter(isKept).map(serviceName));
  await pruneOwned(target.kube, Services, present, { owner: workspace, keep });
}

/** Why the endpoint gets no port. A filter may be its only protection. */
function closureOf({ filters, protocol }: AccessEndpoint, { login }: RouteRequest) {
  if (filters?.length) return "Its filters need the gateway provider, so it is not exposed.";
  return protocol === "HTTP" ? login?.problem : undefined;
}

async function expose(
  request: RouteRequest,
  endpoint: AccessEndpoint,
  cache: Informer<Service>,
  host: string,
): Promise<AccessEntry> {
  const fail = (message: string) => entryOf(endpoint, undefined, message);
  const { workspace, clusters } = request;
  const closure = closureOf(endpoint, request);
  if (closure) return fail(closure);
  const backend = backendOf(endpoint, workspace, cache);
  if (backend.problem !== undefined) return fail(backend.problem);
  const { metadata, spec: { selector } = {} } = backend.service;
  if (!selector)
    return fail(`The Service ${metadata.name} has no selector, which a node port needs.`);
  const ports = [{ port: endpoint.port, targetPort: backend.port.targetPort, protocol: "TCP" }];
  const draft = {
    metadata: routeMetadata(workspace, serviceName(endpoint)),
    spec: { type: "NodePort", selector, ports },
  };
  try {
    const service = await applyOwned(clusters.target.kube, Services, draft, {
      owner: workspace,
      cache,
    });
    const port = service.spec?.ports?.[0]?.nodePort ?? 0;
    return entryOf(
      endpoint,
      `${endpoint.protocol.toLowerCase()}://${formatAddress({ host, port })}`,
    );
  } catch (error) {
    const isFull = hasStatus(error, 403, 500) && /range is full|exceeded quota/.test(error.message);
    return fail(isFull ? `The port pool is exhausted: ${error.message}` : refusalOf(error));
  }
}

/** Of the oldest ready node, so that URLs change as seldom as they can. */
function addressOf(nodes: readonly Node[]): string | undefined {
  const addresses = nodes
    .filter(({ status }) =>
      status?.conditions?.some((it) => it.type === "Ready" && it.status === "True"),
    )
    .sort(byAge)
    .flatMap(({ status }) => status?.addresses ?? []);
  const ofType = (type: string) => addresses.find((it) => it.type === type)?.address;
  return ofType("ExternalIP") ?? ofType("InternalIP");
}
