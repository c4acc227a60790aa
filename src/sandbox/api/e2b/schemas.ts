// What the E2B control API takes.

import { z } from "zod";
import { wholeNumber } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import { envVars, metadata } from "../shared.ts";

export const DEFAULT_TIMEOUT_SECONDS = 300;
const MAX_TIMEOUT_SECONDS = 366 * 86_400;

export const timeout = z.int().min(0).max(MAX_TIMEOUT_SECONDS);

export const retention = z
  .int()
  .min(1)
  .max(100 * 365 * 86_400)
  .nullish();

export const createBody = z.looseObject({
  templateID: z.string().min(1).max(320).default("base"),
  timeout: timeout.default(DEFAULT_TIMEOUT_SECONDS),
  metadata: metadata.nullish(),
  envVars: envVars.nullish(),
  autoPause: z.boolean().nullish(),
  autoPauseMemory: z.boolean().nullish(),
  autoResume: z.object({ enabled: z.boolean().nullish() }).nullish(),
  pausedRetentionSeconds: retention,
  allow_internet_access: z.boolean().nullish(),
  network: z.looseObject({ allowPublicTraffic: z.boolean().nullish() }).nullish(),
});

/** `secure` is always so. */
const HARMLESS = ["secure"];

/** An option that we cannot honour is refused by name, unless it asks for nothing. */
export function refuseUnsupported(body: z.output<typeof createBody>): void {
  const asked = (options: object, known: readonly string[]): string[] =>
    Object.entries(options)
      .filter(([name, value]) => !known.includes(name) && !asksNothing(name, value))
      .map(([name]) => name);
  const names = [
    ...asked(body, [...Object.keys(createBody.shape), ...HARMLESS]),
    ...asked(body.network ?? {}, ["allowPublicTraffic"]).map((name) => `network.${name}`),
  ];
  if (names.length > 0)
    throw new RequestError(
      400,
      "UNSUPPORTED",
      `davit does not support the option ${names.join(", ").slice(0, 500)}.`,
    );
}

function asksNothing(name: string, value: unknown): boolean {
  if (value === null || value === false) return true;
  if (typeof value !== "object" || name === "mcp") return false;
  return Object.keys(value).length === 0 || Bun.deepEquals(value, { enabled: false });
}

export const listQuery = z.object({
  metadata: z.string().transform(parseMetadataFilter).optional(),
  // The SDKs send a list with commas, or the parameter twice.
  state: z.coerce
    .string<string>()
    .regex(/^(running|paused)(,(running|paused))*$/, "must be running, paused or both")
    .optional(),
  template: z.string().optional(),
  startedAfter: z
    .string()
    .refine((text) => !Number.isNaN(Date.parse(text)), "must be a time in RFC 3339")
    .optional(),
  order: z.enum(["asc", "desc"]).default("desc"),
  limit: wholeNumber(1, 1000).optional(),
  nextToken: z
    .string()
    .regex(/^[0-9]{16}-[-0-9a-z]+$/, "is not a token of this API")
    .optional(),
});

/** The SDK encodes each key and value, then the pairs as a form, then that as a query value. */
function parseMetadataFilter(form: string, context: z.RefinementCtx): [string, string][] {
  try {
    return [...new URLSearchParams(form)].map(([key, value]) => [
      decodeURIComponent(key),
      decodeURIComponent(value),
    ]);
  } catch {
    context.addIssue(
      "must have each key and value percent-encoded before the pairs are, as the SDK does",
    );
    return [];
  }
}
