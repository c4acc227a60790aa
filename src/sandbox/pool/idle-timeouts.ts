// Releases the sandboxes that nobody uses.

import { hasStatus } from "../../kube/transport.ts";
import { sleep } from "../../lib/backoff.ts";
import { messageOf } from "../../lib/errors.ts";
import { mergeActivity } from "../../router/threads/activity.ts";
import type { Leader } from "../../runtime/part.ts";
import { ACTIVITY_TICK_MS, recordActivity } from "../activity.ts";
import { skippedIdleRounds } from "../metrics.ts";
import { poolKeys } from "../registry.ts";
import type { Ending, Sandbox } from "../sandbox.ts";
import type { Services } from "../services.ts";

/** What another replica's latest use may need to reach us: its tick, its write and our watch. */
const LAG_MS = 3 * ACTIVITY_TICK_MS;
/** While the API server was away, no replica could record anything. They get this long to. */
const CATCH_UP_MS = 5000;

const IDLE: Ending = {
  status: "Released",
  reason: "IdleTimeout",
  message: "It was not used for its idle timeout.",
};

export function hasIdleTimeout({ phase, deadline, idleTimeoutMs }: Sandbox): boolean {
  return phase === "running" && deadline === undefined && idleTimeoutMs !== undefined;
}

export function isIdleTooLong(sandbox: Sandbox, usedAt: number | undefined, now: number): boolean {
  const unusedMs = now - Math.max(sandbox.lastActive, usedAt ?? 0);
  return hasIdleTimeout(sandbox) && unusedMs > (sandbox.idleTimeoutMs ?? 0) + LAG_MS;
}

export async function runIdleTimeouts(leader: Leader, services: Services): Promise<void> {
  const { registry, pools, activity } = services;
  const writer = services.writer.using(leader.kube);
  let blindAt = Date.now();
  let problem: string | undefined;

  async function round(): Promise<void> {
    // Taken first: whatever a slow router then reports is at least this recent.
    const now = Date.now();
    const [local, remote] = await Promise.all([
      activity.lastActive(),
      writer.routers.remote.lastActive(),
    ]);
    // A router with read-only rights cannot record its own.
    await recordActivity(writer, remote);
    if (now - blindAt < CATCH_UP_MS) return;
    const uses = mergeActivity([local, remote]);
    const expired = registry.list().filter((sandbox) => {
      const pool = pools.get(poolKeys(sandbox.pod)[0] ?? "");
      return pool && !pool.spec.paused && isIdleTooLong(sandbox, uses.get(sandbox.id), now);
    });
    // A conflict means that the Pod changed, perhaps because another replica recorded a use.
    const release = (sandbox: Sandbox) =>
      writer
        .releaseIfUnchanged(sandbox, IDLE)
        .catch((error) => hasStatus(error, 404, 409) || Promise.reject(error));
    await Promise.all(expired.slice(0, 64).map(release));
  }

  while (!leader.signal.aborted) {
    await sleep(ACTIVITY_TICK_MS, leader.signal);
    if (registry.pods.problem || !registry.pods.synced) blindAt = Date.now();
    if (leader.signal.aborted || !registry.list().some(hasIdleTimeout)) continue;
    try {
      await round();
      problem = undefined;
    } catch (error) {
      skippedIdleRounds.inc();
      if (messageOf(error) !== problem)
        leader.log.warn({ err: error }, "Idle timeouts are on hold");
      problem = messageOf(error);
      blindAt = Date.now();
    }
  }
}
