// Loads a backup into an instance whose restore is in the phase Loading; gate.ts says why that is safe.
//
// An attempt starts from nothing, and counts only if the same primaries were there throughout and
// their replicas have it all. So davit, a server or the store may fail at any point.

import type { JsonPatch } from "../../kube/client.ts";
import type { Resource } from "../../kube/resource.ts";
import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Pass, Requeue } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import type { RestoreStatus } from "../backup/fields.ts";
import { isUnmoved } from "../backup/shards.ts";
import { type Manifest, StoredBackup, sizeOf } from "../backup/stored.ts";
import { type DataInstance, NotNow, type Sight, Visit } from "../backup/visit.ts";
import { ValkeyClusters } from "../cluster/kind.ts";
import type { ValkeyContext } from "../context.ts";
import { ValkeyFailovers } from "../failover/kind.ts";
import { RdbError } from "../rdb/cursor.ts";
import { Loader, LoadRefused, outOfMemory } from "../rdb/loader.ts";
import { readRdb } from "../rdb/reader.ts";
import { parseRanges, SlotSet } from "../slots/slot-set.ts";
import { isRestoring, mayLoad } from "./gate.ts";

const WAIT_MS = 1000;
const RETRY_MS = [2000, 600_000] as const;
const FLUSH_MS = 600_000;

export class Restorer {
  readonly #failures = new Map<string, number>();

  constructor(readonly context: ValkeyContext) {}

  /** The key is `Kind/namespace/name`. */
  async run(key: string, pass: Pass): Promise<Requeue | undefined> {
    const [kind = "", namespace = "", name = ""] = key.split("/");
    const object = this.context.caches.dataInstance(kind, { namespace, name });
    const restore = object?.status?.restore;
    if (!object || !restore || !isWanted(object)) return void this.#failures.delete(key);
    if (restore.backup !== object.spec.restoreFrom?.backup) return { requeueAfterMs: WAIT_MS };
    try {
      await using visit = new Visit(this.context, object, pass);
      await load(visit, restore.backup);
      return undefined;
    } catch (error) {
      pass.signal.throwIfAborted();
      const problem = describeFailure(error);
      if (problem.reason === "Retrying")
        pass.log.warn({ err: error }, "A restore failed; will retry");
      if (!Bun.deepEquals(problem, restore.problem) || restore.size !== undefined)
        await record(pass, object, { backup: restore.backup, phase: "Loading", problem });
      if (error instanceof NotNow) return { requeueAfterMs: WAIT_MS };
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      return { requeueAfterMs: backoffMs(failures, ...RETRY_MS) };
    }
  }
}

function isWanted(object: DataInstance): boolean {
  const { spec, metadata } = object;
  return isRestoring(object) && !spec.paused && !spec.suspend && !metadata.deletionTimestamp;
}

async function load(visit: Visit, backup: string): Promise<void> {
  const { context, instance, signal } = visit;
  const { object, pass } = instance;
  const stored = new StoredBackup(context.objects, instance.ref(backup));
  const manifest = await findManifest(visit, stored, backup);
  await stored.checkPresent(manifest);
  const before = await visit.settled((sight) => whyNotYet(visit, sight));
  const { servers, shards } = before;
  const progress = { backup, phase: "Loading" as const, bytes: 0, size: sizeOf(manifest) };
  // The cache may be behind. This write fails unless the API server too says Loading.
  await record(pass, object, progress);
  for (const { primary } of shards) {
    instance.guard();
    await servers.connection(primary.pod).all(
      [
        ["FLUSHALL", "SYNC"],
        ["FUNCTION", "FLUSH"],
      ],
      {
        timeoutMs: FLUSH_MS,
      },
    );
  }
  visit.keepReporting(async () => {
    const { current } = visit;
    if (
      !current ||
      !isWanted(current) ||
      current.metadata.generation !== object.metadata.generation
    )
      visit.end(new NotNow("The spec has changed, so the restore starts again."));
    else await record(pass, object, progress);
  });

  const primaries = shards.flatMap(({ primary: { pod, internal }, slots }) =>
    internal ? [{ pod, slots, address: servers.addressOf(internal) }] : [],
  );
  using loader = await Loader.open(primaries, signal);
  for (const [index, { slots }] of manifest.shards.entries()) {
    const parts = async function* () {
      for await (const part of stored.readShard(manifest, index)) {
        instance.guard();
        yield part;
        progress.bytes += part.length;
      }
    };
    const owned = slots === undefined ? undefined : SlotSet.of(parseRanges(slots));
    await loader.load(readRdb(parts(), { verify: false }), owned);
  }
  await confirm(visit, before);
  await record(pass, object, { ...progress, phase: "Complete" });
  if (loader.hasModuleData) {
    const message = `${backup} has module data that belongs to no key, such as a search index. That is not restored.`;
    instance.warn("ModuleDataSkipped", message);
  }
}

