// What a pause takes away, and what a resume gives back.

import type { LifetimeChange, Pause, PausePolicy, Sandbox } from "./sandbox.ts";

/** As on E2B, a sandbox that is woken by a request gets at least this long. */
const SHORTEST_WAKE_MS = 300_000;

export interface ResumeTerms {
  /** Counted from the resume. It applies only to a sandbox that had a deadline. */
  readonly lifetimeMs?: number | undefined;
  /** Start its processes afresh, even if they were kept. */
  readonly fresh?: boolean | undefined;
}

export function pauseOf(
  sandbox: Sandbox,
  hasMemory: boolean,
  poolRetentionMs: number | undefined,
  now: number,
): Pause {
  const { deadline, idleTimeout, policy } = sandbox;
  const expiresAt = expiryOf(now, policy, poolRetentionMs);
  return { at: now, hasMemory, expiresAt, hadDeadline: deadline !== undefined, idleTimeout };
}

/** Its own retention counts from `now`, which may be later than its pause. The pool's never does. */
export function expiryOf(
  pausedAt: number,
  { retentionMs }: PausePolicy,
  poolRetentionMs: number | undefined,
  now = pausedAt,
): number | undefined {
  const never = Number.POSITIVE_INFINITY;
  const at = Math.min(now + (retentionMs ?? never), pausedAt + (poolRetentionMs ?? never));
  return at === never ? undefined : at;
}

export function timeoutsAfter(
  { pause, policy }: Sandbox,
  asked: ResumeTerms,
): Pick<LifetimeChange, "idleTimeout"> & { lifetimeMs: number | undefined } {
  const lifetimeMs = asked.lifetimeMs ?? Math.max(policy.lifetimeMs ?? 0, SHORTEST_WAKE_MS);
  return {
    lifetimeMs: pause?.hadDeadline ? lifetimeMs : undefined,
    idleTimeout: pause?.idleTimeout,
  };
}
