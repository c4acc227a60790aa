// Takes each SandboxSnapshot to its end, and deletes its bytes with it.

import { keyOf } from "../../kube/resource.ts";
import { deleteBlob } from "../../objects/blobs.ts";
import { ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { type Outcome, reconcileKind } from "../../runtime/controller/reconciler.ts";
import type { Leader } from "../../runtime/part.ts";
import { type SandboxSnapshot, SandboxSnapshots } from "../kinds.ts";
import { ENDINGS } from "../model/sandbox.ts";
import type { Services } from "../services.ts";
import { storedOf } from "../store/stored.ts";
import { SandboxBuilds } from "../template/kind.ts";
import { Heartbeats } from "./heartbeats.ts";
import { latestByName } from "./snapshots.ts";
import { ABANDONED_MS } from "./storage.ts";

const RECHECK_BUILDS_MS = 6 * 3_600_000;
const GOING = { health: reconciling("Deleting", "It is of no more use.") };

export function runSnapshots(leader: Leader, { storage, store: own }: Services): void {
  const { cache } = own;
  const { snapshots } = cache;
  const { clock } = leader;
  const heartbeats = new Heartbeats(clock);

  async function reconcile(
    { metadata }: SandboxSnapshot,
    { kube }: Pass,
  ): Promise<Outcome<SandboxSnapshot>> {
    // As it was signed.
    const snapshot = snapshots.informer.get(metadata) as SandboxSnapshot;
    const { spec } = snapshot;
    const store = own.using(kube);
    if (!snapshots.isSigned(snapshot))
      return {
        health: stalled(
          "Unverified",
          "It is not signed with davit's signing key, and is never used. Restore that key, or delete it.",
        ),
        requeueAfterMs: 60_000,
      };
    if (!spec.sha256) return watchUpload(snapshot, kube);

    await store.discardOutdated(spec.sandbox);
    for (const replaced of replacedBy(snapshot)) await snapshots.discard(kube, replaced);
    const leftMs = Date.parse(spec.expiresAt ?? "") - clock.now();
    if (!(leftMs <= 0))
      return {
        health: ready(`${spec.size} bytes are stored.`),
        requeueAfterMs: leftMs || undefined,
      };
    if (await isTemplate(snapshot, kube))
      return { health: ready("A template starts from it."), requeueAfterMs: RECHECK_BUILDS_MS };
    const sandbox = cache.get(spec.sandbox);
    const stands = sandbox && storedOf(sandbox)?.snapshot === snapshot;
    if (
      spec.purpose === "Pause" &&
      (!stands || cache.claimsOf(spec.sandbox).some((it) => !it.sandbox.ending))
    )
      // It is being resumed, or its frozen Pod has the say.
      return { health: ready("Its retention has passed."), requeueAfterMs: ABANDONED_MS };
    await snapshots.discard(kube, snapshot, true);
    if (stands) cache.noteEndedInStorage(sandbox, ENDINGS.expired);
    return GOING;
  }

  async function watchUpload(
    snapshot: SandboxSnapshot,
    kube: Pass["kube"],
  ): Promise<Outcome<SandboxSnapshot>> {
    if (heartbeats.silenceMs(keyOf(snapshot.metadata), snapshot.status?.uploadedAt) < ABANDONED_MS)
      return {
        health: reconciling("Uploading", "Its bytes are being stored."),
        requeueAfterMs: ABANDONED_MS / 6,
      };
    await snapshots.discard(kube, snapshot, true);
    return GOING;
  }

  /** Those of its name that are not the latest, which may be itself. */
  function replacedBy({ metadata, spec: { name } }: SandboxSnapshot): SandboxSnapshot[] {
    if (!name) return [];
    const named = snapshots
      .inNamespace(metadata.namespace)
      .filter((it) => it.spec.name === name && snapshots.isUsable(it));
    const [latest] = latestByName(named);
    return named.filter((it) => it !== latest);
  }

  reconcileKind(leader, SandboxSnapshots, {
    needs: [cache.pods, cache.signing.keys.secrets],
    reconcile,
    async finalize(snapshot) {
      // An unsigned one may name another tenant's bytes. What nobody names is swept.
      if (!storage.objects || !snapshots.isSigned(snapshot)) return "done";
      leader.assertLeading();
      await deleteBlob(storage.objects, snapshot.spec.object);
      return "done";
    },
    forget: heartbeats.forget,
  });
}

async function isTemplate(
  { metadata, spec }: SandboxSnapshot,
  kube: Pass["kube"],
): Promise<boolean> {
  if (spec.purpose !== "Build") return false;
  const builds = await kube.list(SandboxBuilds, { namespace: metadata.namespace });
  return builds.some((build) => build.spec.snapshot === metadata.name);
}
