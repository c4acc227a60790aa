// What E2B's routes for templates take.

import { z } from "zod";
import { SNAPSHOT_NAME } from "../../model/snapshot.ts";
import type { BuildRequest } from "../../template/build.ts";
import { parseTemplateRef } from "./conventions.ts";
import { sizeFields } from "./schemas.ts";

const TAG = /^\w[\w.-]{0,127}$/;
const TAG_RULE = "at most 128 letters, digits, dots, dashes and underscores";

export const tags = z.array(z.string().regex(TAG, `must be ${TAG_RULE}`)).max(64);

export const templateRef = z
  .string()
  .transform(parseTemplateRef)
  .refine(
    ({ name }) => SNAPSHOT_NAME.test(name),
    "must be at most 128 lower-case letters, digits, dashes and underscores",
  )
  .refine(({ tag }) => tag === undefined || TAG.test(tag), `must have a tag of ${TAG_RULE}`);

/** The SDKs always send sizes, so those cannot be refused. The build's log says what is granted. */
export const declareBody = z.object({ name: templateRef, tags: tags.nullish(), ...sizeFields });

/** Linux takes no longer argument. */
const text = z
  .string()
  .regex(/^[^\0]*$/, "must not hold a NUL character")
  .refine((it) => Buffer.byteLength(it) <= 120_000, "must be at most 120,000 bytes");
const optional = <T extends z.ZodType>(schema: T) =>
  schema.nullish().transform((it) => it ?? undefined);

const step = z.object({
  type: z
    .string()
    .toUpperCase()
    .pipe(z.enum(["RUN", "COPY", "ENV", "WORKDIR", "USER"])),
  args: z.array(text).max(1000).default([]),
  filesHash: optional(z.string().max(128)),
  force: optional(z.boolean()),
});

export const startBody = z
  .object({
    fromImage: optional(z.string().max(512)),
    fromTemplate: optional(templateRef),
    fromImageRegistry: z
      .null("is not supported by davit: give the pool's Pods imagePullSecrets")
      .optional(),
    force: optional(z.boolean()),
    steps: z.array(step).max(500).default([]),
    startCmd: optional(text),
    readyCmd: optional(text),
  })
  .refine(
    ({ fromImage, fromTemplate }) => !fromImage !== !fromTemplate,
    "needs either fromImage or fromTemplate",
  )
  .transform(
    ({ fromImage = "", fromTemplate, ...recipe }): BuildRequest => ({
      ...recipe,
      from: fromTemplate ? { template: fromTemplate } : { image: fromImage },
    }),
  );
