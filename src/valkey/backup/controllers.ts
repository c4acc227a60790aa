// Starts the controllers of backups and restores. They are apart from the instances' own, since one
// of their passes can take hours.

import type { Informer } from "../../kube/informer.ts";
import { keyOf } from "../../kube/resource.ts";
import { Controller } from "../../runtime/controller/controller.ts";
import { reconcileKind } from "../../runtime/controller/reconciler.ts";
import { identityOf } from "../../runtime/ownership/marks.ts";
import type { Syncing } from "../../runtime/part.ts";
import type { ValkeyContext } from "../context.ts";
import { Restorer } from "../restore/restorer.ts";
import { agesOf } from "./ages.ts";
import { ValkeyBackups } from "./kind.ts";
import { backupAges } from "./metrics.ts";
import { BackupReconciler } from "./reconciler.ts";
import type { DataInstance } from "./visit.ts";

const PASS_MS = 6 * 3_600_000;

export function startBackupControllers(context: ValkeyContext, needs: readonly Syncing[]): void {
  const { leader, caches } = context;
  // A normal stop waits for passes. These are taken up by the next leader instead.
  const stopping = new AbortController();
  leader.onDrain(async () => stopping.abort());
  const options = { needs, timeoutMs: PASS_MS, until: stopping.signal, groupOf: namespaceIn };

  const reconciler = new BackupReconciler(context);
  const backups = reconcileKind(leader, ValkeyBackups, {
    ...options,
    reconcile: (backup, pass) => reconciler.reconcile(backup, pass),
    finalize: (backup) => reconciler.finalize(backup),
    forget: (key) => reconciler.forget(key),
  });
  const restorer = new Restorer(context);
  const restores = new Controller(
    leader,
    { ...options, name: "valkeyrestore", workers: 2 },
    (key, pass) => restorer.run(key, pass),
  );

  for (const cache of [caches.clusters, caches.failovers] as unknown as Informer<DataInstance>[]) {
    cache.subscribe((next, previous) => {
      const isEdited = next?.metadata.generation !== previous?.metadata.generation;
      const [phase, before] = [next, previous].map((it) => it?.status?.restore?.phase);
      const changed = next ?? previous;
      const isNews = phase !== before || (isEdited && phase === "Loading");
      if (changed && isNews) restores.enqueue(identityOf(changed));
      if (!next || next.spec.backup?.keepLast === previous?.spec.backup?.keepLast) return;
      for (const { metadata } of caches.backupsScheduledBy(next)) backups.enqueue(keyOf(metadata));
    }, restores.signal);
  }

  backupAges.read = () => {
    if (leader.signal.aborted || !caches.backups.synced) return [];
    const instances = [...caches.clusters.list(), ...caches.failovers.list()];
    return agesOf(instances, caches.backups.list(), leader.clock.now());
  };
}

/** Keys end in `namespace/name`. */
function namespaceIn(key: string): string {
  return key.split("/").at(-2) ?? "";
}
