import { z } from "zod";
import { durationMs } from "../lib/duration.ts";
import type { Problem } from "../lib/validation.ts";
import {
  boundedMap,
  duration,
  opaque,
  paused,
  quantity,
  withRules,
} from "../runtime/kinds/fields.ts";
import { defineClusterKind, defineKind, type ObjectOf } from "../runtime/kinds/kind.ts";
import { DNS_LABEL, dnsLabel, dnsName } from "../runtime/kinds/names.ts";
import { nameOf } from "../workloads/names.ts";
import { withRegistryChecks } from "../workloads/spec/check.ts";
import {
  clusterFit,
  environment,
  MAX_WORKLOADS,
  registry,
  resources,
  workloadStatuses,
} from "../workloads/spec/schema.ts";
import { loginProblems } from "./login/check.ts";

/** With `ws-` in front, the name must fit a namespace's. */
const MAX_NAME = 60;

const protocol = z.enum(["HTTP", "TCP", "SSH"]);
const patterns = z.array(z.string().min(1).max(253)).max(256);

const accessEndpoint = z.strictObject({
  name: dnsLabel.describe("Unique in the class."),
  protocol: protocol.describe("HTTP gets a host name; TCP and SSH get a port."),
  port: z.int().min(1).max(65_535).describe("The Service's port."),
  serviceName: dnsLabel
    .optional()
    .describe("A Service in the workspace's namespace. Default: the endpoint's name."),
  description: z.string().max(1024).optional().describe("For people."),
  filters: z
    .array(opaque<object>())
    .max(16)
    .optional()
    .describe("HTTPRoute filters, such as one that sets a header."),
});

const extendedResource = z
  .string()
  .max(317)
  .regex(
    /^(?!([^/]*\.)?kubernetes\.io\/)[-.a-z0-9]+\/[-.\w]+$/,
    "must be an extended resource's name, such as nvidia.com/gpu",
  );

const classSpec = z.strictObject({
  description: z.string().max(1024).optional().describe("For people."),
  workloads: registry
    .optional()
    .describe("As in a Stack. Leave it out to route to Services that something else installs."),
  ...clusterFit,
  extendedResources: boundedMap(
    z.string().max(253),
    boundedMap(extendedResource, z.int().min(1).max(1_000_000), 16),
    MAX_WORKLOADS,
  )
    .optional()
    .describe("GPUs and the like for each replica, by workload id: app: {nvidia.com/gpu: 1}."),
  quota: boundedMap(z.string().max(317), quantity, 64)
    .optional()
    .describe("The most that one workspace may use, as in a ResourceQuota's spec.hard."),
  maxPerNamespace: z
    .int()
    .min(0)
    .max(100_000)
    .optional()
    .describe("How many workspaces of this class one namespace may have. Default: any number."),
  updatePolicy: z
    .enum(["Immediate", "OnNextStart"])
    .optional()
    .describe("When an edit reaches the Pods of a running workspace. Default Immediate."),
  accessEndpoints: z
    .array(accessEndpoint)
    .max(32)
    .default([])
    .describe("What each workspace gets an address for."),
  login: z
    .boolean()
    .optional()
    .describe("If true, only a workspace's owners can open its HTTP endpoints. Default: anyone."),
  idleTimeout: duration
    .optional()
    .describe(
      "Stops a workspace that is unused for this long. Needs login, and only HTTP endpoints.",
    ),
  allowedNamespaces: patterns
    .optional()
    .describe("The namespaces that may use the class; * matches any text. Default: all."),
  allowedOverrides: z
    .strictObject({
      resources: z
        .strictObject({
          maxCpuMillis: z.int().min(1).optional().describe("The most CPU for one workload."),
          maxMemoryMiB: z.int().min(1).optional().describe("The most memory for one workload."),
        })
        .optional()
        .describe("If present, a workspace may set its workloads' resources."),
      environment: patterns
        .optional()
        .describe("The variables that a workspace may set; * matches any text."),
    })
    .optional()
    .describe("What a workspace may change. Default: nothing."),
});

export const WorkspaceClasses = defineClusterKind({
  kind: "WorkspaceClass",
  plural: "workspaceclasses",
  shortNames: ["wsc"],
  description: "What a kind of workspace runs, and which of its ports get addresses.",
  spec: withRegistryChecks(classSpec),
  check: (spec) => [
    ...endpointProblems(spec),
    ...resourceProblems(spec),
    ...(spec.login ? loginProblems(spec.accessEndpoints, spec.workloads ?? {}) : []),
    ...(spec.idleTimeout && durationMs(spec.idleTimeout) < 1000
      ? [{ path: ["spec", "idleTimeout"], message: "must be at least 1s; leave it out for never" }]
      : []),
  ],
});

function resourceProblems({
  extendedResources = {},
  workloads = {},
}: z.output<typeof classSpec>): Problem[] {
  return Object.keys(extendedResources)
    .filter((id) => !Object.hasOwn(workloads, id))
    .map((id) => ({
      path: ["spec", "extendedResources", id],
      message: "is not a workload of the class",
    }));
}

