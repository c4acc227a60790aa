// The shape of a workload registry, and of what is reported about it.

import { z } from "zod";
import type { Container, PodSpec } from "../../kube/builtin.ts";
import { mapOf } from "../../lib/validation.ts";
import { boundedMap, opaque, stringMap } from "../../runtime/kinds/fields.ts";
import { dnsLabel, dnsName } from "../../runtime/kinds/names.ts";

export const MAX_WORKLOADS = 1000;

const key = z.string().min(1).max(253);
const port = z.int().min(1).max(65_535);
const argument = z.string().max(65_536);
const command = z.array(argument.min(1)).max(256);
const seconds = z.int().min(1).max(86_400);
const image = z.string().max(512).regex(/^\S+$/, "must be an image's name, with no spaces");

const encode = z
  .literal("url")
  .optional()
  .describe("url percent-encodes the value, so that it is safe inside a URL.");
const kind = <Kind extends string>(name: Kind) =>
  z.literal(name).describe("Where the value comes from.");

const scalars = [
  z.strictObject({
    kind: kind("literal"),
    value: z.string().max(1_000_000).describe("The text itself. Nothing in it is expanded."),
    encode,
  }),
  z.strictObject({
    kind: kind("secret"),
    reference: z
      .strictObject({
        source: z
          .literal("secret-store")
          .describe("secret-store, or control-plane for a credential."),
        projectId: key.optional().describe("Accepted and ignored: the namespace is the project."),
        environment: z
          .enum(["local", "preview", "production"])
          .optional()
          .describe("Accepted and ignored: the namespace is the environment."),
        ref: key.describe("The Secret's name."),
        key: key.describe("The key in that Secret."),
      })
      .describe("The Secret to read."),
    encode,
  }),
  z.strictObject({
    kind: kind("credential"),
    reference: z.strictObject({
      source: z.literal("control-plane"),
      name: key.describe("The credential. APP_KEYS is read from the Secret app-keys."),
    }),
    key: key.describe("The key in the credential's Secret."),
    encode,
  }),
  z.strictObject({
    kind: kind("output"),
    resourceId: key.describe("A workload's id, service:<id> or valkey:<name>."),
    output: key.describe(
      "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret.",
    ),
    encode,
  }),
] as const;

const scalar = z.discriminatedUnion("kind", scalars);

const value = z.discriminatedUnion("kind", [
  ...scalars,
  z.strictObject({
    kind: kind("template"),
    segments: z.array(scalar).min(1).max(256).describe("Joined in order, with nothing between."),
  }),
]);

const timings = {
  intervalSeconds: seconds.optional().describe("The time between checks. Default 10."),
  timeoutSeconds: seconds.optional().describe("How long a check may take. Default 1."),
  failureThreshold: z
    .int()
    .min(1)
    .max(10_000)
    .optional()
    .describe(
      "Failures in a row that make a Pod unready. Default 3. Three times as many restart it.",
    ),
  restart: z
    .boolean()
    .optional()
    .describe("If false, failing the check never restarts a Pod. Default true."),
};
const checkedPort = port.describe("The port to check. It need not be among the ports.");

