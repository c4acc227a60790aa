// The objects that put one workspace behind the login.
//
// Its HTTPRoutes lead to davit's own Service, which a ReferenceGrant allows. For each endpoint a
// headless Service tells the routers the URL and, through its EndpointSlices, the Pods. The fence
// goes up before any Pod starts, and a route that leads past the login is deleted before anything
// that could fail.

import { type Namespace, NetworkPolicies, type Service, Services } from "../../kube/builtin.ts";
import type { Draft, KubeObject, Resource } from "../../kube/resource.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { applyOwned, pruneOwned } from "../../runtime/ownership/apply.ts";
import { ownerReference } from "../../runtime/ownership/marks.ts";
import { GATEWAY_GROUP, HttpRoutes } from "../../workloads/gateway-api.ts";
import type { ClusterLink } from "../clusters/cluster.ts";
import type { AccessEndpoint, AccessEntry, Workspace } from "../kinds.ts";
import { namespaceOf } from "../namespace.ts";
import { backendOf, entryOf, inNamespace, type Login } from "../routing/provider.ts";
import type { WorkspaceSettings } from "../settings.ts";
import { ReferenceGrants } from "../tenancy/resources.ts";
import { ensureCallbackRoute } from "./callback.ts";
import { LOGIN_LABEL, ORIGIN_ANNOTATION, ROUTER_SERVICE } from "./marks.ts";
import { FENCE_NAME, fence, opening } from "./policies.ts";

const labels = { [LOGIN_LABEL]: "true" };

export class LoginGuard {
  /** `home` is davit's own cluster, and `ownNamespace` its namespace there. */
  constructor(
    readonly home: ClusterLink,
    readonly workspace: Workspace,
    readonly ownNamespace: string,
    readonly settings: WorkspaceSettings,
  ) {}

  async raiseFence(): Promise<void> {
    const router = { namespace: this.ownNamespace, cidrs: this.settings.login.routerCidrs };
    const cache = await this.home.cluster.managed(NetworkPolicies);
    await applyOwned(this.home.kube, NetworkPolicies, fence(namespaceOf(this.workspace), router), {
      owner: this.workspace,
      cache,
      ownsLists: true,
    });
  }

  /** Where the HTTPRoutes are to lead, or why they cannot. */
  async admitRoutes(namespace: Namespace): Promise<Login> {
    const { cluster, kube } = this.home;
    // A cookie is bound to a host, and node ports share theirs.
    if (this.settings.provider !== "gateway")
      return { problem: "Its login needs the gateway provider, so it is not exposed." };
    if (this.workspace.spec.clusterRef)
      return { problem: "A login works only on davit's own cluster, so it is not exposed." };
    const backend = { ...ROUTER_SERVICE, namespace: this.ownNamespace };
    if (!(await cluster.cache(Services)).get(backend))
      return {
        problem: `Its login needs the Service ${backend.namespace}/${backend.name}, which leads to davit. Apply \`davit manifests\`, or see docs/workspace-login.md for a davit outside the cluster.`,
      };
    const grants = await cluster.served(ReferenceGrants);
    if (!grants) return { problem: "Its login needs the Gateway API's ReferenceGrant CRD." };
    const { name } = namespace.metadata;
    const grant = {
      metadata: {
        namespace: this.ownNamespace,
        name,
        labels,
        // It goes with the namespace, whoever deletes that.
        ownerReferences: [ownerReference(namespace)],
      },
      spec: {
        from: [{ group: GATEWAY_GROUP, kind: HttpRoutes.kind, namespace: name }],
        to: [{ group: "", kind: Services.kind, name: backend.name }],
      },
    };
    const cache = await cluster.cache(grants, { namespace: this.ownNamespace });
    await applyOwned(kube, grants, grant, { owner: this.workspace, cache });
    return { backend };
  }

  /** Tells the routers of the endpoints that have a URL, and opens the others' ports. */
  async publish(
    endpoints: readonly AccessEndpoint[],
    access: readonly AccessEntry[],
  ): Promise<AccessEntry[]> {
    const services = await this.home.cluster.cache(Services);
    const openings = endpoints
      .filter(({ protocol }) => protocol !== "HTTP")
      .flatMap((it) => opening(it.name, backendOf(it, this.workspace, services)) ?? []);
    await this.#keepOnly(NetworkPolicies, openings);

    const isRouted = access.some(({ protocol, url }) => protocol === "HTTP" && url);
    const ofCallback = isRouted && (await ensureCallbackRoute(this));
    const sites: Draft<Service>[] = [];
    const entries = access.map((entry, i) => {
      const endpoint = endpoints[i];
      if (endpoint?.protocol !== "HTTP" || !entry.url) return entry;
      const backend = backendOf(endpoint, this.workspace, services);
      if (backend.problem !== undefined) return entry;
      const { metadata, spec: { selector } = {} } = backend.service;
      if (!selector) {
        const message = `The Service ${metadata.name} has no selector, which a login needs.`;
        return entryOf(endpoint, entry.url, message);
      }
      const ports = [{ port: endpoint.port, targetPort: backend.port.targetPort, protocol: "TCP" }];
      sites.push({
        metadata: {
          namespace: metadata.namespace,
          name: fitName(`davit-login-${endpoint.name}`),
          labels,
          annotations: { [ORIGIN_ANNOTATION]: entry.url },
        },
        spec: { clusterIP: "None", selector, ports },
      });
      return entry.ready && ofCallback ? entryOf(endpoint, entry.url, ofCallback) : entry;
    });
    await this.#keepOnly(Services, sites);
    return entries;
  }

  /** Reads the server, as it is done once. */
  async remove(): Promise<void> {
    const { kube } = this.home;
    const namespace = namespaceOf(this.workspace);
    const all = { owner: this.workspace, keep: new Set<string>() };
    for (const kind of [Services, NetworkPolicies] as Resource[]) {
      const found = await kube.list(kind, { namespace, labelSelector: LOGIN_LABEL });
      await pruneOwned(kube, kind, found, all);
    }
    const grants = await this.home.cluster.served(ReferenceGrants);
    if (!grants || this.settings.provider !== "gateway") return;
    const grant = await kube.get(grants, { namespace: this.ownNamespace, name: namespace });
    await pruneOwned(kube, grants, grant ? [grant] : [], all);
  }

  async #keepOnly<T extends KubeObject>(kind: Resource<T>, drafts: readonly Draft<T>[]) {
    const { cluster, kube } = this.home;
    const owner = this.workspace;
    // Each kind's one watch has been started by now, with the selector that suits it.
    const cache = await cluster.cache(kind);
    for (const draft of drafts) await applyOwned(kube, kind, draft, { owner, cache });
    const keep = new Set([FENCE_NAME, ...drafts.map(({ metadata }) => metadata.name)]);
    const ours = inNamespace(cache, owner).filter((it) => it.metadata.labels?.[LOGIN_LABEL]);
    await pruneOwned(kube, kind, ours, { owner, keep });
  }
}
