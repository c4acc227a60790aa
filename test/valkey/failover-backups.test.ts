// One failover set's backups in a folder, with faults and imports. Each test builds on the last.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { ValkeyBackups } from "../../src/valkey/backup/kind.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { kube } from "../support/cluster.ts";
import { patiently } from "../support/valkey.ts";
import { contentsOf, fillWithEveryType } from "../support/valkey-data.ts";
import { REDIS_SERVER, startServer } from "../unit/valkey/local-server.ts";
import { COMMON, contents, fill, onPrimaries, slowSnapshots, startBackupRig } from "./rig.ts";

let rig;
let cache;
let copy;
let data;
beforeAll(async () => {
  rig = await startBackupRig("a folder");
  cache = await rig.create(ValkeyFailovers, "cache", { ...COMMON, replicas: 0 });
  await cache.until();
  // Enough for a second part.
  await cache.ask("cache-0", "SET", "large", crypto.getRandomValues(Buffer.alloc(9_000_000)));
  data = await fill(cache, [0, 3]);
});
afterAll(() => rig.close());

const instance = { kind: "ValkeyFailover", name: "cache" };

async function damage(key) {
  const whole = await rig.store.get(key);
  await rig.store.put(key, Buffer.from(whole).fill(0, 20, 30));
  return () => rig.store.put(key, whole);
}

test("a backup outlasts a kill of davit, and one that is deleted on the way leaves nothing", async () => {
  const slow = await slowSnapshots(cache, "cache-0");
  await rig.create(ValkeyBackups, "dropped", { instance });
  await patiently(slow.isForked);
  await rig.kubectl("delete", "vkb/dropped");
  expect(await rig.stored()).toEqual([]);
  await patiently(async () => !(await slow.isForked()));

  const backup = await rig.create(ValkeyBackups, "one", { instance });
  await patiently(slow.isForked);
  await rig.kill();
  await slow.release();
  await rig.revive();
  await backup.until();
  expect(await rig.stored()).toHaveLength(3);
});

test("a restore never overwrites an instance that has data", async () => {
  await cache.ask("cache-0", "SET", "plain", "newer");
  const { code, stderr } = await rig.tryCli(["restore", "cache", "--from", "one"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("never overwrites")]);
  await cache.until();
  expect(await cache.ask("cache-0", "GET", "plain")).toBe("newer");
});

test("a restore names what is wrong, and goes on once that is mended", async () => {
  const spec = { ...COMMON, shards: 2, replicasPerShard: 0, restoreFrom: { backup: "none" } };
  copy = await rig.create(ValkeyClusters, "copy", spec);
  await copy.until("stalled", "BackupNotFound");

  const part = (await rig.stored("one")).find((key) => key.endsWith("000000"));
  const mend = await damage(part);
  await copy.patch({ restoreFrom: { backup: "one" } });
  expect((await copy.until("stalled", "BackupDamaged")).health.message).toContain(part);

  await mend();
  await rig.revive();
  const { health } = await copy.until("stalled", "InvalidConfig");
  expect(health.message).toContain("cluster-databases to 4");
  await copy.patch({ config: { "cluster-databases": 4 } });
  await copy.until();
  expect(await contents(copy)).toEqual(data);
});

test("a running Redis and an RDB file are imported, and a damaged file changes nothing", async () => {
  const password = "a-test-secret";
  await using source = await startServer("enable-debug-command yes", ":", REDIS_SERVER);
  await fillWithEveryType([source.connection], { databases: [0, 2], fieldExpiry: false });
  const expected = await contentsOf([source.connection]);
  await source.connection.all([
    ["SAVE"],
    ["CONFIG", "SET", "requirepass", password, "repl-diskless-sync-delay", 0],
  ]);
  const url = `redis://127.0.0.1:${source.address.port}`;
  const file = join(source.folder, "dump.rdb");
  const wipe = () =>
    onPrimaries(copy, (all) =>
      Promise.all(all.map((it) => it.all([["FLUSHALL"], ["FUNCTION", "FLUSH"]]))),
    );
  const failure = async (...args) => (await rig.tryCli(["import", "copy", ...args])).stderr;

  expect(await failure(file)).toContain("copy has data");
  await wipe();
  expect(await failure(url)).toContain("NOAUTH");
  const cut = join(source.folder, "cut.rdb");
  await Bun.write(cut, (await Bun.file(file).bytes()).subarray(0, -20));
  expect(await failure(file, cut)).toContain(`${cut} is cut short`);
  expect(await copy.askAll("DBSIZE")).toEqual([0, 0]);

  const imported = await rig.tryCli(["import", "copy", url], { env: { REDISCLI_AUTH: password } });
  expect(imported).toMatchObject({
    code: 0,
    stdout: `Imported ${expected.length - 1} keys into copy\n`,
  });
  expect(await contents(copy)).toEqual(expected);
  await rig.cli("cli", "copy", "SET", "plain", "changed");
  await rig.cli("import", "copy", file, "--merge");
  expect(await contents(copy)).toEqual(expected);
});

test("a running cluster is imported from all of its primaries", async () => {
  const expected = await contents(copy);
  const [{ ip }] = await copy.nodes();
  await cache.ask("cache-0", "FLUSHALL");
  const env = { REDISCLI_AUTH: (await copy.login()).password };
  const result = await rig.tryCli(["import", "cache", `redis://${ip}`, "--merge"], { env });
  expect(result).toMatchObject({ code: 0 });
  expect(await contents(cache)).toEqual(expected);
  await rig.kubectl("delete", "vkc/copy");
});

test("a schedule takes backups, and pruning never takes the last good one", async () => {
  const { uid } = (await cache.read()).metadata;
  // Two of the schedule's from before, so that the test need wait for one turn only.
  for (const name of ["older", "newer"]) {
    const metadata = { ...cache.ref, name, labels: { "davit.dev/scheduled-by": uid } };
    await kube.create(ValkeyBackups, { metadata, spec: { instance } });
    await rig.handle(ValkeyBackups, name).until();
  }
  const [part] = await rig.stored("newer");
  await damage(part);
  await cache.patch({ backup: { schedule: "0 0 29 2 *", keepLast: 1 } });
  const { health } = await rig.handle(ValkeyBackups, "newer").until("stalled", "BackupDamaged");
  expect(health.message).toContain(part);
  expect(await rig.stored("older")).toHaveLength(2);

  await cache.patch({ backup: { schedule: "* * * * *" } });
  await patiently(async () => {
    const names = (await rig.backups()).map(({ metadata }) => metadata.name);
    return /^cache-\d{8}-\d{6},one$/.test(names.join());
  });
  expect([await rig.stored("older"), await rig.stored("newer")]).toEqual([[], []]);
  const labels = { name: "cache" };
  expect(await rig.davit.metric("davit_valkey_backup_overdue_seconds", labels)).toBeLessThan(3600);
});

test("with no object store, a schedule and a backup say so, and clients are served", async () => {
  await rig.revive({ objectStore: {} });
  await cache.until("stalled", "NoObjectStore");
  expect((await rig.tryCli(["backup", "cache", "--as", "more"])).stderr).toContain("objectStore");
  expect(await cache.ask("cache-0", "GET", "plain")).toBe("text");
  await rig.revive({ objectStore: { directory: rig.store.root } });
});
