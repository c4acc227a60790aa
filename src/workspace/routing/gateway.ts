// Addresses from a Gateway: a host for each HTTP endpoint, and a listener for each of the others.

import { EndpointSlices, Namespaces, Services } from "../../kube/builtin.ts";
import { discover } from "../../kube/discovery.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf, type Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import {
  type Gateway,
  type GatewayRoute,
  Gateways,
  HttpRoutes,
  routeStatusOf,
  TcpRoutes,
} from "../../workloads/gateway-api.ts";
import { type ClusterLink, findKind } from "../clusters/cluster.ts";
import { type AccessEntry, serviceOf } from "../kinds.ts";
import { namespaceOf, publicNameOf } from "../namespace.ts";
import type { WorkspaceSettings } from "../settings.ts";
import { type AddressInputs, type Assignment, assignAddresses, offerTo } from "./addresses.ts";
import { faultOf } from "./attachment.ts";
import { bridge } from "./bridge.ts";
import { gatewayProblem, NO_GATEWAY_API, noWebListener } from "./listeners.ts";
import { waypointOf } from "./mesh.ts";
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
import { Reservations } from "./reservations.ts";

interface RouteCaches {
  readonly web: Informer<GatewayRoute> | undefined;
  readonly tcp: Informer<GatewayRoute> | undefined;
}

export class GatewayProvider implements RouteProvider {
  readonly #reservations = new Reservations();
  readonly #hostIndexes = new WeakMap<Informer<GatewayRoute>, (host: string) => GatewayRoute[]>();

  constructor(
    readonly settings: WorkspaceSettings,
    readonly installation: string,
  ) {}

  async ensureRoutes(request: RouteRequest): Promise<Checked<AccessEntry[]>> {
    const { workspace, endpoints, clusters } = request;
    const caches = {
      web: await cacheOf(clusters.gateway, HttpRoutes),
      tcp: await cacheOf(clusters.gateway, TcpRoutes),
    };
    // An endpoint that was removed is closed whatever state the Gateway is in.
    await this.#prune(request, caches, endpoints);
    if (endpoints.length === 0) return { value: [] };
    const { value: gateway, problem } = await this.#readyGateway(request);
    if (problem) return { problem };
    if (!caches.web) return infraNotReady(NO_GATEWAY_API);
    const unbridged = await bridge(request, this.settings.mesh, this.installation);
    if (unbridged) return { problem: unbridged };

    const namespaces = await clusters.gateway.cluster.cache(Namespaces);
    const situation: AddressInputs = {
      name: publicNameOf(workspace),
      namespace: namespaceOf(workspace),
      gateway,
      findNamespace: (name) => namespaces.get(name),
      webRoutes: routesIn(caches.web, workspace),
      routesFor: this.#hostIndex(caches.web, clusters.gateway),
      tcpRoutes: caches.tcp?.list(),
      reserve: (slot, route) => this.#reservations.reserve(gateway.metadata.uid, slot, route),
    };
    if (endpoints.some(({ protocol }) => protocol === "HTTP") && !offerTo(situation).web)
      return infraNotReady(noWebListener(gateway));
    const closed = request.login?.problem;
    const assignments = assignAddresses(endpoints, situation).map((it) =>
      closed && it.endpoint.protocol === "HTTP" ? { endpoint: it.endpoint, problem: closed } : it,
    );
    await this.#prune(
      request,
      caches,
      assignments.flatMap((it) => (it.problem ? [] : it.endpoint)),
    );
    const entries: AccessEntry[] = [];
    for (const assignment of assignments)
      entries.push(await this.#route(request, caches, gateway, assignment));
    return { value: entries };
  }

  async closeOpenRoutes({ workspace, clusters: { gateway } }: RouteRequest): Promise<void> {
    const cache = await cacheOf(gateway, HttpRoutes);
    if (!cache) return;
    for (const route of routesIn(cache, workspace)) {
      const backends = (route.spec.rules ?? []).flatMap((it) => it.backendRefs ?? []);
      // Only the login's Service is in another namespace.
      if (backends.some((it) => !it.namespace)) await gateway.kube.delete(cache.resource, route);
    }
  }

