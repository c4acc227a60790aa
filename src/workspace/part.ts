import { EndpointSlices, Namespaces, NetworkPolicies, Nodes, Pods } from "../kube/builtin.ts";
import type { Kind } from "../runtime/kinds/kind.ts";
import { allow, type Part, READ } from "../runtime/part.ts";
import { Gateways, HttpRoutes, TcpRoutes } from "../workloads/gateway-api.ts";
import { APPLY, workloadRules } from "../workloads/rights.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "./kinds.ts";
import { type WorkspaceSettings, workspaceSettings } from "./settings.ts";
import { ReferenceGrants, ResourceQuotas, RoleBindings, Roles } from "./tenancy/resources.ts";

/** A workload waits for the objects of `serviceKinds` whose outputs it reads. */
export const workspacePartWith = (serviceKinds: readonly Kind[]): Part<WorkspaceSettings> => ({
  name: "workspace",
  needsWholeCluster: true,
  kinds: [WorkspaceClasses, WorkspaceDeployments],
  settings: workspaceSettings,
  rules: ({ provider }) => [
    ...workloadRules(serviceKinds),
    allow(APPLY, Namespaces),
    allow(APPLY, ResourceQuotas),
    allow(APPLY, NetworkPolicies),
    allow(["list", "watch"], EndpointSlices),
    ...[Roles, RoleBindings].map((kind) => allow([...READ, "create", "patch"], kind)),
    // Kubernetes lets davit grant a team only the rights that it holds itself.
    allow(["get"], Pods, "log"),
    ...(provider === "gateway"
      ? [allow(READ, Gateways), allow(APPLY, HttpRoutes), allow(APPLY, TcpRoutes)]
      : [allow(["list", "watch"], Nodes)]),
  ],
  ownNamespaceRules: () => [allow(APPLY, ReferenceGrants)],
  examine: async (kube, settings) =>
    (await import("./routing/gateway-check.ts")).checkGateway(kube, settings),
  start: async (context, settings) => ({
    ...(await import("./login/start.ts")).serveLogins(context, settings.login),
    lead: async (leader) =>
      (await import("./lead.ts")).leadWorkspaces(leader, settings, serviceKinds),
  }),
});
