import { z } from "zod";
import { opaque, withRules } from "../../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";

const instanceKind = z.enum(["ValkeyCluster", "ValkeyFailover"]).describe("Its kind.");

export const backupSource = z.object({
  kind: instanceKind,
  name: z.string().describe("Its name."),
  uid: z.string().describe("Its UID."),
  spec: opaque<Record<string, unknown>>().describe("The fields of its spec that the data needs."),
});

export const ValkeyBackups = defineKind({
  kind: "ValkeyBackup",
  plural: "valkeybackups",
  shortNames: ["vkb"],
  description: "A copy of a cluster's or failover set's data, in the object store.",
  spec: withRules(
    z.strictObject({
      instance: z
        .strictObject({ kind: instanceKind, name: dnsLabel.describe("Its name.") })
        .optional()
        .describe(
          "What to back up, in this namespace. Left out, the object stands for the stored backup of its name.",
        ),
      retain: z
        .boolean()
        .default(true)
        .describe("If false, the stored backup is deleted with this object."),
    }),
    {
      rule: "has(self.instance) == has(oldSelf.instance) && (!has(self.instance) || self.instance == oldSelf.instance)",
      message: "instance cannot change: make a new backup",
    },
  ),
  status: z.object({
    id: z.string().describe("Names its folder in the store. It is set before a byte is stored."),
    bytes: z.int().describe("How much is stored, or has been so far."),
    takenAt: z.string().describe("It has every write that was acknowledged before this time."),
    keys: z.int().describe("How many keys the servers had as it began."),
    version: z.string().describe("The version of the servers that wrote it."),
    source: backupSource.describe("The instance that it was taken from."),
    pods: z.array(z.string()).describe("The Pod that each shard was read from."),
  }),
  columns: [
    { name: "Instance", type: "string", jsonPath: ".status.source.name" },
    { name: "Taken", type: "date", jsonPath: ".status.takenAt" },
    { name: "Keys", type: "integer", jsonPath: ".status.keys" },
    { name: "Bytes", type: "integer", jsonPath: ".status.bytes" },
  ],
});

export type ValkeyBackup = ObjectOf<typeof ValkeyBackups>;
