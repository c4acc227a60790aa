// Takes each claimed Pod to its end: deadlines, failures, and deletion or recycling. A Pod whose
// record cannot be read is left alone.

import { Pods } from "../../kube/builtin.ts";
import { keyOf } from "../../kube/resource.ts";
import type { Pass, Requeue } from "../../runtime/controller/controller.ts";
import { Controller } from "../../runtime/controller/controller.ts";
import type { Leader } from "../../runtime/part.ts";
import { recordEndings } from "../history/endings.ts";
import type { SandboxPool } from "../kinds.ts";
import { startupTimeout } from "../model/sandbox.ts";
import type { Services } from "../services.ts";
import { idleChange } from "../store/changes.ts";
import { poolKeys } from "../store/pods.ts";
import type { ClaimedPod } from "../store/record.ts";
import { movesOf, readClaim, sandboxIdOf } from "../store/record.ts";
import { isResuming } from "../store/whereabouts.ts";
import type { LifecycleStep } from "./lifecycle-plan.ts";
import { nextStep } from "./lifecycle-plan.ts";

const ALIGN_AGAIN_MS = 2000;
/** They write nothing, so no event starts the next pass. */
const AGENT_STEPS = ["checkAgent", "alignAgent"];

export function runLifecycles(leader: Leader, inputs: Services): void {
  const { agents, pauses } = inputs;
  const { pools } = inputs.catalog;
  const { cache } = inputs.store;
  const measure = recordEndings(leader, inputs);
  const checkedAgents = new Set<string>();
  const alignedTurns = new Map<string, number>();

  async function reconcile(key: string, pass: Pass): Promise<Requeue | undefined> {
    const pod = cache.pods.get(key);
    const claimed = pod && (cache.verified(pod) ?? readClaim(pod));
    const pool = pod && pools.get(poolKeys(pod)[0] ?? "");
    if (!claimed || !pool || (pool.spec.paused && !pool.metadata.deletionTimestamp))
      return undefined;
    const now = leader.clock.now();
    const step = nextStep(claimed, {
      now,
      recyclesInPlace: pool.spec.recycle === "InPlace" && !pool.metadata.deletionTimestamp,
      maxLifetime: pool.spec.maxLifetime,
      isAgentChecked: checkedAgents.has(key),
      alignedTurn: claimed.sandbox.tokens ? alignedTurns.get(key) : claimed.sandbox.turn,
      hasMovedOn: cache
        .claimsOf(claimed.sandbox.id)
        .some((other) => !isResuming(other) && movesOf(other) > movesOf(claimed)),
    });
    if (step.kind === "wait") return { requeueAfterMs: step.until && step.until - now };
    await take(step, claimed, pool, pass);
    if (step.kind === "alignAgent" && alignedTurns.get(key) !== claimed.sandbox.turn)
      return { requeueAfterMs: ALIGN_AGAIN_MS };
    return AGENT_STEPS.includes(step.kind) ? { requeueAfterMs: 0 } : undefined;
  }

  async function take(
    step: Exclude<LifecycleStep, { kind: "wait" }>,
    claimed: ClaimedPod,
    pool: SandboxPool,
    { kube, signal }: Pass,
  ): Promise<unknown> {
    const { sandbox, pod } = claimed;
    const store = inputs.store.using(kube);
    if (claimed.isReleased) await store.discardOutdated(sandbox.id);
    if (claimed.isReleased) await measure(sandbox, signal);
    const remove = () => kube.delete(Pods, pod, { ifUnchanged: true });
    switch (step.kind) {
      case "release": {
        const { status, reason, message } = step.ending;
        await store.endIfUnchanged(sandbox, step.ending);
        if (status === "Failed")
          leader.events.warning(
            pool,
            reason,
            `The sandbox in the Pod ${pod.metadata.name} ended. ${message}`,
          );
        return undefined;
      }
      case "checkAgent": {
        // Only the agent's own word that it has no such sandbox ends it. Silence proves nothing.
        const isUnknown =
          sandbox.tokens &&
          (await agents.metrics(sandbox, signal).then(
            (found) => !found,
            () => false,
          ));
        return isUnknown
          ? store.endIfUnchanged(sandbox, startupTimeout(sandbox))
          : checkedAgents.add(keyOf(pod.metadata));
      }
      case "pause":
        return pauses.pauseIfUnchanged(store, sandbox);
      case "alignAgent":
        // An agent that is silent must not hold up its sandbox's timeouts, so this is no failure.
        return agents
          .align(sandbox, AbortSignal.any([signal, AbortSignal.timeout(ALIGN_AGAIN_MS)]))
          .then(
            () => alignedTurns.set(keyOf(pod.metadata), sandbox.turn),
            (err: unknown) =>
              leader.log.debug(
                { err, sandbox: sandbox.id },
                "An agent was not told of a pause or resume",
              ),
          );
      case "delete":
        return remove();
      case "swapBack":
        return store.write(pod, step.change);
      case "makeIdle": {
        leader.assertLeading();
        const isClean =
          !step.resetAgent ||
          (sandbox.tokens && (await agents.reset(sandbox, signal).catch(() => false)));
        return isClean ? store.write(pod, idleChange(claimed)) : remove();
      }
    }
  }

  const needs = [cache.pods, pools, cache.snapshots.informer, cache.signing.keys.secrets];
  const controller = new Controller(leader, { name: "sandbox", workers: 16, needs }, reconcile);
  cache.pods.subscribe((next, previous) => {
    const id = sandboxIdOf(next);
    if (previous && sandboxIdOf(previous) !== id)
      for (const known of [checkedAgents, alignedTurns]) known.delete(keyOf(previous.metadata));
    // With the Pod that a sandbox has left, if it is changing Pods.
    for (const { metadata } of id ? cache.podsWithId(id) : []) controller.enqueue(keyOf(metadata));
  }, leader.signal);
  pools.subscribe((next, previous) => {
    if (!next || next.metadata.generation === previous?.metadata.generation) return;
    for (const pod of cache.podsOf(keyOf(next.metadata))) controller.enqueue(keyOf(pod.metadata));
  }, leader.signal);
}
