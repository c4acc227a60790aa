// The fields that the Valkey kinds have in common.
import { z } from "zod";
import type { Container, PodSpec } from "../kube/builtin.ts";
import {
  boundedMap,
  type CelRule,
  opaque,
  paused,
  quantity,
  stringMap,
  withRules,
} from "../runtime/kinds/fields.ts";
import { dnsName } from "../runtime/kinds/names.ts";
import { type BackupStatus, backupFields } from "./backup/fields.ts";

export const MAX_NAME_LENGTH = 40;

const image = z.string().min(1).max(512);
const amounts = boundedMap(z.string().max(317), quantity, 16);
const resources = z.strictObject({
  requests: amounts.optional().describe("What the container is sure to get."),
  limits: amounts.optional().describe("The most that it may use."),
});

export const passwordSecrets = z.array(dnsName).min(1).max(2);

export const connectionSecret = z
  .strictObject({
    labels: stringMap.optional().describe("Labels to add."),
    annotations: stringMap.optional().describe("Annotations to add, such as a mirror's."),
  })
  .optional()
  .describe("Additions to the Secret <name>-connection.");

const tls = withRules(
  z.strictObject({
    secretName: dnsName.optional().describe("A Secret with tls.crt, tls.key and ca.crt."),
    issuerRef: z
      .strictObject({
        name: dnsName.describe("The issuer's name."),
        kind: z.string().max(63).default("Issuer").describe("Issuer or ClusterIssuer."),
        group: dnsName.default("cert-manager.io").describe("The issuer's API group."),
      })
      .optional()
      .describe("A cert-manager issuer. davit writes the Certificate."),
  }),
  {
    rule: "!(has(self.secretName) && has(self.issuerRef))",
    message: "give secretName or issuerRef, not both",
    holds: ({ secretName, issuerRef }) => !(secretName && issuerRef),
  },
);

const access = z.strictObject({
  type: z
    .enum(["ClusterIP", "NodePort", "LoadBalancer"])
    .default("ClusterIP")
    .describe("Other than ClusterIP, each Pod gets a Service and announces its address."),
  podServices: z
    .boolean()
    .optional()
    .describe(
      "With ClusterIP, whether each data server announces the IP of a Service of its own, which a certificate can name. Left out, status.podServices decides.",
    ),
  annotations: stringMap.optional().describe("Annotations for the Services."),
  host: z
    .string()
    .max(45)
    .regex(/^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)$/, "must be an IP address")
    .optional()
    .describe("With NodePort, the IP to announce in place of that of each Pod's node."),
  ipFamily: z
    .enum(["IPv4", "IPv6"])
    .optional()
    .describe("The family of the Services, and of the Pod addresses that are used."),
});

export const podFields = {
  image: image.describe("A Valkey image, or Redis 7.2. It needs sh."),
  imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional().describe("As in a Pod."),
  imagePullSecrets: z
    .array(z.strictObject({ name: dnsName.describe("The Secret's name.") }))
    .max(16)
    .optional()
    .describe("As in a Pod."),
  resources: resources.optional().describe("For each server. maxmemory is 70% of a memory limit."),
  antiAffinity: z
    .enum(["Preferred", "RequiredInShard", "Required", "None"])
    .default("Preferred")
    .describe("Keeps Pods on different nodes: where possible, within each shard, or all of them."),
  affinity: opaque<NonNullable<PodSpec["affinity"]>>()
    .optional()
    .describe("As in a Pod. A podAntiAffinity here replaces the preset."),
  nodeSelector: stringMap.optional().describe("As in a Pod."),
  tolerations: z.array(opaque<object>()).max(32).optional().describe("As in a Pod."),
  topologySpreadConstraints: z
    .array(opaque<NonNullable<PodSpec["topologySpreadConstraints"]>[number]>())
    .max(8)
    .optional()
    .describe("As in a Pod."),
  priorityClassName: dnsName.optional().describe("As in a Pod."),
  serviceAccountName: dnsName.optional().describe("As in a Pod. Its token is not mounted."),
  securityContext: opaque<NonNullable<PodSpec["securityContext"]>>()
    .optional()
    .describe(
      "The Pods' security context. User and group 999 stay, unless it is empty or sets runAsUser or runAsNonRoot.",
    ),
  podLabels: stringMap.optional().describe("Labels for the Pods."),
  podAnnotations: stringMap.optional().describe("Annotations for the Pods."),
  exporter: z
    .strictObject({
      image: image.describe("An image of redis_exporter."),
      resources: resources.optional().describe("For the exporter's container."),
      securityContext: opaque<NonNullable<Container["securityContext"]>>()
        .optional()
        .describe("For the exporter's container."),
    })
    .optional()
    .describe("Serves metrics on port 9121 of each Pod."),
  auth: withRules(
    z.strictObject({
      enabled: z.boolean().default(true).describe("If false, the default user has no password."),
      passwordSecrets: passwordSecrets
        .optional()
        .describe("Secrets with a key password, in place of a generated one. List two to rotate."),
    }),
    {
      rule: "self.enabled || !has(self.passwordSecrets)",
      message: "passwordSecrets needs enabled: true",
      holds: (auth) => auth.enabled || !auth.passwordSecrets,
    },
  )
    .optional()
    .describe("The default user's password."),
  tls: tls.optional().describe("TLS on every link. If empty, davit makes and renews a CA."),
  access: access.optional().describe("How the servers are reached."),
  connectionSecret,
  suspend: z.boolean().default(false).describe("If true, the Pods stop and their volumes stay."),
  paused,
};

