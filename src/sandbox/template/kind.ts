import { z } from "zod";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";

export const TEMPLATE_LABEL = "davit.dev/template-id";

const time = z.string().max(32);

export const SandboxBuilds = defineKind({
  kind: "SandboxBuild",
  plural: "sandboxbuilds",
  shortNames: ["sbb"],
  description:
    "One build of an E2B template. davit writes these; a template is all the builds of one name.",
  spec: z.strictObject({
    template: z.string().max(128).describe("The template's name."),
    tags: z
      .array(
        z.strictObject({
          name: z.string().max(128).describe("The tag."),
          at: time.describe("When it was given. A tag means the build that got it last."),
        }),
      )
      .max(256)
      .describe("The tags that it was given."),
    state: z
      .enum(["waiting", "building", "ready", "error"])
      .describe("It waits until its steps are sent."),
    createdAt: time.describe("When it was asked for."),
    finishedAt: time.optional().describe("When it became ready, or failed."),
    snapshot: z
      .string()
      .max(63)
      .optional()
      .describe("The SandboxSnapshot that its sandboxes start from."),
    failedStep: z.string().max(16).optional().describe("A step's number, base or finalize."),
    problem: z
      .string()
      .max(256)
      .optional()
      .describe("Why it failed. A step's output is in the build's log alone."),
    size: z
      .strictObject({
        cpus: z.int().optional().describe("CPUs."),
        memory: z.int().optional().describe("Bytes."),
      })
      .optional()
      .describe("What was asked for. Its sandboxes get as much of it as their pool allows."),
    pool: z.string().max(63).optional().describe("The pool that its sandboxes run in."),
  }),
  status: z.object({
    aliveAt: z.string().describe("When the replica that runs it last showed that it is alive."),
  }),
  columns: [
    { name: "Template", type: "string", jsonPath: ".spec.template" },
    { name: "State", type: "string", jsonPath: ".spec.state" },
  ],
});

export type SandboxBuild = ObjectOf<typeof SandboxBuilds>;
