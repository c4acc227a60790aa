import { z } from "zod";
import type { PodSpec } from "../kube/builtin.ts";
import type { Problem } from "../lib/validation.ts";
import { duration, paused, quantity, stringMap, withRules } from "../runtime/kinds/fields.ts";
import { defineClusterKind, defineKind, type ObjectOf } from "../runtime/kinds/kind.ts";
import { dnsName } from "../runtime/kinds/names.ts";
import { egressRule } from "./network/schema.ts";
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
  maxPerNamespace: count
    .optional()
    .describe(
      "Refuse claims while the namespace has this many sandboxes in Pods, of all its pools.",
    ),
  maxLifetime: duration
    .optional()
    .describe("End a sandbox that has run this long, whatever its timeout. Pauses do not count."),
  maxSize: z
    .strictObject({
      cpu: quantity.optional().describe("The most CPUs."),
      memory: quantity.optional().describe("The most memory."),
    })
    .optional()
    .describe(
      "How far a claim or a built template may raise the first container's limits. It takes Kubernetes 1.33.",
    ),
  preload: z
    .string()
    .max(257)
    .regex(/^[-a-z0-9_]+(:[-\w.]+)?$/, "must be a template's name, perhaps with :tag")
    .optional()
    .describe("A built template, as name or name:tag, to keep restored and started in idle Pods."),
  volumes: z
    .strictObject({
      size: quantity.default("1Gi").describe("Of each volume."),
      storageClassName: dnsName.optional().describe("Left out, the cluster's default."),
      accessMode: z
        .enum(["ReadWriteOnce", "ReadWriteMany"])
        .default("ReadWriteOnce")
        .describe("With ReadWriteOnce, all of a volume's sandboxes must fit on one node."),
      maxCount: count.default(100).describe("The most volumes in the namespace."),
    })
    .optional()
    .describe("Lets tenants make volumes, and mount them in this pool's sandboxes."),
  logCommands: z
    .boolean()
    .optional()
    .describe(
      "Put commands' arguments, and the names of their variables, into a sandbox's own log.",
    ),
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
  snapshots: withRules(
    z.strictObject({
      contents: z
        .enum(["Files"])
        .optional()
        .describe(
          "Files is your word that files are enough: a stored sandbox, a snapshot or a fork starts its processes afresh. Left out, a snapshot or fork that asks for memory is refused.",
        ),
      keepPodFor: duration
        .optional()
        .describe(
          "How long a paused sandbox stays frozen in its Pod, before its files go to the object store. Left out, it keeps its Pod.",
        ),
      retention: duration
        .optional()
        .describe("How long after its pause a sandbox is deleted. Left out, never."),
    }),
    {
      rule: "!has(self.keepPodFor) || has(self.contents)",
      message: "keepPodFor needs contents: Files, because a stored sandbox loses its processes",
      holds: ({ keepPodFor, contents }) => !keepPodFor || !!contents,
    },
  )
    .optional()
    .describe("What becomes of paused sandboxes, and what a snapshot holds."),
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
  spec: withRules(
    poolSpec,
    {
      rule: "has(self.template) != has(self.templateName)",
      message: "set either template or templateName",
      holds: (spec) => !spec.template !== !spec.templateName,
    },
    {
      rule: "self.recycle != 'InPlace' || !has(self.snapshots) || !has(self.snapshots.contents)",
      message:
        "snapshots.contents needs recycle: Replace, or a snapshot would hold an earlier user's files",
      holds: (spec) => spec.recycle !== "InPlace" || !spec.snapshots?.contents,
    },
    {
      rule: "self.recycle != 'InPlace' || !(has(self.preload) || has(self.maxSize) || has(self.volumes))",
      message: "preload, maxSize and volumes need recycle: Replace",
      holds: (spec) =>
        spec.recycle !== "InPlace" || !(spec.preload || spec.maxSize || spec.volumes),
    },
    {
      rule: "!has(self.preload) || !(has(self.idleImage) || has(self.volumes))",
      message: "preload goes with neither idleImage nor volumes, since those start a new container",
      holds: (spec) => !spec.preload || !(spec.idleImage || spec.volumes),
    },
  ),
  status: z.object({
    replicas: z.int().describe("All Pods."),
    idleReplicas: z.int().describe("Idle Pods that a claim can have now."),
    unavailableIdleReplicas: z.int().describe("Idle Pods that are not ready yet, or no longer."),
    startingReplicas: z.int().describe("Claimed Pods that are swapping their image."),
    runningReplicas: z.int().describe("Sandboxes in use."),
    pausedReplicas: z.int().describe("Paused sandboxes that are frozen in their Pods."),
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

export const SandboxSnapshots = defineKind({
  kind: "SandboxSnapshot",
  plural: "sandboxsnapshots",
  shortNames: ["sbs"],
  description:
    "A sandbox's files in the object store. davit writes and signs these; deleting one deletes its bytes.",
  spec: z.strictObject({
    purpose: z
      .enum(["Pause", "Snapshot", "Fork", "Build"])
      .describe(
        "Pause stands for a paused sandbox that has no Pod. Fork lasts only while its forks start. Build is a template, or some of its steps.",
      ),
    format: z.int().describe("The version of the stored bytes."),
    name: z.string().max(128).optional().describe("The name that its user gave it."),
    cacheKey: z
      .string()
      .max(64)
      .optional()
      .describe("Of a Build: the hash of the steps that made it."),
    sandbox: z.string().max(63).describe("The id of the sandbox that it was taken from."),
    pool: z.string().max(63).describe("The pool whose Pods it is restored into."),
    image: image.describe("The image that it lies over."),
    imageId: image.describe("That image's digest."),
    architecture: z.string().max(32).describe("Of the davit that stored it."),
    takenAt: z.string().max(32).describe("When it was begun."),
    expiresAt: z
      .string()
      .max(32)
      .optional()
      .describe("When it is deleted, unless a SandboxBuild names it."),
    object: z.string().max(256).describe("Its key in the object store."),
    size: z
      .int()
      .optional()
      .describe("Its bytes. Set, with sha256, once all are stored and verified."),
    sha256: z.string().max(64).optional().describe("Of those bytes."),
    record: z
      .string()
      .max(262_144)
      .optional()
      .describe("Of a Pause: the sandbox's own record, as JSON."),
    resumedIn: z
      .string()
      .max(63)
      .optional()
      .describe("Of a Pause: the UID of the Pod that won its resume."),
    mac: z.string().max(80).describe("davit's signature over the rest."),
  }),
  status: z.object({
    uploadedBytes: z.int().describe("So far."),
    uploadedAt: z.string().describe("When the upload last showed that it is alive."),
  }),
  columns: [
    { name: "Purpose", type: "string", jsonPath: ".spec.purpose" },
    { name: "Pool", type: "string", jsonPath: ".spec.pool" },
    { name: "Bytes", type: "integer", jsonPath: ".spec.size" },
    { name: "Sandbox", type: "string", jsonPath: ".spec.sandbox", priority: 1 },
  ],
});

export type SandboxSnapshot = ObjectOf<typeof SandboxSnapshots>;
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