async function findManifest({ context, instance }: Visit, stored: StoredBackup, name: string) {
  const { spec, status } = context.caches.backups.get(instance.ref(name)) ?? {};
  const manifest: Manifest | undefined = await stored.manifest();
  if (!manifest && spec?.instance && !status?.takenAt)
    throw new NotNow(`The ValkeyBackup ${name} is not finished.`);
  return manifest ?? stored.requireManifest();
}

function whyNotYet({ instance: { spec } }: Visit, { shards }: Sight): string | undefined {
  // Waiting here would hold up the very move that is waited for.
  if ("shards" in spec && spec.shards !== shards.length) throw new NotNow("Slots are moving.");
  const open = shards.find(({ primary }) => !mayLoad(primary) || primary.outdated);
  return open && `${open.primary.pod} is not set up for the restore yet.`;
}

async function confirm(visit: Visit, before: Sight): Promise<void> {
  const { spec } = visit.instance;
  const replicas = "shards" in spec ? spec.replicasPerShard : spec.replicas;
  // A replica that fell behind has to sync in full, and starting again would only repeat that.
  const { servers, shards } = await visit.settled(({ shards: seen }) => {
    if (!isUnmoved(before.shards, seen))
      throw new Error("A primary changed while the keys were loaded.");
    const short = seen.find((shard) => shard.replicas.length < replicas);
    return short && `${short.primary.pod} lacks a replica in sync.`;
  }, Infinity);
  for (const [index, { primary, replicas: following }] of shards.entries()) {
    if (primary.server.evictedKeys !== before.shards[index]?.primary.server.evictedKeys)
      throw outOfMemory(primary.pod);
    for (const replica of following) await visit.caughtUp(servers, replica, primary);
  }
}

/** It changes only a restore of the same backup that is still Loading. */
async function record({ kube }: Pass, { kind, metadata }: DataInstance, restore: RestoreStatus) {
  const patch: JsonPatch = [
    { op: "test", path: "/metadata/uid", value: metadata.uid },
    { op: "test", path: "/status/restore/phase", value: "Loading" },
    { op: "test", path: "/status/restore/backup", value: restore.backup },
    { op: "replace", path: "/status/restore", value: restore },
  ];
  const resource: Resource = kind === ValkeyClusters.kind ? ValkeyClusters : ValkeyFailovers;
  await kube.patch(resource, metadata, patch, { subresource: "status" });
}

function describeFailure(error: unknown): NonNullable<RestoreStatus["problem"]> {
  const message = messageOf(error);
  if (error instanceof Stall || error instanceof LoadRefused)
    return { state: "stalled", reason: error.reason, message };
  if (error instanceof RdbError)
    return { state: "stalled", reason: "DataRefused", message: `The backup ${message}.` };
  if (error instanceof NotNow) return { state: "reconciling", reason: "Restoring", message };
  const failed = `The last attempt at the restore failed: ${message}`;
  return { state: "reconciling", reason: "Retrying", message: failed };
}