  async cleanupRoutes({ workspace, clusters }: CleanupRequest): Promise<void> {
    const identity = { workspace, installation: this.installation };
    for (const kube of clusters) {
      const kinds = async () => {
        const discovery = await discover(kube);
        return [
          ...[TcpRoutes, HttpRoutes].flatMap((it) => findKind(discovery, it) ?? []),
          Services,
        ];
      };
      await deleteRoutes(kube, kinds, identity);
      // Only a Gateway's cluster has these, and only its login needs the right to them.
      await deleteRoutes(kube, async () => [EndpointSlices], identity).catch((error) =>
        hasStatus(error, 403) ? undefined : Promise.reject(error),
      );
    }
    this.#reservations.release((route) => route.startsWith(`${namespaceOf(workspace)}/`));
  }

  async #readyGateway({ clusters }: RouteRequest): Promise<Checked<Gateway>> {
    const gateway = await programmed(clusters.gateway, this.settings.gateway, "Gateway");
    if (gateway.problem) return gateway;
    const waypoint = waypointOf(this.settings.mesh, clusters.target.name);
    for (const link of [clusters.gateway, clusters.target]) {
      const found = waypoint && (await programmed(link, waypoint, "waypoint"));
      if (found?.problem) return found;
    }
    return gateway;
  }

  async #prune(
    { workspace, clusters }: RouteRequest,
    { web, tcp }: RouteCaches,
    kept: RouteRequest["endpoints"],
  ): Promise<void> {
    for (const cache of [web, tcp]) {
      if (!cache) continue;
      const wanted = kept.filter(({ protocol }) => (protocol === "HTTP") === (cache === web));
      for (const route of routesIn(cache, workspace)) {
        if (wanted.some(({ name }) => name === route.metadata.name)) continue;
        await clusters.gateway.kube.delete(cache.resource, route);
        this.#reservations.release((key) => key === keyOf(route.metadata));
      }
    }
  }

  async #route(
    { workspace, clusters, login }: RouteRequest,
    caches: RouteCaches,
    gateway: Gateway,
    assignment: Assignment,
  ): Promise<AccessEntry> {
    const { endpoint } = assignment;
    const cache = endpoint.protocol === "HTTP" ? caches.web : caches.tcp;
    if (assignment.problem !== undefined || !cache)
      return entryOf(endpoint, undefined, assignment.problem);
    const { listener, host, url } = assignment;
    const metadata = routeMetadata(workspace, endpoint.name);
    const isGuarded = host && login && login.problem === undefined;
    const spec = {
      parentRefs: [{ ...this.settings.gateway, sectionName: listener.name }],
      hostnames: host ? [host] : undefined,
      rules: [
        {
          backendRefs: [
            isGuarded ? login.backend : { name: serviceOf(endpoint), port: endpoint.port },
          ],
          filters: endpoint.filters,
        },
      ],
    };
    let route: GatewayRoute;
    try {
      route = await applyOwned(
        clusters.gateway.kube,
        cache.resource,
        { metadata, spec },
        { owner: workspace, cache },
      );
    } catch (error) {
      const refusal = refusalOf(error);
      this.#reservations.release((key) => key === keyOf(metadata));
      return entryOf(endpoint, undefined, refusal);
    }
    const routeStatus = routeStatusOf(route);
    const { problem } = backendOf(
      endpoint,
      workspace,
      await clusters.target.cluster.cache(Services),
    );
    return entryOf(
      endpoint,
      url,
      problem ??
        faultOf(gateway, listener) ??
        (routeStatus.state === "accepted" ? undefined : routeStatus.message),
    );
  }

  #hostIndex(
    cache: Informer<GatewayRoute>,
    { cluster }: ClusterLink,
  ): (host: string) => GatewayRoute[] {
    const index =
      this.#hostIndexes.get(cache) ??
      cache.index(({ spec }) => spec.hostnames ?? [], cluster.options.signal);
    this.#hostIndexes.set(cache, index);
    return index;
  }
}

async function cacheOf(
  { cluster }: ClusterLink,
  kind: typeof HttpRoutes,
): Promise<Informer<GatewayRoute> | undefined> {
  const served = await cluster.served(kind);
  return served && cluster.cache(served);
}

async function programmed(
  { cluster, name }: ClusterLink,
  ref: Ref,
  role: string,
): Promise<Checked<Gateway>> {
  const served = await cluster.served(Gateways);
  const gateway = served && (await cluster.cache(served)).get(ref);
  const problem = served ? gatewayProblem(gateway, ref, role) : NO_GATEWAY_API;
  if (gateway && !problem) return { value: gateway };
  return infraNotReady(name ? `On the cluster ${name}: ${problem}` : `${problem}`);
}
