// One cluster's backups in S3, and what can be made of them. Each test builds on the last.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { ValkeyBackups } from "../../src/valkey/backup/kind.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { patiently } from "../support/valkey.ts";
import { COMMON, contents, fill, slowSnapshots, startBackupRig } from "./rig.ts";

const splitAt = (first) => [
  { shard: 0, first: 0, last: first - 1 },
  { shard: 1, first, last: 16_383 },
];

let rig;
let orders;
let data;
beforeAll(async () => {
  rig = await startBackupRig("MinIO");
  const config = { ...COMMON.config, "cluster-databases": 2 };
  orders = await rig.create(ValkeyClusters, "orders", {
    ...COMMON,
    config,
    shards: 2,
    slots: splitAt(8000),
    tls: {},
  });
  data = await fill(orders, [0, 1]);
});
afterAll(() => rig.close());

const instance = { kind: "ValkeyCluster", name: "orders" };
const replicas = async () =>
  (await orders.nodes()).filter(({ role }) => role === "replica").map(({ pod }) => pod);

test("a backup is read from the replicas, and its age is a metric", async () => {
  expect(await rig.cli("backup", "orders", "--as", "first")).toContain(`${data.length - 1} keys`);
  const { status } = await rig.handle(ValkeyBackups, "first").read();
  expect(status.pods).toEqual(await replicas());
  const labels = { namespace: rig.namespace, name: "orders" };
  expect(await rig.davit.metric("davit_valkey_backup_age_seconds", labels)).toBeGreaterThan(0);
});

test("the client is logged in, with TLS, and follows redirects", async () => {
  const stdin = "GET key:1\nGET key:2\nGET key:3\nGET key:4\n";
  const { stdout } = await rig.tryCli(["cli", "orders"], { stdin });
  expect(stdout.match(/value:\d/g)).toEqual(["value:1", "value:2", "value:3", "value:4"]);
  expect(await rig.tryCli(["cli", "orders", "--", "-n", "1", "GET", "plain"])).toMatchObject({
    code: 0,
    stdout: "text\n",
  });
  expect((await rig.tryCli(["cli", "orders", "NONSENSE"])).code).toBe(1);
});

test("no slot moves during a backup, and one that is broken off is taken again", async () => {
  const slow = await slowSnapshots(orders, (await replicas())[0]);
  const backup = await rig.create(ValkeyBackups, "second", { instance });
  await patiently(slow.isForked);
  await orders.patch({ slots: splitAt(8300) });
  await orders.until("reconciling", "WaitingForBackup");
  await slow.release();
  await backup.until();
  await orders.until();
  expect(await contents(orders)).toEqual(data);
});

test("with only the bucket left, it is restored with more shards", async () => {
  await rig.clear();
  await rig.cli("restore", "wider", "--from", "first", "--shards", "3", "--replicas", "0");
  const wider = rig.handle(ValkeyClusters, "wider");
  expect((await wider.read()).status.shards).toHaveLength(3);
  expect((await wider.login()).tls).toBeDefined();
  expect(await contents(wider)).toEqual(data);
  await rig.clear();
});

test("a failover set waits for the store with its clients locked out, and then has it all", async () => {
  await rig.minio.stop();
  const spec = { ...COMMON, restoreFrom: { backup: "second" } };
  const set = await rig.create(ValkeyFailovers, "plain", spec);
  const { status } = await set.until("reconciling", "Retrying");
  expect(status.conditions.find(({ type }) => type === "Available").status).toBe("False");
  await expect(set.ask("plain-0", "GET", "plain")).rejects.toThrow("NOPERM");
  await rig.minio.start();
  await set.until();
  expect(await set.askAll("DBSIZE")).toEqual(Array(2).fill((data.length - 1) / 2));
  expect(await contents(set)).toEqual(data);
});

test("a name in the bucket is never overwritten, and its bytes go only with retain: false", async () => {
  const stored = await rig.stored("first");
  const { code, stderr } = await rig.tryCli(["backup", "plain", "--as", "first"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("NameTaken")]);
  await patiently(async () => (await rig.backups()).length === 0);
  expect(await rig.stored("first")).toEqual(stored);
  await (await rig.create(ValkeyBackups, "first", { retain: false })).until();
  await rig.kubectl("delete", "vkb/first");
  expect(await rig.stored("first")).toEqual([]);
  expect(await rig.stored("second")).not.toEqual([]);
});
