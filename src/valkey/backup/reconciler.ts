// One pass over a ValkeyBackup: take it if the store does not have it, and otherwise see that it is whole.

import { keyOf } from "../../kube/resource.ts";
import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { healthOf, ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { Stall, stallOf } from "../../runtime/controller/outcomes.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import type { ValkeyContext } from "../context.ts";
import { isRestoring } from "../restore/gate.ts";
import { type ValkeyBackup, ValkeyBackups } from "./kind.ts";
import { SCHEDULED_BY_LABEL, surplusFor } from "./retention.ts";
import { DAMAGED, type Manifest, StoredBackup, sizeOf } from "./stored.ts";
import { takeBackup } from "./take.ts";
import { type DataInstance, NotNow, Visit } from "./visit.ts";

const WAIT_MS = 2000;
const RECHECK_MS = 3_600_000;
/** Each attempt forks the servers. */
const RETRY_MS = [5000, 600_000] as const;

export class BackupReconciler {
  readonly #failures = new Map<string, number>();

  constructor(readonly context: ValkeyContext) {}

  async reconcile(backup: ValkeyBackup, pass: Pass): Promise<Outcome<ValkeyBackup>> {
    const key = keyOf(backup.metadata);
    const stored = new StoredBackup(this.context.objects, backup.metadata);
    const { instance } = backup.spec;
    try {
      const outcome = await (instance && !backup.status?.takenAt
        ? this.#take(backup, stored, pass)
        : this.#check(backup, stored, pass));
      this.forget(key);
      return outcome;
    } catch (error) {
      pass.signal.throwIfAborted();
      if (error instanceof NotNow)
        return {
          health: reconciling("WaitingForInstance", error.message),
          requeueAfterMs: WAIT_MS,
        };
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      const stall = stallOf(error);
      if (!stall) pass.log.warn({ err: error, failures }, "A backup failed; will retry");
      const retrying = reconciling("Retrying", `The last attempt failed: ${messageOf(error)}`);
      // A store that cannot be reached says nothing about a backup that is in it.
      const known = backup.status?.takenAt ? healthOf(backup.status.conditions) : undefined;
      const requeueAfterMs = backoffMs(failures, ...RETRY_MS);
      return { health: stall ?? known ?? retrying, requeueAfterMs };
    }
  }

  /** A finished backup stays, unless the user said otherwise. What an unfinished one stored does not. */
  async finalize({ metadata, spec, status }: ValkeyBackup): Promise<"done"> {
    const isKept = spec.retain !== false;
    if (!status?.id || (isKept && status.takenAt)) return "done";
    const stored = new StoredBackup(this.context.objects, metadata);
    // davit may have been killed between the manifest and the status.
    if (!isKept || (await stored.manifest())?.id !== status.id) await stored.delete(status.id);
    return "done";
  }

  forget(key: string): void {
    this.#failures.delete(key);
  }

  async #take(backup: ValkeyBackup, stored: StoredBackup, pass: Pass) {
    const { caches } = this.context;
    const { uid: id } = backup.metadata;
    const refuseIfTaken = async (): Promise<Manifest | undefined> => {
      const present = await stored.manifest();
      if (!present || present.id === id) return present;
      const message = `The object store has a backup of this name, from ${present.takenAt}, which is never overwritten. Choose another name, or leave out spec.instance to stand for that one.`;
      throw new Stall("NameTaken", message);
    };
    const finished = await refuseIfTaken();
    if (finished) return this.#check(backup, stored, pass);

    await using visit = new Visit(this.context, this.#instanceOf(backup), pass);
    const note = async (status: object): Promise<void> => {
      const patch = { metadata: { uid: id }, status };
      const options = { subresource: "status" };
      caches.backups.absorb(await pass.kube.patch(ValkeyBackups, backup.metadata, patch, options));
    };
    await note({ id });
    await stored.delete(id);
    let bytes = 0;
    visit.keepReporting(async () => {
      const { metadata, status } = caches.backups.get(backup.metadata) ?? {};
      if (metadata?.uid !== id || metadata.deletionTimestamp)
        visit.end(new NotNow("The backup is being deleted."));
      else if (bytes !== (status?.bytes ?? 0)) await note({ bytes });
    });
    const onBytes = (count: number) => (bytes += count);
    const manifest = await takeBackup(visit, { stored, id, onBytes }).catch(async (error) => {
      // A leader that has lost the Lease must leave its successor's bytes alone.
      if (!pass.signal.aborted) await stored.delete(id).catch(() => undefined);
      throw error;
    });
    // Another Kubernetes cluster may share the store.
    await refuseIfTaken();
    visit.instance.guard();
    await stored.seal(manifest);
    await visit[Symbol.asyncDispose]();
    // Every part was read back as it was written.
    await this.#prune(backup, manifest, pass, async () => void (await stored.requireManifest()));
    return outcomeOf(manifest);
  }

  #instanceOf({ metadata: { namespace }, spec }: ValkeyBackup): DataInstance {
    const { kind = "", name = "" } = spec.instance ?? {};
    const found = this.context.caches.dataInstance(kind, { namespace, name });
    if (!found || found.metadata.deletionTimestamp)
      throw new Stall("InstanceNotFound", `The ${kind} ${name} does not exist.`);
    if (found.spec.suspend) throw new NotNow(`${name} is suspended.`);
    if (isRestoring(found)) throw new NotNow(`${name} is being restored.`);
    return found;
  }

  async #check(backup: ValkeyBackup, stored: StoredBackup, pass: Pass) {
    const manifest = await stored.requireManifest();
    if (manifest.id !== (backup.status?.id ?? manifest.id))
      throw new Stall("BackupNotFound", `${stored.manifestKey} is now another backup's.`);
    const verify = () => stored.verify(manifest, pass.signal);
    const wasDamaged = healthOf(backup.status?.conditions)?.reason === DAMAGED;
    try {
      await (wasDamaged ? verify() : stored.checkPresent(manifest));
      await this.#prune(backup, manifest, pass, verify);
      return outcomeOf(manifest);
    } catch (error) {
      if (!(error instanceof Stall)) throw error;
      // With its id in the status, even a damaged backup can be deleted.
      return { ...outcomeOf(manifest), health: stalled(error.reason, error.message) };
    }
  }

  async #prune(
    backup: ValkeyBackup,
    { takenAt, source }: Manifest,
    { kube }: Pass,
    verify: Verify,
  ) {
    const { caches } = this.context;
    const { namespace, labels } = backup.metadata;
    const owner = caches.dataInstance(source.kind, { namespace, name: source.name });
    if (!owner?.spec.backup || owner.spec.paused) return;
    if (owner.metadata.uid !== labels?.[SCHEDULED_BY_LABEL]) return;
    const inUse = [...caches.clusters.list(), ...caches.failovers.list()]
      .filter((it) => it.metadata.namespace === namespace && isRestoring(it))
      .map(({ spec }) => spec.restoreFrom?.backup);
    const surplus = surplusFor(
      { ...backup, status: { takenAt } },
      caches.backupsScheduledBy(owner),
      owner.spec.backup.keepLast,
    ).filter(({ metadata }) => !inUse.includes(metadata.name));
    if (surplus.length > 0) await verify();
    for (const { metadata } of surplus) {
      // On this condition, a backup whose label has just been taken off stays.
      const { resourceVersion } = metadata;
      const patch = { metadata: { resourceVersion }, spec: { retain: false } };
      await kube.delete(ValkeyBackups, await kube.patch(ValkeyBackups, metadata, patch));
    }
  }
}

type Verify = () => Promise<void>;

function outcomeOf(manifest: Manifest): Outcome<ValkeyBackup> {
  const { id, takenAt, version, source, shards } = manifest;
  const keys = shards.reduce((sum, shard) => sum + shard.keys, 0);
  const pods = shards.map(({ pod }) => pod);
  return {
    health: ready(`The data of ${source.name} is stored.`),
    status: { id, takenAt, version, source, keys, pods, bytes: sizeOf(manifest) },
    requeueAfterMs: RECHECK_MS,
  };
}
