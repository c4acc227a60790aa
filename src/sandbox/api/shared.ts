// What the REST and E2B APIs both take.

import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { logFault, RequestError } from "../../http/errors.ts";
import type { KeyStore } from "../../http/keys/key-store.ts";
import type { Clock } from "../../lib/clock.ts";
import { mapOf } from "../../lib/validation.ts";
import type { Logger } from "../../runtime/log.ts";
import type { History } from "../history/history.ts";
import type { SandboxErrorCode } from "../model/errors.ts";
import { SandboxError } from "../model/errors.ts";
import { SNAPSHOT_NAME } from "../model/snapshot.ts";
import type { LocalActivity } from "../service/activity.ts";
import type { Catalog } from "../service/catalog.ts";
import type { Containers } from "../service/containers.ts";
import type { Pauses } from "../service/pauses.ts";
import type { SandboxService } from "../service/sandboxes.ts";
import type { Snapshots } from "../snapshot/snapshots.ts";
import type { Builder } from "../template/builder.ts";
import type { Templates } from "../template/templates.ts";
import type { VolumeContent } from "../volume/content.ts";

export interface ApiServices {
  readonly sandboxes: SandboxService;
  readonly pauses: Pauses;
  readonly snapshots: Snapshots;
  readonly templates: Templates;
  readonly builder: Builder;
  readonly history: History;
  readonly activity: LocalActivity;
  readonly volumeContent: VolumeContent;
  readonly containers: Containers;
  readonly catalog: Catalog;
  readonly keys: KeyStore;
  readonly clock: Clock;
  readonly gateway: { readonly scheme: string; readonly domain: string };
  /** False while this replica's view is stale: it could still hold a key that was revoked. */
  isFit(): boolean;
}

/** The path's one parameter. */
export const params = z.object({ name: z.string() });

/** A map of text whose JSON may take up to `maxKiB`. */
export function boundedText(maxKiB: number, key = z.string(), value = z.string()) {
  return mapOf(key, value).refine(
    (map) => Buffer.byteLength(JSON.stringify(map)) <= maxKiB * 1024,
    `must be at most ${maxKiB} KiB`,
  );
}

export const snapshotName = z
  .string()
  .regex(SNAPSHOT_NAME, "must be at most 128 lower-case letters, digits, dashes and underscores");
export const forkCount = z.int().min(1).max(100).default(1);
export const metadata = boundedText(32);
export const envVars = boundedText(
  512,
  z.string().regex(/^[^=\0]+$/, "is not the name of a variable"),
  z
    .string()
    // Linux takes no more than 128 KiB for one variable, and counts bytes.
    .refine((text) => Buffer.byteLength(text) <= 100_000, "must be at most 100,000 bytes")
    .regex(/^[^\0]*$/, "must not hold a NUL character"),
);

const STATUS: Record<SandboxErrorCode, RequestError["status"]> = {
  INVALID_REQUEST: 400,
  NO_AGENT: 400,
  UNAUTHENTICATED: 401,
  NOT_ALLOWED: 403,
  POOL_NOT_FOUND: 404,
  TEMPLATE_NOT_FOUND: 404,
  SANDBOX_NOT_FOUND: 404,
  SNAPSHOT_NOT_FOUND: 404,
  VOLUME_NOT_FOUND: 404,
  // Not 409, which the SDK takes for "already paused".
  OLD_AGENT: 400,
  NO_OBJECT_STORE: 400,
  MEMORY_NOT_KEPT: 400,
  STORAGE_LIMIT: 400,
  SNAPSHOT_FAILED: 500,
  RESTORE_FAILED: 500,
  BUILD_NOT_FOUND: 404,
  TOO_LARGE: 413,
  BUILD_LIMIT: 400,
  TEMPLATE_FAILED: 500,
  ALREADY_PAUSED: 409,
  CONFLICT: 409,
  POOL_CLOSED: 409,
  NOT_RUNNING: 409,
  KEY_QUOTA: 429,
  NAMESPACE_QUOTA: 429,
  QUEUE_FULL: 429,
  POOL_FULL: 429,
  NO_IDLE_POD: 429,
  STARTUP_TIMEOUT: 429,
  TOO_MANY_TOKENS: 429,
  EXEC_FAILED: 502,
  START_FAILED: 503,
  UNAVAILABLE: 503,
  TIMEOUT: 504,
};

/** What a caller is told of an error. */
export function requestErrorOf(error: unknown, log: Logger): RequestError {
  if (error instanceof RequestError) return error;
  // Hono's own, which it throws for this alone.
  if (error instanceof HTTPException)
    return new RequestError(400, "INVALID_REQUEST", "The body is not valid JSON.");
  if (!(error instanceof SandboxError))
    return new RequestError(503, "UNAVAILABLE", `The request failed. ${logFault(log, error)}`);
  const more = error.cause ? ` ${logFault(log, error)}` : "";
  return new RequestError(STATUS[error.code], error.code, error.message + more);
}