function endpointProblems({
  accessEndpoints,
  workloads = {},
}: z.output<typeof classSpec>): Problem[] {
  return accessEndpoints.flatMap((endpoint, i) => {
    const problems: Problem[] = [];
    const report = (field: string, message: string) =>
      problems.push({ path: ["spec", "accessEndpoints", i, field], message });
    const backend = Object.values(workloads).find(({ id }) => nameOf(id) === serviceOf(endpoint));
    const ports = Object.values(backend?.ports ?? {}).filter((it) => it.protocol !== "udp");
    if (accessEndpoints.findIndex(({ name }) => name === endpoint.name) < i)
      report("name", "is the name of an earlier endpoint");
    if (endpoint.filters && endpoint.protocol !== "HTTP")
      report("filters", "are for HTTP endpoints");
    if (backend && !ports.some(({ port }) => port === endpoint.port))
      report("port", `is not a TCP port of the workload ${backend.id}`);
    return problems;
  });
}

const accessEntry = z.object({
  name: z.string().describe("The endpoint."),
  protocol: protocol.describe("Its protocol."),
  ready: z.boolean().describe("Its route is accepted and its Service exists."),
  url: z.string().optional().describe("Its address, once it has one."),
  message: z.string().optional().describe("Why it is not ready."),
});

const override = z.strictObject({
  resources: resources.optional().describe("Replaces the class's figures, one by one."),
  environment: environment.optional().describe("Adds variables, or replaces the class's."),
});

const owner = z.strictObject({
  kind: z.enum(["User", "Group"]).describe("One user, or all who are in a group."),
  name: z.string().min(1).max(253).describe("As the provider gives it, or with none, Kubernetes."),
});

export const WorkspaceDeployments = defineKind({
  kind: "WorkspaceDeployment",
  conditions: ["RoutesReady", "StopsWhenIdle"],
  plural: "workspacedeployments",
  shortNames: ["wsd"],
  description: "One workspace: a class's workloads in the namespace ws-<name>, with addresses.",
  spec: withRules(
    z.strictObject({
      workspaceClassRef: dnsName.describe("The WorkspaceClass."),
      clusterRef: z
        .strictObject({
          name: dnsLabel.describe("Reads the Secret <name>-kubeconfig in this namespace."),
        })
        .optional()
        .describe("The cluster to run on. Default: davit's own. It cannot be changed."),
      overrides: boundedMap(z.string().max(253), override, MAX_WORKLOADS)
        .optional()
        .describe("Changes to the class's workloads, by id, as far as the class allows."),
      owners: z
        .array(owner)
        .max(64)
        .optional()
        .describe("Who may log in, if the class has a login. Default: nobody."),
      suspend: z
        .boolean()
        .default(false)
        .describe("If true, the workloads are stopped. Data and addresses are kept."),
      paused,
    }),
    {
      rule: "has(self.clusterRef) == has(oldSelf.clusterRef) && (!has(self.clusterRef) || self.clusterRef.name == oldSelf.clusterRef.name)",
      message:
        "clusterRef cannot be changed, because volumes do not move; create another workspace",
    },
  ),
  status: z.object({
    namespace: z.string().describe("Where it runs, once it has the namespace."),
    gatewayCluster: z
      .string()
      .describe("The cluster that has its routes, unless that is davit's own."),
    countedIn: z.string().describe("The class under whose maxPerNamespace it has a place."),
    updatePending: z.boolean().describe("Its class has an edit that waits for its next start."),
    login: z.enum(["OIDC", "Link"]).describe("How its owners log in, if it has a login."),
    idleTimeout: z.string().describe("Its class's idleTimeout, while that is in force."),
    access: z.array(accessEntry).describe("One entry for each endpoint, in the class's order."),
    workloads: workloadStatuses,
  }),
  columns: [
    { name: "Class", type: "string", jsonPath: ".spec.workspaceClassRef" },
    { name: "Cluster", type: "string", jsonPath: ".spec.clusterRef.name", priority: 1 },
    { name: "URL", type: "string", jsonPath: ".status.access[0].url" },
  ],
  check: (_spec, name) =>
    name.length <= MAX_NAME && DNS_LABEL.test(name)
      ? []
      : [
          {
            path: ["metadata", "name"],
            message: `must have at most ${MAX_NAME} characters and no dots, because it names a namespace and a host; create it under another name`,
          },
        ],
});

export type WorkspaceClass = ObjectOf<typeof WorkspaceClasses>;
export type Workspace = ObjectOf<typeof WorkspaceDeployments>;
export type AccessEndpoint = z.output<typeof accessEndpoint>;
export type AccessEntry = z.output<typeof accessEntry>;

export function serviceOf({ name, serviceName }: AccessEndpoint): string {
  return serviceName ?? name;
}
