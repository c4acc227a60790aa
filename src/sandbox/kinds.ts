import { z } from "zod";
import type { PodSpec } from "../kube/builtin.ts";
import type { Problem } from "../lib/validation.ts";
import { duration, paused, stringMap, withRules } from "../runtime/kinds/fields.ts";
import { defineClusterKind, defineKind, type ObjectOf } from "../runtime/kinds/kind.ts";
import { dnsName } from "../runtime/kinds/names.ts";
import { egressRule } from "./network-schema.ts";
import { isReserved } from "./store/marks.ts";

const MAX_PODS = 10_000;
const count = z.int().min(0).max(MAX_PODS);
const image = z.string().min(1).max(512);
const patterns = z.array(z.string().min(1).max(512)).max(64).default([]);

const containers = z
  .array(
    z.looseObject({
      name: z.string().max(63).describe("Its name."),
      image: image.describe("Its image."),
    }),
  )
  .min(1)
  .max(32);

const podSpec = withRules(
  z.looseObject({
    containers: containers.describe("The first one is the sandbox; any others run beside it."),
    hostNetwork: z.boolean().optional().describe("Refused: a sandbox's ports would be the node's."),
  }),
  {
    rule: "!has(self.hostNetwork) || !self.hostNetwork",
    message: "hostNetwork is not allowed in a sandbox",
    holds: (spec) => !spec.hostNetwork,
  },
) as unknown as z.ZodType<PodSpec>;

const podTemplate = z.strictObject({
  metadata: z
    .strictObject({
      labels: stringMap.optional().describe("Labels for every Pod."),
      annotations: stringMap.optional().describe("Annotations for every Pod."),
    })
    .optional()
    .describe("Added to each Pod's metadata."),
  spec: podSpec.describe("A Pod spec, with all its usual fields."),
});

const agent = z
  .enum(["Inject", "Image", "None"])
  .optional()
  .describe(
    "Inject (the default) adds `davit agent` to the first container. Image means that the image starts it, or E2B's envd. None is for plain HTTP servers.",
  );

const idleImage = image
  .optional()
  .describe(
    "An image for idle Pods to run instead. Each claim then swaps the template's image in, which takes about two seconds.",
  );

export type AgentMode = NonNullable<z.output<typeof agent>>;

/** What a pool's Pods are made from: its own fields over its SandboxTemplate's. */
export interface PoolTemplate {
  readonly template: z.output<typeof podTemplate>;
  readonly agent?: AgentMode | undefined;
  readonly idleImage?: string | undefined;
}

export const SandboxTemplates = defineClusterKind({
  kind: "SandboxTemplate",
  plural: "sandboxtemplates",
  shortNames: ["sbt"],
  description: "A Pod template that SandboxPools in any namespace can name.",
  spec: z.strictObject({
    description: z.string().max(1024).optional().describe("For people who choose a template."),
    template: podTemplate.describe("The Pods to make."),
    agent,
    idleImage,
  }),
  columns: [
    { name: "Image", type: "string", jsonPath: ".spec.template.spec.containers[0].image" },
    { name: "Description", type: "string", jsonPath: ".spec.description", priority: 1 },
  ],
  check: (spec) => templateProblems(spec),
});

