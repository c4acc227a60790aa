// The query parameters that the list, the history and usage share.

import { z } from "zod";
import { durationMs } from "../../../lib/duration.ts";
import { duration } from "../../../runtime/kinds/fields.ts";

const ENDED = ["Completed", "Released", "Canceled", "Failed"] as const;
export const STATUSES = ["Starting", "Running", "Paused", ...ENDED] as const;

const lower = (names: readonly string[]) => names.map((name) => name.toLowerCase());

/** In any case of letters. It gives them in lower case. */
export const statusList = z
  .string()
  .transform((text) =>
    lower(text.split(",")).flatMap((name) => (name === "ended" ? lower(ENDED) : name)),
  )
  .refine(
    (names) => names.every((name) => lower(STATUSES).includes(name)),
    `must be ${STATUSES.join(", ")} or Ended, with commas between`,
  )
  .describe("Statuses, with commas between. Ended stands for the last four.");

const pair = z
  .string()
  .regex(/=/, "must be key=value")
  .transform((text) => text.split(/=(.*)/s, 2) as [string, string]);

export const commonFilters = {
  namespace: z.string().optional().describe("For the admin key, which otherwise sees them all."),
  poolName: z.string().optional().describe("A pool's name, or a built template's."),
  key: z.string().optional().describe("The id or name of the key that claimed it, or admin."),
  metadata: z
    .preprocess((given) => [given ?? []].flat(), z.array(pair).max(32))
    .describe("key=value. It may be repeated."),
};

/** Gives a function of the present. `sign` says which way a duration points. */
export function timeOrDuration(sign: 1 | -1) {
  return z
    .string()
    .refine(
      (text) =>
        duration.safeParse(text).success ||
        z.iso.datetime({ offset: true }).or(z.iso.date()).safeParse(text).success,
      "must be a duration such as 12h, a date, or a time in RFC 3339",
    )
    .transform(
      (text) => (now: number) =>
        /^\d{4}-/.test(text) ? Date.parse(text) : now + sign * durationMs(text),
    );
}
