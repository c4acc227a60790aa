// Ways to lose data just off the planned path.

import { afterAll, afterEach, beforeAll, expect, test } from "bun:test";
import { copyFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PersistentVolumeClaims } from "../../src/kube/builtin.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { kube, STATE } from "../support/cluster.ts";
import { output } from "../support/command.ts";
import { Handle, patiently, startValkeyRig, VALKEY } from "../support/valkey.ts";
import { startServer } from "../unit/valkey/local-server.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterEach(() => rig.clear());
afterAll(() => rig.stop());

test("a primary that wakes after it was replaced acknowledges no write", async () => {
  const monitor = { downAfter: "2s" };
  const set = await rig.create(ValkeyFailovers, "frozen", { image: VALKEY, monitor });
  await set.until();
  const old = await set.primary();
  using client = await set.connect(old);
  await set.crash(old, "SIGSTOP");
  await patiently(async () => (await set.primary()) !== old);
  const write = client.call(["SET", "late", 1], { timeoutMs: 200_000 }).catch(() => "refused");
  await set.crash(old, "SIGCONT");
  expect(await write).toBe("refused");
  await set.until();
  expect((await set.ask(old, "ROLE"))[0]).toBe("slave");
});

test.each([
  ["set", ValkeyFailovers, { replicas: 0 }, { replicas: 1 }],
  ["shard", ValkeyClusters, { shards: 1, replicasPerShard: 0 }, { replicasPerShard: 1 }],
])(
  "a lone, full %s outlives the fork for a replica under writes",
  async (name, kind, lone, more) => {
    const resources = { limits: { memory: "128Mi" } };
    // The fork lasts for long enough that every page is written to.
    const config = { "rdb-key-save-delay": 3000 };
    const instance = await rig.create(kind, name, { image: VALKEY, resources, config, ...lone });
    await instance.until();
    using server = await instance.connect(await instance.primary());
    const touchEveryPage = `for key = 1, 900 do
  for at = 79999, 0, -4000 do redis.call("SETRANGE", "{a}" .. key, at, ARGV[1]) end
end`;
    const overwrite = (text) =>
      server.call(["EVAL", touchEveryPage, 1, "a", text], { timeoutMs: 200_000 });
    await overwrite("a");
    await instance.patch(more);
    let isSynced = false;
    const syncing = instance.until().finally(() => (isSynced = true));
    syncing.catch(() => undefined);
    for (; !isSynced; await Bun.sleep(500)) await overwrite("b");
    await syncing;
    expect(await instance.askAll("DBSIZE")).toEqual([900, 900]);
  },
);

/** An instance that starts on a volume with nothing but a dump.rdb. */
async function startOnDump(kind, name, spec, pod) {
  await using source = await startServer();
  await source.connection.all([["SET", "old", "data"], ["SAVE"]]);
  const { metadata } = await kube.create(PersistentVolumeClaims, {
    metadata: {
      namespace: rig.namespace,
      name: `data-${pod}`,
      annotations: { "davit.dev/owner": `${kind.kind}/${rig.namespace}/${name}` },
    },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "10Mi" } } },
  });
  const volume = join(STATE, "volumes", metadata.uid);
  await patiently(() => existsSync(volume));
  const file = join(volume, "dump.rdb");
  copyFileSync(join(source.folder, "dump.rdb"), file);
  const storage = { capacity: "10Mi" };
  return { file, instance: await rig.create(kind, name, { image: VALKEY, storage, ...spec }) };
}

test("a failover set loads a dump.rdb from a new volume, and keeps it in its log", async () => {
  const { instance } = await startOnDump(ValkeyFailovers, "loaded", {}, "loaded-1");
  await instance.until();
  expect(await instance.askAll("GET", "old")).toEqual(["data", "data"]);
  await instance.ask("loaded-1", "SET", "new", "data");
  const uids = await instance.uids();
  await instance.patch({ suspend: true });
  await instance.until("resting");
  await instance.patch({ suspend: false });
  await instance.untilReplaced(uids);
  expect(await instance.askAll("DBSIZE")).toEqual([2, 2]);
});

test("a cluster leaves a dump.rdb alone, and says how to import it", async () => {
  const spec = { shards: 1, replicasPerShard: 0 };
  const { file, instance } = await startOnDump(ValkeyClusters, "left", spec, "left-0-0");
  const { health } = await instance.until("stalled", "UnloadedDump");
  expect(health.message).toMatch(/left-0-0.*davit valkey import/);
  rmSync(file);
  await rig.kubectl("delete", "pod/left-0-0");
  await instance.until();
});

test("a setting may be a bare yes or no, which kubectl sends as a boolean", async () => {
  const stdin = `
    apiVersion: davit.dev/v1alpha1
    kind: ValkeyFailover
    metadata: { name: bare }
    spec:
      image: ${VALKEY}
      replicas: 0
      storage: { capacity: 10Mi }
      config: { rdbchecksum: no, activerehashing: no, appendonly: yes }`;
  await output(["kubectl", "apply", "-n", rig.namespace, "-f", "-"], { stdin });
  const set = new Handle(ValkeyFailovers, rig.namespace, "bare");
  await set.until();
  for (const key of ["rdbchecksum", "activerehashing"])
    expect(await set.ask("bare-0", "CONFIG", "GET", key)).toEqual([key, "no"]);
});

test("a primary whose replica is silent stops without sitting out its grace period", async () => {
  const config = { "shutdown-timeout": 0 };
  const cluster = await rig.create(ValkeyClusters, "stop", { image: VALKEY, shards: 1, config });
  await cluster.until();
  const [primary, replica] = (await cluster.nodes()).sort((a, b) => a.role.localeCompare(b.role));
  await cluster.crash(replica.pod, "SIGSTOP");
  // The grace period is 120 s.
  expect(await rig.kubectl("delete", "pod", primary.pod, "--timeout=90s")).toContain("deleted");
});
