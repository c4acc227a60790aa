import { z } from "zod";
import { AVAILABLE } from "../../runtime/controller/conditions.ts";
import { withRules } from "../../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { backupStatusFields } from "../backup/fields.ts";
import { dataFields, dataRules, MAX_NAME_LENGTH, podFields, statusFields } from "../fields.ts";
import { SLOT_COUNT } from "../slots/slot-set.ts";

const slot = z
  .int()
  .min(0)
  .max(SLOT_COUNT - 1);

const slotRanges = withRules(
  z
    .array(
      z.strictObject({
        shard: z.int().min(0).max(127).describe("The shard, from 0."),
        first: slot.describe("The range's first slot."),
        last: slot.describe("Its last slot."),
      }),
    )
    .max(256),
  {
    rule: "self.map(r, r.last - r.first + 1).sum() == 16384 && self.all(a, a.first <= a.last && self.exists_one(b, a.first <= b.last && b.first <= a.last))",
    message: "must cover each slot from 0 to 16383 exactly once",
    holds: (ranges) =>
      ranges
        .toSorted((a, b) => a.first - b.first)
        .reduce((next, r) => (r.first === next && r.last >= r.first ? r.last + 1 : -1), 0) ===
      SLOT_COUNT,
  },
);

const spec = withRules(
  z.strictObject({
    shards: z.int().min(1).max(128).default(3).describe("The number of primaries."),
    replicasPerShard: z.int().min(0).max(5).default(1).describe("Replicas besides each primary."),
    slots: slotRanges.optional().describe("Hand-picked slot ranges, in place of an even spread."),
    ...podFields,
    ...dataFields,
  }),
  ...dataRules,
  {
    rule: "!has(self.slots) || (self.slots.exists(r, r.shard == self.shards - 1) && self.slots.all(a, a.shard < self.shards && (a.shard == 0 || self.slots.exists(b, b.shard == a.shard - 1))))",
    message: "slots must give a range to each shard, and to no other",
    holds: ({ slots, shards }) =>
      !slots ||
      (slots.every((r) => r.shard < shards) && new Set(slots.map((r) => r.shard)).size === shards),
  },
);

export const ValkeyClusters = defineKind({
  kind: "ValkeyCluster",
  plural: "valkeyclusters",
  shortNames: ["vkc"],
  description: "A sharded Valkey cluster.",
  conditions: [AVAILABLE],
  maxNameLength: MAX_NAME_LENGTH,
  spec,
  status: z.object({
    ...statusFields,
    ...backupStatusFields,
    formed: z.boolean().describe("True once every slot has had an owner."),
    shards: z
      .array(
        z.object({
          index: z.int().describe("The shard, from 0."),
          primary: z.string().optional().describe("The Pod that is its primary."),
          slots: z.string().describe("Its slots, such as 0-100,200."),
        }),
      )
      .describe("Each shard."),
    resharding: z
      .object({
        total: z.int().describe("The slots that were to move."),
        remaining: z.int().describe("Those that have yet to."),
        to: z.int().describe("The shard that is receiving slots."),
      })
      .describe("Progress, while slots move."),
  }),
  columns: [
    { name: "Shards", type: "integer", jsonPath: ".spec.shards" },
    { name: "Replicas", type: "integer", jsonPath: ".spec.replicasPerShard" },
    { name: "Version", type: "string", jsonPath: ".status.version" },
  ],
});

export type ValkeyCluster = ObjectOf<typeof ValkeyClusters>;
