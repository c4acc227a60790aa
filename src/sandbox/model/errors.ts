import type { Ending, Sandbox } from "./sandbox.ts";

/** One upper-case word for programs. The REST API gives it as `errorCode`. */
export type SandboxErrorCode =
  | "INVALID_REQUEST"
  | "NO_AGENT"
  | "UNAUTHENTICATED"
  | "NOT_ALLOWED"
  | "POOL_NOT_FOUND"
  | "TEMPLATE_NOT_FOUND"
  | "SANDBOX_NOT_FOUND"
  | "SNAPSHOT_NOT_FOUND"
  | "VOLUME_NOT_FOUND"
  | "OLD_AGENT"
  | "NO_OBJECT_STORE"
  | "MEMORY_NOT_KEPT"
  | "STORAGE_LIMIT"
  | "SNAPSHOT_FAILED"
  | "RESTORE_FAILED"
  | "BUILD_NOT_FOUND"
  | "BUILD_LIMIT"
  | "TOO_LARGE"
  | "TEMPLATE_FAILED"
  | "ALREADY_PAUSED"
  | "CONFLICT"
  | "POOL_CLOSED"
  | "NOT_RUNNING"
  | "KEY_QUOTA"
  | "NAMESPACE_QUOTA"
  | "QUEUE_FULL"
  | "POOL_FULL"
  | "NO_IDLE_POD"
  | "STARTUP_TIMEOUT"
  | "TOO_MANY_TOKENS"
  | "EXEC_FAILED"
  | "START_FAILED"
  | "UNAVAILABLE"
  | "TIMEOUT";

/** Its message is for the tenant. Any other error is davit's own: its text, like a `cause`, is only logged. */
export class SandboxError extends Error {
  constructor(
    readonly code: SandboxErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function sandboxNotFound(id: string, ending?: Ending): SandboxError {
  const why = ending ? ` It has ended (${ending.reason}). ${ending.message}` : "";
  return new SandboxError(
    "SANDBOX_NOT_FOUND",
    `The sandbox ${id.slice(0, 64)} was not found.${why}`,
  );
}

export function startFailed(why: string, cause?: unknown): SandboxError {
  return new SandboxError("START_FAILED", `The sandbox did not start: ${why}`, { cause });
}

export function notRunning({ state }: Sandbox): SandboxError {
  return new SandboxError("NOT_RUNNING", `The sandbox is ${state}.`);
}
