// What the E2B control API takes.

import { posix } from "node:path";
import { z } from "zod";
import { wholeNumber } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import {
  HOST_MASK,
  type Network,
  type SandboxOptions,
  type WantedSize,
} from "../../model/sandbox.ts";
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
const networkOptions = rangeLists.extend({
  allowPublicTraffic: flag,
  exposeLocalhostPorts: flag,
  maskRequestHost: z
    .string()
    .regex(HOST_MASK, "must be a host name, perhaps with a port")
    .nullish(),
  httpsPorts: z.array(z.int().min(1).max(65_535)).max(64).nullish(),
});

export const volumeName = z
  .string()
  .regex(/^[-\w]{1,128}$/, "must be at most 128 letters, digits, dashes and underscores");
const mountPath = z
  .string()
  .max(1024)
  .regex(/^\/[^\0:]*$/, "must be an absolute path")
  .transform((path) => posix.resolve(path))
  .refine((path) => !/^\/((\.davit[^/]*|proc|sys|dev)(\/|$)|$)/.test(path), "is the system's");

export const sizeFields = {
  cpuCount: z.int().min(1).max(1024).nullish(),
  memoryMB: z
    .int()
    .min(1)
    .max(2 ** 24)
    .nullish(),
};

export function sizeOf(body: z.output<z.ZodObject<typeof sizeFields>>): WantedSize | undefined {
  const { cpuCount: cpus, memoryMB } = body;
  if (!cpus && !memoryMB) return undefined;
  return { ...(cpus && { cpus }), ...(memoryMB && { memory: memoryMB * 2 ** 20 }) };
}

export function optionsOf({
  network,
  volumeMounts,
}: z.output<typeof createBody>): SandboxOptions | undefined {
  const host = network?.maskRequestHost ?? undefined;
  const httpsPorts = network?.httpsPorts?.length ? network.httpsPorts : undefined;
  const ingress = host || httpsPorts ? { host, httpsPorts } : undefined;
  const volumes = volumeMounts?.length ? volumeMounts : undefined;
  return ingress || volumes ? { ingress, volumes } : undefined;
}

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
  volumeMounts: z
    .array(z.object({ name: volumeName, path: mountPath }))
    .max(16)
    .nullish(),
  ...sizeFields,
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
