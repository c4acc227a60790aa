// One instance under chaos: its data, and how each step is done to it.

import { Pods, Services } from "../../src/kube/builtin.ts";
import { containerStatus } from "../../src/kube/pod-status.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { CONTAINER } from "../../src/valkey/instance/layout.ts";
import { parseInfo } from "../../src/valkey/protocol/info.ts";
import { batchOf, keySlots } from "../../src/valkey/slots/key-slots.ts";
import { kube } from "../support/cluster.ts";
import { patiently } from "../support/valkey.ts";
import { COMMON, contents, fill, onPrimaries } from "../valkey/rig.ts";
import { Ledger, LIBRARY, PREFIX } from "./ledger.ts";
import { choose, type Step } from "./series.ts";

/** A third shard gets only this many slots of each of the two, so that a step takes seconds. */
const MOVED = 16;
const HALF = 8192;

function layout(shards: number) {
  const moved = shards === 3 ? MOVED : 0;
  const slots = [
    { shard: 0, first: 0, last: HALF - moved - 1 },
    { shard: 1, first: HALF + moved, last: 2 * HALF - 1 },
    { shard: 2, first: HALF - moved, last: HALF + moved - 1 },
  ];
  return { shards, slots: slots.slice(0, shards) };
}

/** Two in three are in the slots that move. */
function hashTags(): string[] {
  const all = Array.from({ length: 20_000 }, (_, i) => String(i));
  const slots = keySlots(batchOf(all.map((tag) => Buffer.from(tag))));
  const moving = all.filter((_, i) => Math.abs((slots[i] ?? 0) - HALF) < MOVED);
  return [...moving.slice(0, 8), ...all.slice(0, 4)];
}

const storage = { capacity: "100Mi" };
/** With several databases slots move key by key, and with one atomically. */
export const SHAPES = [
  { name: "atomic", isCluster: true, databases: [0], spec: layout(2) },
  {
    name: "by-key",
    isCluster: true,
    databases: [0, 3],
    spec: { ...layout(2), storage, config: { ...COMMON.config, "cluster-databases": 4 } },
  },
  { name: "set", isCluster: false, databases: [0, 3], spec: {} },
];

export async function startSubject(rig, shape: (typeof SHAPES)[number]) {
  const { name, isCluster, databases, spec } = shape;
  const kind = isCluster ? ValkeyClusters : ValkeyFailovers;
  const instance = await rig.create(kind, name, { ...COMMON, ...spec });
  /** Without the ledgers' keys, and the libraries, which each server lists in its own order. */
  const atRest = (lines: string[]) => lines.filter((it) => /^\d/.test(it) && !it.includes(PREFIX));
  const data = atRest(await fill(instance, databases));
  await onPrimaries(instance, (all) =>
    Promise.all(
      all.map((it) =>
        it.all([
          ["FUNCTION", "LOAD", LIBRARY],
          ["WAIT", 1, 0],
        ]),
      ),
    ),
  );
  const ref = { ...instance.ref, name: isCluster ? name : `${name}-rw` };
  const host = (await kube.get(Services, ref)).spec.clusterIP;
  const service = { host, port: 6379, ...(await instance.login()) };
  const ledgers = databases.map((database) => new Ledger(service, database, hashTags()));
  return {
    ledgers,
    take: (step: Step) => take(rig, instance, step),
    async requireDataAtRest(): Promise<void> {
      if (!Bun.deepEquals(atRest(await contents(instance)), data))
        throw new Error(`${name}: a key that no writer touches has changed`);
    },
    async [Symbol.asyncDispose](): Promise<void> {
      for (const ledger of ledgers) await ledger[Symbol.asyncDispose]();
    },
  };
}

/** Resolves, with what it did, once the instance is whole again. */
async function take(rig, instance, { kind, pick }: Step): Promise<string> {
  const { spec, metadata } = await instance.read();
  const shard = choose([...Array(spec.shards ?? 1).keys()], pick);
  switch (kind) {
    case "shards":
    case "replicas": {
      const field = kind === "replicas" && spec.shards ? "replicasPerShard" : kind;
      const least = kind === "shards" ? 2 : 1;
      const count = spec[field] === least ? least + 1 : least;
      await instance.patch(kind === "shards" ? layout(count) : { [field]: count });
      await instance.untilCurrent();
      return count > least ? "scale-out" : "scale-in";
    }
    case "restart": {
      const uids = await instance.uids();
      await rig.cli("restart", metadata.name);
      await instance.untilReplaced(uids);
      return kind;
    }
    case "handover":
      await rig.cli("failover", metadata.name, ...(spec.shards ? ["--shard", `${shard}`] : []));
      break;
    case "eviction": {
      const pod = choose(await instance.pods(), pick);
      await patiently(() => kube.evict(Pods, pod));
      await instance.untilReplaced([pod.metadata.uid]);
      break;
    }
    case "crash": {
      const ref = { ...instance.ref, name: await instance.primary(shard) };
      const starts = async () => containerStatus(await kube.get(Pods, ref), CONTAINER).restartCount;
      const before = await starts();
      await instance.crash(ref.name);
      await patiently(async () => (await starts()) > before);
    }
  }
  await untilInSync(instance, spec.shards ?? 1);
  return kind;
}

/** The status can be Ready from before the step, so it must also agree with the servers. */
function untilInSync(instance, shards: number) {
  return patiently(async () => {
    const { nodes } = (await instance.untilCurrent()).status;
    for (const { pod, role } of nodes) {
      const server = parseInfo(await instance.ask(pod, "INFO"));
      if (server.role !== role || server.upstream?.up === false) return false;
    }
    return nodes.filter(({ role }) => role === "primary").length === shards;
  });
}