export const dataFields = {
  config: boundedMap(
    z.string().regex(/^[a-z0-9][a-z0-9._-]{0,79}$/, "must be a config name in lower case"),
    // kubectl reads a bare yes or no as a boolean.
    z.union([z.int(), z.boolean(), z.string().max(4096)]),
    128,
  )
    .optional()
    .describe("Server settings. They apply live where possible, and otherwise by a restart."),
  modules: z
    .array(
      z.strictObject({
        path: z.string().min(1).max(512).describe("The module's file in the image."),
        args: z.array(z.string().max(1024)).max(32).optional().describe("Its arguments."),
      }),
    )
    .max(16)
    .optional()
    .describe("Modules to load."),
  storage: z
    .strictObject({
      capacity: quantity.describe("The size of each Pod's volume. It can grow."),
      storageClassName: dnsName.optional().describe("The class of new volumes."),
      retain: z.boolean().default(true).describe("If false, the volumes go with this object."),
    })
    .optional()
    .describe("A volume for each Pod. Without it, data is in memory only."),
  ...backupFields,
};

export type PodFields = z.output<z.ZodObject<typeof podFields>>;
export type InstanceSpec = PodFields & z.output<z.ZodObject<typeof dataFields>>;

export const tlsIsFixed: CelRule<unknown> = {
  rule: "has(self.tls) == has(oldSelf.tls)",
  message: "tls cannot be added or removed: make a new instance",
};

export const dataRules: CelRule<InstanceSpec>[] = [
  tlsIsFixed,
  {
    rule: "has(self.storage) == has(oldSelf.storage)",
    message: "storage cannot be added or removed: make a new instance",
  },
  {
    rule: "!self.suspend || has(self.storage)",
    message: "suspend needs storage, or it would lose the data",
    holds: ({ suspend, storage }) => !suspend || storage !== undefined,
  },
];

const nodeStatus = z.object({
  pod: z.string().describe("The Pod's name."),
  shard: z.int().optional().describe("Its shard."),
  role: z
    .enum(["primary", "replica", "sentinel", "none", "unknown"])
    .describe("none if it has not joined, and unknown if it does not answer."),
  inSync: z.boolean().optional().describe("Whether a replica's link is up."),
  id: z.string().optional().describe("Its cluster node id, when it last answered."),
  version: z.string().optional().describe("The server's version."),
  ip: z.string().optional().describe("The Pod's IP."),
  announced: z.string().optional().describe("Its address outside the Pod network."),
  nodeName: z.string().optional().describe("The Kubernetes node that runs it."),
  problem: z.string().optional().describe("Why its role is unknown."),
});

export type NodeStatus = z.output<typeof nodeStatus>;

export const statusFields = {
  nodes: z.array(nodeStatus).describe("Each server."),
  version: z.string().describe("The newest server version that has run."),
  podServices: z
    .boolean()
    .describe("True if it was made with a certificate that davit asks for, and gives clients IPs."),
  image: z.string().describe("The image in use, which lags spec.image while that is checked."),
};

export type InstanceStatus = z.output<z.ZodObject<typeof statusFields>> & BackupStatus;

/** Annotations by which people ask an instance for something. */
export const REQUESTS = {
  restartedAt: "davit.dev/restartedAt",
  /** Names the Pod that is to become primary. davit removes it when done. */
  handover: "davit.dev/failover-to",
  /** "true" gives up data that cannot be reached. davit removes it once there is none. */
  acceptDataLoss: "davit.dev/accept-data-loss",
} as const;