const health = z.discriminatedUnion("kind", [
  z.strictObject({
    kind: z.literal("http").describe("How to check."),
    port: checkedPort,
    path: z.string().max(2048).regex(/^\//, "must start with /").describe("The path to GET."),
    ...timings,
  }),
  z.strictObject({ kind: z.literal("tcp"), port: checkedPort, ...timings }),
  z.strictObject({
    kind: z.literal("command"),
    command: z
      .array(argument)
      .max(256)
      .min(1)
      .describe("Run in the container; exit code 0 is healthy."),
    ...timings,
  }),
]);

const amount = z.int().min(1).max(100_000_000).optional();

export const resources = z.strictObject({
  cpuMillis: amount.describe("CPU to reserve, in thousandths of a core."),
  memoryMiB: amount.describe("Memory to reserve."),
  cpuLimitMillis: amount.describe("CPU beyond which it is throttled. Default: none."),
  memoryLimitMiB: amount.describe("Memory beyond which it is killed. Default: none."),
});

export const environment = boundedMap(z.string(), value, 512);

const volume = z.strictObject({
  id: key.describe("The same as its key."),
  mountPath: z.string().max(1024).describe("Where it is mounted."),
  sizeGiB: z.int().min(1).max(1_000_000).describe("Its size. A volume can grow but not shrink."),
  seed: z
    .literal("image")
    .optional()
    .describe("image fills a new, empty volume with what the image has at mountPath."),
  retention: z
    .enum(["retain", "delete-on-destroy"])
    .describe("Whether the volume is kept or deleted when its owner is deleted."),
});

const namedPort = z.strictObject({
  port: port.describe("The port of the container and of its Service."),
  protocol: z.enum(["tcp", "udp"]).optional().describe("Default tcp."),
  publishedPort: port
    .optional()
    .describe("The exact outside port, for a public workload with one replica."),
  localPort: port
    .optional()
    .describe("The port that `davit stack forward` opens for it. Default: the same number."),
});

const accountId = z.int().min(0).max(2_147_483_647);
const dependencies = boundedMap(key, z.literal(true), MAX_WORKLOADS);

const basicWorkload = z.strictObject({
  id: key.describe("The same as its key. It names the Deployment and the Service."),
  artifact: z
    .strictObject({
      kind: z.literal("image").describe("Always image."),
      image: image.describe("A prebuilt image, by tag or digest."),
    })
    .describe("What to run."),
  command: command.optional().describe("Replaces the image's entry point."),
  args: z.array(argument).max(256).optional().describe("Replaces the image's arguments."),
  workingDirectory: z
    .string()
    .max(1024)
    .regex(/^\//, "must start with /")
    .optional()
    .describe("Where its process starts. Default: the image's."),
  user: z
    .strictObject({
      uid: accountId.describe("The user's number."),
      gid: accountId.optional().describe("The group's number."),
    })
    .optional()
    .describe("Whom it runs as. This user can write to its volumes. Default: the image's."),
  ports: boundedMap(key, namedPort, 64).optional().describe("The ports that it serves, by name."),
  environment: environment.optional().describe("Environment variables, by name."),
  files: boundedMap(z.string(), value, 256).optional().describe("Read-only files, by path."),
  fileModes: boundedMap(
    z.string(),
    z.string().regex(/^0?[0-7]{3}$/, 'must be an octal mode such as "0755"'),
    256,
  )
    .optional()
    .describe(
      "Modes of its files, by path. Default 0644, or 0755 for the one that is its command.",
    ),
  health: health.optional().describe("Decides when it is ready. Without it, running is ready."),
  resources: resources.optional().describe("CPU and memory for each replica."),
  persistence: boundedMap(key, volume, 16).optional().describe("Volumes, by id."),
  exposure: z
    .enum(["internal", "public"])
    .optional()
    .describe("public makes it reachable from outside the cluster. Default internal."),
  replicas: z
    .int()
    .min(0)
    .max(1000)
    .optional()
    .describe("Default 1. 0 stops it and keeps its data."),
  dependsOn: dependencies.optional().describe("The workloads that must be ready before it starts."),
});

const mount = z.strictObject({
  volume: key.optional().describe("One of the stack's volumes. Default: a scratch folder."),
  medium: z.literal("memory").optional().describe("memory keeps a scratch folder in memory."),
  readOnly: z.boolean().optional().describe("Default false."),
  seed: z
    .enum(["image", "empty"])
    .optional()
    .describe(
      "While the volume is empty, image fills it from the image, and empty lets any user write.",
    ),
});

/** With the fields that only a Stack has. */
export const workload = basicWorkload.extend({
  job: z
    .strictObject({
      retries: z.int().min(0).max(100).optional().describe("Runs after a failure. Default 0."),
    })
    .optional()
    .describe("Makes it run once for each version of it. It is ready when it has succeeded."),
  expand: z
    .array(key)
    .max(512)
    .optional()
    .describe(
      "Variables whose values stand in for items of command and args that are just $(NAME).",
    ),
  startsAfter: dependencies
    .optional()
    .describe("The workloads that must have started, ready or not, before it starts."),
  hostnames: z
    .array(dnsLabel.regex(/^\D/, "must start with a letter, because it names a Service"))
    .max(16)
    .optional()
    .describe("Names that lead straight to its Pods, on any port, ready or not."),
  mounts: boundedMap(z.string(), mount, 128)
    .optional()
    .describe("The stack's volumes, and scratch folders that last as long as a Pod, by path."),
  securityContext: opaque<NonNullable<Container["securityContext"]>>()
    .optional()
    .describe("Its container's security context, over podDefaults.containerSecurityContext."),
  terminationGracePeriodSeconds: z
    .int()
    .min(0)
    .max(86_400)
    .optional()
    .describe("How long its Pods may take to stop. Default: as in podDefaults."),
});

export const registry = boundedMap(key, basicWorkload, MAX_WORKLOADS);
export const stackRegistry = boundedMap(key, workload, MAX_WORKLOADS);

export const stackVolume = volume.pick({ sizeGiB: true, retention: true });
export const stackVolumes = boundedMap(key, stackVolume, 256);

const podDefaults = z.strictObject({
  securityContext: opaque<NonNullable<PodSpec["securityContext"]>>()
    .optional()
    .describe("The Pods' security context. With runAsNonRoot, they meet the restricted level."),
  containerSecurityContext: opaque<NonNullable<Container["securityContext"]>>()
    .optional()
    .describe("The containers' security context."),
  imagePullSecrets: z
    .array(z.strictObject({ name: dnsName.describe("A Secret of registry credentials.") }))
    .max(16)
    .optional()
    .describe("For private registries."),
  labels: stringMap.optional().describe("Labels for the Pods. davit's own outrank them."),
  annotations: stringMap.optional().describe("Annotations for the Pods."),
  affinity: opaque<NonNullable<PodSpec["affinity"]>>().optional().describe("As in a Pod."),
  topologySpreadConstraints: z
    .array(opaque<NonNullable<PodSpec["topologySpreadConstraints"]>[number]>())
    .max(16)
    .optional()
    .describe("As in a Pod."),
  priorityClassName: dnsName.optional().describe("As in a Pod."),
  nodeSelector: stringMap.optional().describe("Labels that a node must have."),
  tolerations: z
    .array(opaque<NonNullable<PodSpec["tolerations"]>[number]>())
    .max(64)
    .optional()
    .describe("Taints that the Pods tolerate."),
  terminationGracePeriodSeconds: z
    .int()
    .min(0)
    .max(86_400)
    .optional()
    .describe("How long a Pod may take to stop. Default 30."),
  seedShellImage: image
    .optional()
    .describe("An image with a static /bin/busybox, lent to seed from images that have no shell."),
});

/** The fields that fit a registry to a cluster. */
export const clusterFit = {
  podDefaults: podDefaults.optional().describe("Settings for every Pod."),
  storageClassName: dnsName.optional().describe("For new volumes. Default: the cluster's."),
};

export const networking = z.strictObject({
  domain: dnsName
    .max(189)
    .optional()
    .describe("Gives each public workload the host <id>.<domain>."),
  gateway: z
    .strictObject({
      name: dnsName.describe("The Gateway's name."),
      namespace: dnsLabel.optional().describe("Default: the stack's."),
      sectionName: dnsName.optional().describe("One listener. Default: all that match."),
    })
    .optional()
    .describe("Serve the hosts with HTTPRoutes on this Gateway, rather than with Ingresses."),
  ingressClassName: dnsName.optional().describe("Default: the cluster's default class."),
  tlsSecretName: dnsName.optional().describe("The Ingresses' certificate."),
  scheme: z
    .enum(["http", "https"])
    .optional()
    .describe("Of the endpoint output. Default: https with tlsSecretName, otherwise http."),
  publishWith: z
    .enum(["loadBalancer", "hostPort"])
    .optional()
    .describe("What opens a publishedPort: a load balancer (the default), or the Pod's node."),
});

const workloadStatus = z.object({
  id: z.string().describe("The workload."),
  state: z
    .enum(["Waiting", "Starting", "Ready", "Failed", "Stopping", "Stopped"])
    .describe("How it is doing."),
  reason: z.string().optional().describe("Why, in one word."),
  message: z.string().optional().describe("Why, and what to do about it."),
  replicas: z.string().describe("Ready Pods of the current version, out of those wanted."),
  outputs: mapOf(z.string(), z.string()).optional().describe("Its addresses."),
});

export const workloadStatuses = z.array(workloadStatus).describe("Each workload, in start order.");

export type Scalar = z.output<typeof scalar>;
export type Value = z.output<typeof value>;
export type Workload = z.output<typeof workload>;
export type Registry = Readonly<Record<string, Workload>>;
export type VolumeSpec = z.output<typeof volume>;
export type StackVolume = z.output<typeof stackVolume>;
export type PortSpec = z.output<typeof namedPort>;
export type PodDefaults = z.output<typeof podDefaults>;
export type Networking = z.output<typeof networking>;
export type WorkloadStatus = z.output<typeof workloadStatus>;

/** All that decides what is rendered. */
export interface WorkloadSet {
  readonly workloads: Registry;
  readonly volumes?: Readonly<Record<string, StackVolume>> | undefined;
  readonly podDefaults?: PodDefaults | undefined;
  readonly storageClassName?: string | undefined;
  readonly networking?: Networking | undefined;
}
