import { z } from "zod";
import { AVAILABLE } from "../../runtime/controller/conditions.ts";
import { duration, withRules } from "../../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { dnsLabel, dnsName } from "../../runtime/kinds/names.ts";
import { backupStatusFields } from "../backup/fields.ts";
import { dataFields, dataRules, MAX_NAME_LENGTH, podFields, statusFields } from "../fields.ts";
import { sentinelCount } from "../sentinel/kind.ts";

const { resources, antiAffinity, affinity, nodeSelector, tolerations } = podFields;

const externalSentinels = z.strictObject({
  addresses: z
    .array(
      z
        .string()
        .max(260)
        .regex(/^(\[[0-9a-fA-F:.]+\]|[a-zA-Z0-9][a-zA-Z0-9.-]*):[0-9]{1,5}$/, "must be host:port"),
    )
    .min(1)
    .max(9)
    .describe("Each Sentinel, as host:port."),
  username: z.string().max(128).optional().describe("The user that davit logs in as."),
  passwordSecret: dnsName.optional().describe("A Secret with a key password."),
});

export type ExternalSentinels = z.output<typeof externalSentinels>;

const spec = withRules(
  z.strictObject({
    replicas: z.int().min(0).max(5).default(1).describe("Besides the primary. 0 is standalone."),
    sentinel: z
      .strictObject({
        replicas: sentinelCount,
        resources,
        antiAffinity,
        affinity,
        nodeSelector,
        tolerations,
        podLabels: podFields.podLabels,
        podAnnotations: podFields.podAnnotations,
      })
      .optional()
      .describe("Sentinels of its own, as the ValkeySentinel <name>-sentinel."),
    sentinelRef: z
      .strictObject({ name: dnsLabel.describe("Its name.") })
      .optional()
      .describe("A shared ValkeySentinel in this namespace."),
    externalSentinels: externalSentinels.optional().describe("Sentinels that davit does not run."),
    monitor: z
      .strictObject({
        downAfter: duration
          .default("5s")
          .describe("How long a primary may be silent. With Sentinels, keep it at 5s or more."),
        failoverTimeout: duration.default("30s").describe("Sentinel's failover-timeout."),
        parallelSyncs: z.int().min(1).max(5).default(1).describe("Sentinel's parallel-syncs."),
        quorum: z.int().min(1).max(9).optional().describe("By default, most of the Sentinels."),
      })
      .prefault({})
      .describe("When a primary counts as failed."),
    ...podFields,
    ...dataFields,
  }),
  ...dataRules,
  {
    rule: "[has(self.sentinel), has(self.sentinelRef), has(self.externalSentinels)].filter(x, x).size() <= (self.replicas > 0 ? 1 : 0)",
    message:
      "give at most one of sentinel, sentinelRef and externalSentinels, and none with replicas: 0",
    holds: (it) =>
      [it.sentinel, it.sentinelRef, it.externalSentinels].filter(Boolean).length <=
      Math.min(it.replicas, 1),
  },
  {
    rule: "!has(self.sentinel) || !has(self.monitor) || !has(self.monitor.quorum) || self.monitor.quorum <= self.sentinel.replicas",
    message: "monitor.quorum cannot be more than sentinel.replicas",
    holds: ({ sentinel, monitor }) => !sentinel || (monitor.quorum ?? 0) <= sentinel.replicas,
  },
);

const primaryRecord = z.object({
  pod: z.string().describe("The primary's Pod."),
  epoch: z.int().describe("Rises with each change of primary."),
  since: z.int().describe("When it became primary, in Unix seconds."),
  inSync: z.array(z.string()).describe("The replicas that it last had in sync."),
  next: z
    .object({
      pod: z.string().describe("Its Pod."),
      runId: z.string().describe("The server process that was chosen."),
    })
    .optional()
    .describe("The chosen successor, until it has been promoted."),
});

export type PrimaryRecord = z.output<typeof primaryRecord>;

export const ValkeyFailovers = defineKind({
  kind: "ValkeyFailover",
  plural: "valkeyfailovers",
  shortNames: ["vkf"],
  description: "A Valkey primary, alone or with replicas.",
  conditions: [AVAILABLE],
  maxNameLength: MAX_NAME_LENGTH,
  spec,
  status: z.object({
    ...statusFields,
    ...backupStatusFields,
    primary: primaryRecord.describe("The primary. It is stored before any promotion."),
    policy: z.enum(["Sentinel", "davit"]).describe("Who replaces a primary that has gone silent."),
    externalSentinels: externalSentinels.describe("The external Sentinels that monitor it."),
  }),
  columns: [
    { name: "Primary", type: "string", jsonPath: ".status.primary.pod" },
    { name: "Replicas", type: "integer", jsonPath: ".spec.replicas" },
    { name: "Policy", type: "string", jsonPath: ".status.policy" },
    { name: "Version", type: "string", jsonPath: ".status.version" },
  ],
});

export type ValkeyFailover = ObjectOf<typeof ValkeyFailovers>;
