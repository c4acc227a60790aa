import { z } from "zod";
import { paused } from "../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../runtime/kinds/kind.ts";
import { withRegistryChecks } from "../workloads/spec/check.ts";
import {
  clusterFit,
  networking,
  stackRegistry,
  stackVolumes,
  workloadStatuses,
} from "../workloads/spec/schema.ts";

export const stackSpec = withRegistryChecks(
  z.strictObject({
    workloads: stackRegistry.describe("What to run, by id."),
    volumes: stackVolumes
      .optional()
      .describe("Volumes that workloads mount, and may share, by id."),
    ...clusterFit,
    networking: networking.optional().describe("How public workloads are reached."),
    suspend: z
      .boolean()
      .default(false)
      .describe("If true, every workload is stopped, dependents first. All data is kept."),
    paused,
  }),
);

export const Stacks = defineKind({
  kind: "Stack",
  plural: "stacks",
  description: "A graph of workloads with their values, files and volumes, started in order.",
  spec: stackSpec,
  status: z.object({
    readyWorkloads: z.string().describe("How many workloads are ready, out of all."),
    workloads: workloadStatuses,
  }),
  columns: [{ name: "Workloads", type: "string", jsonPath: ".status.readyWorkloads" }],
});

export type Stack = ObjectOf<typeof Stacks>;
