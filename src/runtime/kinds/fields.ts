// Building blocks for the schemas of custom kinds.

import { z } from "zod";
import { DURATION } from "../../lib/duration.ts";
import { mapOf } from "../../lib/validation.ts";

export interface CelRule<T> {
  /** CEL, which the API server checks. */
  readonly rule: string;
  readonly message: string;
  /** The same test for `davit check` and the controller. A rule on `oldSelf` has none. */
  readonly holds?: (value: T) => boolean;
}

/** Apply it last but for `.optional()`, `.default()` and `.describe()`. */
export function withRules<S extends z.ZodType>(schema: S, ...rules: CelRule<z.output<S>>[]): S {
  const checked = rules.reduce(
    (inner, { holds, message }) => (holds ? inner.refine(holds, message) : inner),
    schema,
  );
  const validations = rules.map(({ rule, message }) => ({ rule, message }));
  return checked.meta({ ...schema.meta(), "x-kubernetes-validations": validations });
}

/** A map with a bound on its size, which also keeps CEL's cost estimate low. */
export function boundedMap<Value extends z.ZodType>(
  key: z.ZodString,
  value: Value,
  maxProperties: number,
) {
  return mapOf(key, value)
    .refine(
      (map) => Object.keys(map).length <= maxProperties,
      `must have at most ${maxProperties} entries`,
    )
    .meta({ maxProperties });
}

/** One of Kubernetes' own structures, passed on as it is and checked where it is used. */
export function opaque<T extends object>(): z.ZodType<T> {
  return z.looseObject({}) as unknown as z.ZodType<T>;
}

export const stringMap = boundedMap(z.string().max(317), z.string().max(65_536), 128);

export const quantity = z.union([
  z.int().min(0),
  z
    .string()
    .max(32)
    .regex(
      /^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$/,
      "must be a quantity such as 500m or 1Gi",
    ),
]);

export const paused = z
  .boolean()
  .default(false)
  .describe("If true, davit changes nothing that belongs to this object. Deletion still goes on.");

/** Text such as `90s` or `1h30m`. It stays text; `durationMs` reads it. */
export const duration = z
  .string()
  .max(32)
  .regex(DURATION, "must be a duration such as 30s, 10m or 1h30m");
