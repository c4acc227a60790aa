// Brings a paused sandbox back from storage, into a warm Pod.
//
// There is no lock. Any replica may claim a Pod and restore the files, with no process running and
// no route. Then it writes that Pod's UID into the snapshot, on the condition that no other live
// Pod's is there. Only that winner is started, by whichever replica sees it, and only once it runs
// is the snapshot deleted. So a replica may die at any step, and the sandbox is never on two Pods.

import { SandboxError } from "../model/errors.ts";
import { type ResumeTerms, timeoutsAfter } from "../model/pause.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { OnProgress } from "../model/snapshot.ts";
import { DAVIT, type SandboxService } from "../service/sandboxes.ts";
import { podTermsOf, type StoredSandbox, storedOf } from "../store/stored.ts";
import type { SnapshotStorage } from "./storage.ts";

interface Resume {
  readonly done: Promise<PlacedSandbox | undefined>;
  readonly listeners: Set<OnProgress>;
}

export class Resumer {
  readonly #underWay = new Map<string, Resume>();

  constructor(
    readonly sandboxes: SandboxService,
    readonly storage: SnapshotStorage,
    readonly stopping: AbortSignal,
  ) {}

  /**
   * Undefined if somebody else changed the sandbox first. It goes on when its caller hangs up, so
   * that a client whose timeout is too short for the files gets there by asking again.
   */
  resume(
    sandbox: Sandbox,
    terms: ResumeTerms,
    onProgress?: OnProgress,
  ): Promise<PlacedSandbox | undefined> {
    const { done, listeners } = this.#underWay.getOrInsertComputed(sandbox.id, () => {
      const listeners = new Set<OnProgress>();
      const tell: OnProgress = (progress) => {
        for (const listener of listeners) listener(progress);
      };
      const work = this.#resume(storedOf(sandbox) as StoredSandbox, terms, tell);
      return { listeners, done: work.finally(() => this.#underWay.delete(sandbox.id)) };
    });
    if (onProgress) listeners.add(onProgress);
    return done;
  }

  async #resume(
    { sandbox, snapshot }: StoredSandbox,
    terms: ResumeTerms,
    onProgress: OnProgress,
  ): Promise<PlacedSandbox | undefined> {
    const { store, claimer } = this.sandboxes;
    const { cache } = store;
    const { id, namespace } = sandbox;
    const { resumedIn } = snapshot.spec;
    const over = new AbortController();
    const signal = AbortSignal.any([over.signal, this.stopping]);
    if (resumedIn) {
      if ((await cache.reread(id, namespace))?.placement) return undefined;
      const winner = cache
        .claimsOf(id)
        .find((it) => it.pod.metadata.uid === resumedIn && !it.sandbox.ending);
      if (winner) return claimer.finish(winner.sandbox, { restore: true, signal });
    }

    const lost = new SandboxError("CONFLICT", "The sandbox was resumed or ended elsewhere.");
    let hasWon = false;
    cache.watch(
      id,
      () => !hasWon && cache.get(id)?.state !== "paused" && over.abort(lost),
      over.signal,
    );
    const files = this.storage.restoreOf(snapshot, onProgress);
    const run = async (restored: PlacedSandbox, until: AbortSignal): Promise<void> => {
      await files.run(restored, until);
      const { uid } = restored.placement;
      hasWon = true;
      // The Pod that `resumedIn` named has ended without running, so it can be replaced.
      const written = await cache.snapshots.update(store.kube, snapshot, ({ spec }) =>
        spec.resumedIn === resumedIn ? { resumedIn: uid } : undefined,
      );
      if (written?.spec.resumedIn !== uid) throw lost;
    };
    const { pool, access, internet, egress, metadata, policy, options } = sandbox;
    const request = {
      pool,
      namespace,
      access,
      internet,
      egress,
      metadata,
      policy,
      options,
      ...podTermsOf(sandbox),
      ...timeoutsAfter(sandbox, terms),
    };
    try {
      return await this.sandboxes.create(
        DAVIT,
        { ...request, restore: { ...files, resumes: sandbox, run } },
        signal,
      );
    } catch (error) {
      // The winner deletes the bytes, which a loser may still be reading.
      if (error === lost || (await cache.reread(id, namespace))?.state !== "paused")
        return undefined;
      if (error instanceof SandboxError && error.code === "POOL_NOT_FOUND")
        throw new SandboxError(
          "POOL_CLOSED",
          `The sandbox is in storage, and resumes once its pool is back. ${error.message}`,
        );
      throw error;
    } finally {
      over.abort();
    }
  }
}
