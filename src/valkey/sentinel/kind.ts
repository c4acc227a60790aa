import { z } from "zod";
import { withRules } from "../../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { MAX_NAME_LENGTH, podFields, statusFields, tlsIsFixed } from "../fields.ts";

export const sentinelCount = withRules(z.int().min(3).max(9), {
  rule: "self % 2 == 1",
  message: "must be odd",
  holds: (count) => count % 2 === 1,
})
  .default(3)
  .describe("The number of Sentinels, which is odd.");

export const OWN_SENTINEL_SUFFIX = "-sentinel";

export const ValkeySentinels = defineKind({
  kind: "ValkeySentinel",
  plural: "valkeysentinels",
  shortNames: ["vks"],
  description: "A group of Sentinels, which the ValkeyFailovers of its namespace can share.",
  maxNameLength: MAX_NAME_LENGTH + OWN_SENTINEL_SUFFIX.length,
  spec: withRules(z.strictObject({ replicas: sentinelCount, ...podFields }), tlsIsFixed),
  status: z.object({
    ...statusFields,
    monitors: z
      .array(
        z.object({
          name: z.string().describe("The name that clients ask for."),
          primary: z.string().describe("The address of its primary."),
          sentinels: z.int().describe("How many Sentinels monitor it."),
        }),
      )
      .describe("What the Sentinels monitor."),
  }),
  columns: [
    { name: "Replicas", type: "integer", jsonPath: ".spec.replicas" },
    { name: "Version", type: "string", jsonPath: ".status.version" },
  ],
});

export type ValkeySentinel = ObjectOf<typeof ValkeySentinels>;
