// The config file's own keys. Each part adds a section under its name.

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { isAddress } from "../../lib/address.ts";
import { DURATION, durationMs } from "../../lib/duration.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { duration } from "../kinds/fields.ts";
import { dnsLabel } from "../kinds/names.ts";
import { objectStoreSettings } from "./object-store.ts";

/** A map of optional keys. Left out, or left with only comments under it, it has its defaults. */
export function section<S extends z.ZodType>(schema: S) {
  return z.preprocess((value) => value ?? {}, schema).prefault({});
}

export const address = z
  .string()
  .refine(isAddress, "must be host:port, such as 127.0.0.1:8080 or [::1]:8080");

/** For a config key, which unlike a CRD field can have its range checked. */
export function durationAtLeast(least: string): z.ZodString {
  return duration.refine(
    (text) => !DURATION.test(text) || durationMs(text) >= durationMs(least),
    `must be at least ${least}`,
  );
}

export const commonSettings = {
  namespace: dnsLabel
    .default("davit-system")
    .describe("Holds the Lease and the API keys. Created if missing."),
  namespaces: z
    .array(dnsLabel)
    .min(1)
    .max(32)
    .optional()
    .describe("Confines davit to these, so that it needs only Roles. Left out, it serves all."),
  leaderElection: z
    .boolean()
    .default(true)
    .describe("Reconcile only while holding the Lease. Turn it off only for a single process."),
  log: section(
    z.strictObject({
      level: z
        .enum(["debug", "info", "warn", "error"])
        .default("info")
        .describe("The least that is logged."),
      format: z
        .enum(["auto", "json", "text"])
        .default("auto")
        .describe("auto is text on a terminal and JSON otherwise."),
    }),
  ).describe("The log, which goes to standard error."),
  listen: section(
    z.strictObject({
      admin: address.default("127.0.0.1:8081").describe("/healthz, /readyz and /metrics."),
      api: address
        .default("127.0.0.1:8080")
        .describe("The sandbox REST API and the E2B control API."),
      gateway: address.default("127.0.0.1:8000").describe("The built-in proxy into sandboxes."),
      extProc: address.default("127.0.0.1:9002").describe("Envoy's external processor."),
      controlPlane: address.default("127.0.0.1:9003").describe("ControlPlaneService, over gRPC."),
      workspaces: address
        .default("127.0.0.1:8001")
        .describe("The proxy into workspaces with a login. It opens once there is one."),
    }),
  ).describe("Addresses to listen on."),
  objectStore: section(objectStoreSettings).describe(
    "Where snapshots and backups are kept. Without one they are refused, and a paused sandbox keeps its Pod.",
  ),
};

export interface Config extends z.output<z.ZodObject<typeof commonSettings>> {
  /** The parts that are switched on. */
  readonly controllers: readonly string[];
  /** Each part's section, by its name. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** The config file's folder, from which its relative paths are taken. */
  readonly folder: string;
}

/** Reads a file that the config file names. */
export function readSettingFile({ folder }: Config, file: string): string {
  try {
    return readFileSync(resolve(folder, file), "utf8");
  } catch (cause) {
    const message = `cannot read ${file}, which the config file names: ${messageOf(cause)}`;
    throw new UserError(message, { cause });
  }
}
