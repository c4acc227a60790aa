// Releases or pauses the sandboxes that nobody uses.
//
// "No use was seen" ends a sandbox only if every router and every other replica has just said so.
// The release is conditional on the record, so a use that is written meanwhile wins.

import { hasStatus } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import { mergeActivity } from "../../router/threads/activity.ts";
import type { Leader } from "../../runtime/part.ts";
import { skippedIdleRounds } from "../metrics.ts";
import type { Sandbox } from "../model/sandbox.ts";
import { ENDINGS, idleTimeoutMs } from "../model/sandbox.ts";
import { ACTIVITY_TICK_MS, recordActivity } from "../service/activity.ts";
import type { Services } from "../services.ts";
import { MAX_ASKED } from "../store/replicas.ts";

/** What a use may need to reach us from a replica that cannot be asked, as the first release's cannot. */
const LAG_MS = 3 * ACTIVITY_TICK_MS;
/** While the API server was away, no replica could record anything. They get this long to. */
const CATCH_UP_MS = 5000;

function canIdleOut(sandbox: Sandbox): boolean {
  return sandbox.state === "running" && idleTimeoutMs(sandbox) !== undefined;
}

export function isIdleTooLong(sandbox: Sandbox, usedAt: number | undefined, now: number): boolean {
  const unusedMs = now - Math.max(sandbox.lastActive, usedAt ?? 0);
  return canIdleOut(sandbox) && unusedMs > (idleTimeoutMs(sandbox) ?? 0) + LAG_MS;
}

export function runIdleTimeouts(
  leader: Leader,
  { catalog, activity, replicas, pauses, ...inputs }: Services,
): void {
  const { clock } = leader;
  const store = inputs.store.using(leader.kube);
  const { cache, routes } = store;
  let blindAt = clock.now();
  let problem: string | undefined;
  /** The other replicas' answers, so that they are asked again only when those have run out. */
  let heard = new Map<string, number>();

  async function round(): Promise<void> {
    // Taken first: whatever a slow router then reports is at least this recent.
    const now = clock.now();
    const [local, remote] = await Promise.all([activity.lastActive(), routes.remote.lastActive()]);
    // A router with read-only rights cannot record its own.
    await recordActivity(store, remote);
    if (now - blindAt < CATCH_UP_MS) return;
    const uses = mergeActivity([local, remote, heard]);
    const suspects = cache
      .placed()
      .filter((sandbox) => {
        const pool = catalog.pools.get({ namespace: sandbox.namespace, name: sandbox.pool });
        return pool && !pool.spec.paused && isIdleTooLong(sandbox, uses.get(sandbox.id), now);
      })
      .slice(0, MAX_ASKED);
    if (suspects.length === 0) return;
    const answers = await replicas.ask(suspects.map(({ id }) => id));
    heard = mergeActivity([
      new Map([...heard].filter(([id]) => cache.get(id)?.state === "running")),
      answers,
    ]);
    // Ours again, since the others may have been slow.
    const latest = mergeActivity([answers, await activity.lastActive()]);
    const expired = suspects.filter((sandbox) =>
      isIdleTooLong(sandbox, latest.get(sandbox.id), now),
    );
    const end = (sandbox: Sandbox) =>
      (sandbox.policy.autoPause
        ? pauses.pauseIfUnchanged(store, sandbox)
        : store.endIfUnchanged(sandbox, ENDINGS.idle)
      ).catch((error) => hasStatus(error, 404, 409) || Promise.reject(error));
    await Promise.all(expired.slice(0, 64).map(end));
  }

  clock.every(ACTIVITY_TICK_MS, leader.signal, async () => {
    if (cache.pods.problem || !cache.pods.synced) blindAt = clock.now();
    if (!cache.placed().some(canIdleOut)) return;
    try {
      await round();
      problem = undefined;
    } catch (err) {
      skippedIdleRounds.inc();
      if (messageOf(err) !== problem) leader.log.warn({ err }, "Idle timeouts are on hold");
      problem = messageOf(err);
      blindAt = clock.now();
    }
  });
}
