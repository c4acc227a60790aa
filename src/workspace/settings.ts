// The `workspace` section of the config file.

import { z } from "zod";
import { durationAtLeast, section } from "../runtime/config/schema.ts";
import { dnsLabel, dnsName } from "../runtime/kinds/names.ts";
import { loginSettings } from "./login/settings.ts";

const waypoint = z.strictObject({
  enabled: z.boolean().default(true).describe("Send traffic through a waypoint, in ambient mode."),
  name: dnsLabel
    .optional()
    .describe("Default: <cluster>-waypoint, and none on davit's own cluster."),
  namespace: dnsLabel.default("istio-system").describe("Where the waypoint's Gateway is."),
});

export const workspaceSettings = z.strictObject({
  provider: z
    .enum(["gateway", "nodePort"])
    .default("gateway")
    .describe("What gives workspaces their addresses. There is no fallback from one to the other."),
  gateway: section(
    z.strictObject({
      name: dnsName.default("workspaces").describe("Its name."),
      namespace: dnsLabel.default("davit-system").describe("Its namespace."),
    }),
  ).describe("The Gateway that routes attach to."),
  nodeAddress: z
    .union([dnsName, z.ipv6()])
    .optional()
    .describe("The host in nodePort URLs on davit's own cluster. Default: a node's address."),
  mesh: section(
    z.strictObject({
      mode: z
        .enum(["none", "sidecar", "ambient"])
        .default("none")
        .describe("How workspaces' namespaces join an Istio mesh."),
      waypoint: section(waypoint).describe("The waypoint of ambient mode."),
    }),
  ).describe("The service mesh, if there is one."),
  login: section(loginSettings).describe("For classes with login: true."),
  sweepInterval: durationAtLeast("1s")
    .default("10m")
    .describe("The time between sweeps for what deleted workspaces left behind."),
  sweepClusters: z
    .array(z.string().regex(/^[-a-z0-9]+\/[-.a-z0-9]+$/, "must be a Secret's namespace/name"))
    .max(256)
    .default([])
    .describe(
      "Kubeconfig Secrets, as namespace/name, of clusters to sweep besides those that a workspace has used.",
    ),
  installation: dnsLabel
    .optional()
    .describe(
      "Marks this installation's namespaces. Default: the UID of the kube-system namespace.",
    ),
});

export type WorkspaceSettings = z.output<typeof workspaceSettings>;
export type MeshSettings = WorkspaceSettings["mesh"];
