// Restores a built template into a pool's idle Pods, and starts its server there.
//
// Such a Pod names its snapshot, and can be claimed only once it also names the container that the
// files went into. A container that restarts has lost them, and is restored again.

import type { Informer } from "../../kube/informer.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { Controller, type Pass } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import type { Leader } from "../../runtime/part.ts";
import type { SandboxPool } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import { AgentRefusal } from "../service/agent-client.ts";
import type { Services } from "../services.ts";
import { MAX_TRANSFER_MS } from "../snapshot/storage.ts";
import { preloadedChange } from "../store/changes.ts";
import { awaitsPreload, type Preload, preloadOf } from "../store/pods.ts";
import { placementOf } from "../store/record.ts";
import { type SandboxBuild, SandboxBuilds } from "./kind.ts";
import { preloadedBuild } from "./tags.ts";

export interface Preloads {
  readonly builds: Informer<SandboxBuild>;
  /** What the pool's new Pods are to hold. */
  of(pool: SandboxPool): Preload | undefined;
}

export function runPreloads(leader: Leader, { store, storage }: Services): Preloads {
  const { cache } = store;
  const builds = leader.watch(SandboxBuilds);
  const inNamespace = builds.index(({ metadata }) => [metadata.namespace], leader.signal);

  async function preload(key: string, { kube, signal }: Pass): Promise<undefined> {
    const pod = cache.pods.get(key);
    if (!pod || !awaitsPreload(pod)) return;
    const ref = { namespace: pod.metadata.namespace, name: preloadOf(pod)?.snapshot ?? "" };
    const snapshot = await cache.snapshots.informer.getOrFetch(kube, ref);
    const placed = { namespace: ref.namespace, placement: placementOf(pod), tokens: undefined };
    let problem: string | undefined;
    try {
      if (snapshot?.spec.purpose === "Build" && cache.snapshots.isUsable(snapshot))
        await storage.preload(snapshot, placed, signal);
      else problem = "The template's files have been deleted. Build it again.";
    } catch (error) {
      if (!(error instanceof SandboxError || error instanceof AgentRefusal)) throw error;
      problem = error.message;
    }
    // Not conditional: a conflict would cost the restore, and the change names its container.
    await store
      .using(kube)
      .annotate(pod, preloadedChange(pod, problem))
      .catch((error: unknown) => hasStatus(error, 404) || Promise.reject(error));
  }

  const controller = new Controller(
    leader,
    {
      name: "sandboxpreload",
      groupOf: (key) => refOf(key).namespace ?? "",
      workers: 3,
      timeoutMs: MAX_TRANSFER_MS,
      needs: [cache.pods, cache.snapshots.informer, cache.signing.keys.secrets],
    },
    preload,
  );
  controller.follow(cache.pods, (pod) => (awaitsPreload(pod) ? [keyOf(pod.metadata)] : []));

  return {
    builds,
    of({ metadata, spec }) {
      if (!spec.preload) return undefined;
      const { template, snapshot, pool } =
        preloadedBuild(inNamespace(metadata.namespace), spec.preload)?.spec ?? {};
      if (template && snapshot && pool) return { template, snapshot, pool };
      throw new Stall(
        "TemplateNotBuilt",
        `spec.preload names ${spec.preload}, which has no finished build in this namespace. Build it in another pool.`,
      );
    },
  };
}
