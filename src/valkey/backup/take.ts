// Streams each shard's snapshot into the object store.
//
// The shards are read at different moments, so a key that changed shards in between would be in two
// files or in none. The visit keeps davit from moving slots, and a second look at the end catches a
// move that had just been decided, or that someone else made.

import pLimit from "p-limit";
import { instant } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { inParallel } from "../../lib/parallel.ts";
import { StoreError } from "../../objects/store.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { fetchRdb } from "../rdb/fetch.ts";
import type { LiveMember } from "../servers/member.ts";
import { formatRanges } from "../slots/slot-set.ts";
import { mebibytes } from "../steps/room.ts";
import { type DataShard, isUnmoved, sourceOf } from "./shards.ts";
import { FORMAT, type Manifest, type StoredBackup } from "./stored.ts";
import type { DataInstance, Visit } from "./visit.ts";

/** In the whole process. Each holds a few parts in memory. */
const STREAMS_AT_ONCE = 4;
const turns = pLimit(STREAMS_AT_ONCE);

/** What a new instance needs in order to hold the same data as safely. */
const CARRIED = [
  ...["image", "imagePullPolicy", "imagePullSecrets", "securityContext", "resources"],
  ...["shards", "replicasPerShard", "replicas", "config", "modules", "storage"],
];

export async function takeBackup(
  visit: Visit,
  { stored, id, onBytes }: { stored: StoredBackup; id: string; onBytes(count: number): void },
): Promise<Manifest> {
  const { instance, signal, context } = visit;
  const takenAt = instant(context.leader.clock.now());
  const { servers, shards } = await visit.settled();
  const reads = shards.map((shard, index) => ({ index, shard, from: source(visit, shard) }));
  const copy = async ({ index, shard, from }: (typeof reads)[number]) => {
    const { pod, server, internal } = from;
    signal.throwIfAborted();
    if (!internal) throw new Error(`${pod} has no address`);
    if (from !== shard.primary) await visit.caughtUp(servers, from, shard.primary);
    const chunks = async function* () {
      for await (const chunk of fetchRdb(servers.addressOf(internal), server.version, signal)) {
        onBytes(chunk.length);
        yield chunk;
      }
    };
    const blob = await stored.writeShard(id, index, chunks()).catch((error: unknown) => {
      if (error instanceof StoreError || signal.aborted) throw error;
      throw new Error(`${pod} did not send all of its data: ${messageOf(error)}.`);
    });
    const slots = shard.slots && formatRanges(shard.slots);
    return { pod, keys: shard.primary.server.keys, slots, ...blob };
  };
  const written = await inParallel(reads, STREAMS_AT_ONCE, (read) =>
    turns(copy, read).catch((error: Error) => {
      // The other shards need not fork.
      visit.end(error);
      throw error;
    }),
  );
  if (!isUnmoved(shards, (await visit.settled()).shards))
    throw new Error("Slots moved, or a primary changed, while the shards were read.");
  const version = reads[0]?.from.server.version ?? "";
  return {
    format: FORMAT,
    id,
    takenAt,
    version,
    source: describe(instance.object),
    shards: written,
  };
}

function source({ instance }: Visit, shard: DataShard): LiveMember {
  const found = sourceOf(shard, instance.spec.storage !== undefined);
  if (found) return found;
  const { pod, server } = shard.primary;
  const message = `${pod} has the only copy of ${mebibytes(server.usedMemory)}, and a fork for the backup could take it past its memory limit. Copy the data off at a quiet time, or keep it under 45% of the limit.`;
  throw new Stall("InsufficientMemory", message);
}

function describe({ kind, metadata: { name, uid }, spec }: DataInstance): Manifest["source"] {
  const carried = Object.fromEntries(Object.entries(spec).filter(([key]) => CARRIED.includes(key)));
  // A certificate in a Secret names this instance's hosts, and so cannot serve another.
  const tls = spec.tls && { tls: spec.tls.secretName ? {} : spec.tls };
  return { kind: kind as Manifest["source"]["kind"], name, uid, spec: { ...carried, ...tls } };
}
