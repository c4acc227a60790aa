// Moves the files of a sandbox that has been frozen for its pool's `keepPodFor` to storage, and
// gives its Pod back.
//
// The Pod is released only after the snapshot is verified and marked whole, and only if it is
// still as it was then. A resume that comes first changes the Pod, and so wins.

import { Pods } from "../../kube/builtin.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { instant } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import { Controller, type Pass, type Requeue } from "../../runtime/controller/controller.ts";
import type { Leader } from "../../runtime/part.ts";
import { SandboxError } from "../model/errors.ts";
import { ENDINGS, type PlacedSandbox } from "../model/sandbox.ts";
import type { Services } from "../services.ts";
import { recordChange } from "../store/changes.ts";
import { isFrozen, poolKeys } from "../store/pods.ts";
import { pausedRecordOf } from "../store/stored.ts";
import { MAX_TRANSFER_MS, type Upload } from "./storage.ts";

const FIRST_RETRY_MS = 2000;
const LONGEST_RETRY_MS = 900_000;

export function runOffloads(
  leader: Leader,
  { catalog: { pools }, storage, rollout, ...inputs }: Services,
): void {
  const { cache } = inputs.store;
  const { snapshots } = cache;
  /** Kept here, since the failure's own write to the Pod starts another pass at once. */
  const failures = new Map<string, { turn: number; count: number; retryAt: number }>();

  async function reconcile(key: string, pass: Pass): Promise<Requeue | undefined> {
    const pod = cache.pods.get(key);
    const sandbox = pod && cache.isCurrent(pod) ? cache.verified(pod)?.sandbox : undefined;
    const pool = pod && pools.get(poolKeys(pod)[0] ?? "");
    const keepPodFor = pool?.spec.snapshots?.keepPodFor;
    if (failures.get(key)?.turn !== sandbox?.turn) failures.delete(key);
    if (!sandbox?.pause || sandbox.ending || !pool || !keepPodFor || pool.spec.paused)
      return undefined;
    const now = leader.clock.now();
    const dueAt = Math.max(
      sandbox.pause.at + durationMs(keepPodFor),
      failures.get(key)?.retryAt ?? 0,
    );
    if (now < dueAt) return { requeueAfterMs: dueAt - now };
    try {
      return await offload(sandbox, pass);
    } catch (error) {
      if (!(error instanceof SandboxError) || cache.get(sandbox.id)?.turn !== sandbox.turn)
        throw error;
      const count = (failures.get(key)?.count ?? 0) + 1;
      const requeueAfterMs = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** (count - 1));
      failures.set(key, {
        turn: sandbox.turn,
        count,
        retryAt: leader.clock.now() + requeueAfterMs,
      });
      pass.log.warn({ err: error, sandbox: sandbox.id }, "A paused sandbox stays in its Pod");
      leader.events.warning(
        pool,
        "NotStored",
        `The paused sandbox in the Pod ${sandbox.placement.name} stays there. ${error.message}`,
      );
      await inputs.store.using(pass.kube).update(sandbox, (current) => {
        const { pause } = current.record;
        const isNews =
          pause && current.sandbox.turn === sandbox.turn && pause.problem !== error.message;
        return isNews
          ? recordChange(current, { pause: { ...pause, problem: error.message } })
          : undefined;
      });
      return { requeueAfterMs };
    }
  }

  async function offload(
    frozen: PlacedSandbox,
    { kube, signal }: Pass,
  ): Promise<Requeue | undefined> {
    const { id, namespace, turn } = frozen;
    await rollout.requireDone();
    const upload = await earlierUpload(frozen, kube);
    if (upload === "wait") return { requeueAfterMs: FIRST_RETRY_MS };
    if (!upload) await inputs.agents.align(frozen, signal);
    const done =
      upload ??
      (await storage.upload(frozen, {
        purpose: "Pause",
        record: pausedRecordOf(frozen),
        kube,
        signal,
      }));

    const usage = await inputs.agents.usage(frozen, signal);
    // Read afresh: a whole snapshot stands for the sandbox if its Pod is lost.
    const pod = await kube.get(Pods, { namespace, name: frozen.placement.name });
    const current = pod && cache.verified(pod)?.sandbox;
    if (current?.id !== id || current.state !== "paused" || current.turn !== turn) {
      if (!upload) await storage.abandon(kube, done.snapshot);
      return undefined;
    }
    const expiresAt = current.pause?.expiresAt;
    await storage.seal(kube, done, {
      record: pausedRecordOf(current, usage),
      expiresAt: expiresAt === undefined ? undefined : instant(expiresAt),
    });
    await inputs.store.using(kube).endIfUnchanged(current, ENDINGS.stored);
    return undefined;
  }

  /** Only this controller stores pauses, so one that is not whole was left by a failure or a former leader. */
  async function earlierUpload(
    { id, turn }: PlacedSandbox,
    kube: Pass["kube"],
  ): Promise<Upload | "wait" | undefined> {
    const earlier = snapshots
      .pausesOf(id)
      .filter(({ sandbox }) => sandbox.turn === turn)
      .map(({ snapshot }) => snapshot);
    for (const snapshot of earlier) {
      const { size = 0, sha256 } = snapshot.spec;
      if (sha256 && snapshots.isUsable(snapshot)) return { snapshot, blob: { size, sha256 } };
      await snapshots
        .discard(kube, snapshot, true)
        .catch((error) => hasStatus(error, 409) || Promise.reject(error));
    }
    // While the store is away their finalizers stay, and each try would add another.
    return earlier.length > 0 ? "wait" : undefined;
  }

  const controller = new Controller(
    leader,
    {
      name: "sandboxoffload",
      groupOf: (key) => refOf(key).namespace ?? "",
      workers: 2,
      timeoutMs: 2 * MAX_TRANSFER_MS,
      needs: [cache.pods, pools, snapshots.informer, cache.signing.keys.secrets],
    },
    reconcile,
  );
  controller.follow(cache.pods, (pod) => (isFrozen(pod) ? [keyOf(pod.metadata)] : []));
  pools.subscribe((next, previous) => {
    if (!next || next.metadata.generation === previous?.metadata.generation) return;
    for (const pod of cache.podsOf(keyOf(next.metadata)).filter(isFrozen))
      controller.enqueue(keyOf(pod.metadata));
  }, leader.signal);
}