const poolSpec = z.strictObject({
  warm: count.default(1).describe("Idle Pods to keep ready. `kubectl scale` sets it."),
  maxReplicas: count.default(100).describe("The most Pods, idle or claimed."),
  autoscaling: z
    .strictObject({
      maxWarm: count.describe("The most idle Pods to keep. `warm` is the least."),
      window: duration
        .default("2m")
        .describe("As many Pods are kept warm as were claimed within this time."),
    })
    .optional()
    .describe("Follow demand. The spec is never written: see status.warmTarget."),
  idleTimeout: duration
    .optional()
    .describe("Release a sandbox that gets no request for this long. Left out, never."),
  startupTimeout: duration
    .default("2m")
    .describe("How long a claim may wait for a Pod and for its start."),
  recycle: z
    .enum(["Replace", "InPlace"])
    .default("Replace")
    .describe(
      "Replace deletes a released Pod. InPlace returns it to idle with its files and volumes, which suits only users who trust each other.",
    ),
  agent,
  template: podTemplate.optional().describe("The Pods to make. Or use templateName."),
  templateName: dnsName.optional().describe("A SandboxTemplate to make the Pods from."),
  idleImage,
  allowedImages: patterns.describe(
    "Images that a tenant's claim may ask for. `*` matches any text.",
  ),
  allowedLabels: patterns.describe(
    "Label keys that a tenant's claim may set. `*` matches any text.",
  ),
  allowedAnnotations: patterns.describe(
    "Annotation keys that a tenant's claim may set. `*` matches any text.",
  ),
  maxPerKey: count
    .optional()
    .describe("The most sandboxes that one tenant key may hold in this pool."),
  network: z
    .strictObject({
      internet: z.boolean().default(true).describe("Whether a claim may reach public addresses."),
      allowEgress: z
        .array(egressRule)
        .max(64)
        .default([])
        .describe("What else every sandbox may reach, besides DNS."),
    })
    .default({ internet: true, allowEgress: [] })
    .describe("What sandboxes may connect to. It takes a CNI that enforces NetworkPolicies."),
  suspend: z
    .boolean()
    .default(false)
    .describe("If true, idle Pods go and claims are refused. Claimed sandboxes run on."),
  paused,
});

export const SandboxPools = defineKind({
  kind: "SandboxPool",
  plural: "sandboxpools",
  shortNames: ["sbp"],
  description: "Keeps Pods warm, so that a claim gets one at once.",
  maxNameLength: 54,
  spec: withRules(poolSpec, {
    rule: "has(self.template) != has(self.templateName)",
    message: "set either template or templateName",
    holds: (spec) => !spec.template !== !spec.templateName,
  }),
  status: z.object({
    replicas: z.int().describe("All Pods."),
    idleReplicas: z.int().describe("Idle Pods that a claim can have now."),
    unavailableIdleReplicas: z.int().describe("Idle Pods that are not ready yet, or no longer."),
    startingReplicas: z.int().describe("Claimed Pods that are swapping their image."),
    runningReplicas: z.int().describe("Sandboxes in use."),
    stoppingReplicas: z.int().describe("Pods that are being recycled or deleted."),
    failedReplicas: z.int().describe("Pods that failed and are about to be replaced."),
    pendingRequests: z.int().describe("Claims that wait for a Pod."),
    warmTarget: z.int().describe("The idle Pods wanted now, with autoscaling."),
  }),
  scale: { specReplicasPath: ".spec.warm", statusReplicasPath: ".status.idleReplicas" },
  columns: [
    { name: "Warm", type: "integer", jsonPath: ".status.warmTarget" },
    { name: "Idle", type: "integer", jsonPath: ".status.idleReplicas" },
    { name: "Running", type: "integer", jsonPath: ".status.runningReplicas" },
    { name: "Max", type: "integer", jsonPath: ".spec.maxReplicas" },
  ],
  check: ({ template, agent }) => (template ? templateProblems({ template, agent }) : []),
});

export type SandboxPool = ObjectOf<typeof SandboxPools>;
export type SandboxTemplate = ObjectOf<typeof SandboxTemplates>;

export function templateProblems({ template, agent = "Inject" }: PoolTemplate): Problem[] {
  const problems: Problem[] = [];
  for (const field of ["labels", "annotations"] as const) {
    for (const key of Object.keys(template.metadata?.[field] ?? {}).filter(isReserved)) {
      problems.push({
        path: ["spec", "template", "metadata", field, key],
        message: "is set by davit",
      });
    }
  }
  const [main] = template.spec.containers;
  if (agent === "Inject" && main?.args?.length && !main.command?.length) {
    problems.push({
      path: ["spec", "template", "spec", "containers", 0, "args"],
      message: "needs a command, because the injected agent replaces the image's entry point",
    });
  }
  return problems;
}
