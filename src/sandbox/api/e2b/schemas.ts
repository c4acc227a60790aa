// What the E2B control API takes.

import { z } from "zod";
import { wholeNumber } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import type { Network } from "../../model/sandbox.ts";
import { rangeOf } from "../../network/ranges.ts";
import { envVars, metadata } from "../shared.ts";

export const DEFAULT_TIMEOUT_SECONDS = 300;
const MAX_TIMEOUT_SECONDS = 366 * 86_400;

export const timeout = z.int().min(0).max(MAX_TIMEOUT_SECONDS);

export const retention = z
  .int()
  .min(1)
  .max(100 * 365 * 86_400)
  .nullish();

const ranges = z
  .array(
    z.string().transform((text, context) => {
      const range = rangeOf(text);
      if (!range)
        context.addIssue(
          `"${text.slice(0, 100)}" is no address or range. davit does not support host names: a NetworkPolicy knows none`,
        );
      return range ?? z.NEVER;
    }),
  )
  .max(256)
  .nullish();
const rangeLists = z.looseObject({ allowOut: ranges, denyOut: ranges });
const flag = z.boolean().nullish();
const networkOptions = rangeLists.extend({ allowPublicTraffic: flag, exposeLocalhostPorts: flag });

export const networkBody = rangeLists.extend({ allow_internet_access: flag });

export function networkOf(
  { allowOut, denyOut }: z.output<typeof rangeLists>,
  internet: boolean | null | undefined,
): Network {
  if (!allowOut?.length && !denyOut?.length) return { internet: internet !== false };
  const deny = [...(denyOut ?? []), ...(internet === false ? ["0.0.0.0/0"] : [])];
  return { internet: false, egress: { allow: [...new Set(allowOut)], deny: [...new Set(deny)] } };
}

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
  network: networkOptions.nullish(),
});

/** `secure` is always so, and the SDK itself starts the gateway that `mcp` asks for. */
const HARMLESS = ["secure", "mcp"];

export function refuseUnsupported(body: z.output<typeof createBody>): void {
  refuseUnknown(body, [...Object.keys(createBody.shape), ...HARMLESS]);
  refuseUnknown(body.network ?? {}, Object.keys(networkOptions.shape), "network.");
}

/** An option that we cannot honour is refused by name, unless it asks for nothing. */
export function refuseUnknown(options: object, known: readonly string[], prefix = ""): void {
  const names = Object.entries(options)
    .filter(([name, value]) => !known.includes(name) && !asksNothing(value))
    .map(([name]) => prefix + name);
  if (names.length > 0)
    throw new RequestError(
      400,
      "UNSUPPORTED",
      `davit does not support the option ${names.join(", ").slice(0, 500)}.`,
    );
}

function asksNothing(value: unknown): boolean {
  if (value === null || value === false) return true;
  if (typeof value !== "object") return false;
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
