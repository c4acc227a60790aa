import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { isPodReady } from "../../../src/kube/pod-status.ts";
import { ValkeyClusters } from "../../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { ValkeyUsers } from "../../../src/valkey/users/kind.ts";
import { davit } from "../../support/command.ts";
import { patiently, REDIS, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

const BINARY_KEYS = Array.from({ length: 64 }, (_, i) => Buffer.from([0xff, 0, 0xfe, i, 10]));

async function fillWithEveryType(cluster) {
  const client = await cluster.client();
  for (const [i, key] of BINARY_KEYS.entries()) {
    await client.set(key, "binary", "EX", 3600);
    await client.hset(`hash:${i}`, "a", 1);
    await client.rpush(`list:${i}`, "a");
    await client.sadd(`set:${i}`, "a");
    await client.zadd(`zset:${i}`, 1, "a");
    await client.xadd(`stream:${i}`, "*", "a", 1);
  }
  client.disconnect();
}

async function expectEveryType(cluster) {
  const client = await cluster.client();
  for (const [i, key] of BINARY_KEYS.entries()) {
    expect(await client.ttl(key)).toBeGreaterThan(0);
    for (const type of ["hash", "list", "set", "zset", "stream"])
      expect(await client.type(`${type}:${i}`)).toBe(type);
  }
  client.disconnect();
}

async function expectTidy(cluster, count) {
  await patiently(async () => {
    const views = await cluster.askAll("CLUSTER", "NODES");
    expect(views.map((view) => view.trim().split("\n").length)).toEqual(Array(count).fill(count));
    expect(views.join()).not.toMatch(/\[|fail|noaddr/);
    return true;
  });
}

test.each([
  [{ shards: 0 }, "shards"],
  [{ suspend: true }, "suspend needs storage"],
  [{ shards: 1, slots: [{ shard: 0, first: 0, last: 100 }] }, "exactly once"],
  [{ shards: 2, slots: [{ shard: 0, first: 0, last: 16383 }] }, "each shard"],
  [{ tls: { secretName: "a", issuerRef: { name: "b" } } }, "not both"],
])("the API server refuses %j", async (spec, message) => {
  await expect(rig.create(ValkeyClusters, "bad", { image: VALKEY, ...spec })).rejects.toThrow(
    message,
  );
});

describe("a cluster on Valkey 9", () => {
  let cluster;
  afterAll(() => rig.clear());

  test("forms, publishes its connection, and then rests", async () => {
    cluster = await rig.create(ValkeyClusters, "orders", {
      image: VALKEY,
      resources: { limits: { memory: "100Mi" } },
      config: { databases: 4, "maxmemory-policy": "volatile-lru" },
      connectionSecret: { labels: { team: "shop" } },
    });
    const { status } = await cluster.until();
    expect(status.shards.map(({ slots }) => slots)).toEqual([
      "0-5461",
      "5462-10922",
      "10923-16383",
    ]);
    const secret = await rig.secret("orders-connection");
    expect(secret.url).toBe(
      `redis://default:${secret.password}@orders.${rig.namespace}.svc.cluster.local:6379`,
    );
    expect(await rig.kubectl("get", "secrets", "-l", "team=shop", "-o", "name")).toBe(
      "secret/orders-connection\n",
    );
    expect(await cluster.ask("orders-0-0", "CONFIG", "GET", "maxmemory")).toEqual([
      "maxmemory",
      "73400320",
    ]);
    using stranger = await cluster.connect("orders-0-0", { password: undefined });
    await expect(stranger.call(["GET", "a"])).rejects.toThrow("NOAUTH");

    const passes = () =>
      rig.davit.metric("controller_runtime_reconcile_total", { controller: "valkeycluster" });
    const twoMore = async () => {
      const goal = (await passes()) + 2;
      await patiently(async () => (await passes()) >= goal);
      return rig.davit.writes();
    };
    await patiently(async () => {
      const before = await twoMore();
      return before === (await twoMore());
    });
  });

  test("the commands draw it and spread keys over it", async () => {
    expect(await rig.cli("status", "orders")).toMatch(/0 +█{21}▒·{42} +5462/);
    const args = ["valkey", "keyslot", "--cluster", "orders", "-n", rig.namespace];
    const { stdout, stderr } = await davit(args, { stdin: "{a}1\n{a}2\nbar\n" });
    expect(stdout).toBe("15495\t{a}1\n15495\t{a}2\n5061\tbar\n");
    expect(stderr).toMatch(/\{a\} +2 +66.7% +15495 +2/);
  });

  test("a later instance of the same name stalls, and a deleted Service returns", async () => {
    await (await rig.create(ValkeyFailovers, "orders", { image: VALKEY })).until(
      "stalled",
      "NameTaken",
    );
    await rig.kubectl("delete", "vkf/orders", "service/orders");
    await patiently(() => rig.kubectl("get", "service/orders"));
  });

  test("settings apply live, bad ones stall by name, and removed ones return to their defaults", async () => {
    const uids = await cluster.uids();
    for (const [key, value] of [
      ["maxmemory-samples", "many"],
      ["no-such-key", "1"],
      ["port", "1"],
    ]) {
      await cluster.patch({ config: { [key]: value } });
      expect((await cluster.until("stalled", "InvalidConfig")).health.message).toContain(key);
      await cluster.patch({ config: { [key]: null } });
    }
    await cluster.patch({ config: { "maxmemory-policy": null, hz: 12 } });
    await cluster.until();
    expect(await cluster.askAll("CONFIG", "GET", "hz")).toEqual(Array(6).fill(["hz", "12"]));
    expect((await cluster.ask("orders-2-1", "CONFIG", "GET", "maxmemory-policy"))[1]).toBe(
      "noeviction",
    );
    expect(await cluster.uids()).toEqual(uids);
  });

  test("a value that only a start can judge stops the restart at its first Pod", async () => {
    const uids = await cluster.uids();
    await cluster.patch({ config: { databases: "several" } });
    expect((await cluster.until("stalled", "InvalidConfig")).health.message).toContain("databases");
    await cluster.patch({ config: { databases: 4 } });
    await cluster.untilCurrent();
    expect((await cluster.uids()).filter((uid) => !uids.includes(uid))).toHaveLength(1);
  });

  test("an older image is refused before any server runs it", async () => {
    const uids = await cluster.uids();
    await cluster.patch({ image: REDIS });
    await cluster.until("stalled", "DowngradeRefused");
    await cluster.patch({ image: "localhost/busybox:1" });
    await cluster.until("stalled", "InvalidImage");
    await cluster.patch({ image: VALKEY });
    await cluster.until();
    expect(await cluster.uids()).toEqual(uids);
  });

  test("3 -> 5 -> 4 shards loses no write, with a failover and a kill of davit on the way", async () => {
    await rig.setSecret("app-password", { password: "secret" });
    const instance = { kind: "ValkeyCluster", name: "orders" };
    const user = { instance, username: "app", rules: "~* +get", passwordSecrets: ["app-password"] };
    await (await rig.create(ValkeyUsers, "app", user)).until();
    await fillWithEveryType(cluster);
    await cluster.askAll("ACL", "LOG", "RESET");
    using writer = await cluster.startWriter();
    await cluster.patch({ shards: 5 });
    await patiently(async () => (await cluster.read()).status.shards[3]?.slots);
    await rig.revive();
    await cluster.until();
    expect(await cluster.askAll("ACL", "LOG")).toEqual(Array(10).fill([]));
    (await cluster.connect("orders-4-1", { username: "app", password: "secret" })).close();
    await cluster.patch({ shards: 4 });
    expect(await rig.cli("failover", "orders", "--shard", "1")).toContain("is the primary");
    await cluster.until();
    expect(await cluster.missing(await writer.stop())).toEqual([]);
    await expectEveryType(cluster);
    await expectTidy(cluster, 8);
  });

  test("a scale-in that would not fit does not start", async () => {
    const client = await cluster.client();
    for (let i = 0; i < 200; i++) await client.set(`big:${i}`, Buffer.alloc(100_000));
    client.disconnect();
    const { shards } = (await cluster.read()).status;
    const moves = await cluster.askAll("CLUSTER", "GETSLOTMIGRATIONS");
    await cluster.patch({ shards: 1, config: { maxmemory: "20mb" } });
    const { status } = await cluster.until("stalled", "InsufficientMemory");
    expect(status.shards).toEqual(shards);
    expect(await cluster.askAll("CLUSTER", "GETSLOTMIGRATIONS")).toEqual(moves);
  });
});

describe("a cluster on Redis 7.2, with no volumes", () => {
  let cluster;

  test("takes hand-picked slots, and moves binary keys one by one through a kill of davit", async () => {
    const split = (at) => [
      { shard: 0, first: 0, last: at },
      { shard: 1, first: at + 1, last: 16383 },
    ];
    cluster = await rig.create(ValkeyClusters, "old", {
      image: REDIS,
      shards: 2,
      slots: split(9999),
    });
    // A primary that has been alone for 2 s refuses commands for 5 s after it gets its slots, while
    // one that started late takes them at once. A client then finds the cluster half up.
    await patiently(async () => (await cluster.pods()).length === 4);
    await rig.kill();
    await patiently(() => cluster.askAll("PING"));
    await rig.kubectl("delete", "pod", "old-1-0");
    await rig.revive();
    expect((await cluster.until()).status.shards[0].slots).toBe("0-9999");
    await fillWithEveryType(cluster);
    using writer = await cluster.startWriter();
    await cluster.patch({ slots: split(6999) });
    await patiently(
      async () =>
        (await cluster.ask("old-1-0", "CLUSTER", "NODES")).includes("-<-") ||
        (await cluster.read()).status.shards[0].slots !== "0-9999",
    );
    await rig.revive();
    expect((await cluster.until()).status.shards[0].slots).toBe("0-6999");
    expect(await cluster.missing(await writer.stop())).toEqual([]);
    await expectEveryType(cluster);
    expect(await cluster.askAll("ACL", "LOG")).toEqual(Array(4).fill([]));
    await expectTidy(cluster, 4);
  });

  test("an upgrade takes one Pod of a shard at a time, the primary last, and loses no write", async () => {
    const before = await cluster.pods();
    const primaries = [await cluster.primary(0), await cluster.primary(1)];
    using writer = await cluster.startWriter();
    await cluster.patch({ image: VALKEY });
    const order = new Set();
    let mostDown = 0;
    await patiently(async () => {
      const pods = await cluster.pods();
      const up = pods.filter((pod) => isPodReady(pod) && !pod.metadata.deletionTimestamp);
      for (const shard of ["0", "1"])
        mostDown = Math.max(
          mostDown,
          2 - up.filter((pod) => pod.metadata.labels["davit.dev/shard"] === shard).length,
        );
      for (const { metadata } of before)
        if (!pods.some((pod) => pod.metadata.uid === metadata.uid)) order.add(metadata.name);
      return order.size === 4;
    });
    expect((await cluster.untilCurrent()).status.version).toStartWith("9.");
    expect(mostDown).toBe(1);
    expect([...order].slice(2).sort()).toEqual(primaries);
    expect(await cluster.missing(await writer.stop())).toEqual([]);
    await expectEveryType(cluster);
  });

  test("shrinks to one server, which a restart does not empty", async () => {
    using writer = await cluster.startWriter();
    await cluster.patch({ shards: 1, slots: null, replicasPerShard: 0 });
    await cluster.untilCurrent();
    const uids = await cluster.uids();
    await cluster.patch({ config: { databases: 2 } });
    await cluster.untilReplaced(uids);
    expect(await cluster.askAll("CONFIG", "GET", "databases")).toEqual([["databases", "2"]]);
    expect(await cluster.missing(await writer.stop())).toEqual([]);
    await expectTidy(cluster, 1);
  });
});

test("with a module that rules out atomic migration, slots move key by key", async () => {
  await rig.clear();
  const cluster = await rig.create(ValkeyClusters, "modular", {
    image: VALKEY,
    shards: 1,
    modules: [{ path: "/empty-module.so", args: ["a b", "$(HOME)"] }],
  });
  await cluster.until();
  expect(await cluster.ask("modular-0-0", "MODULE", "LIST")).toContainEqual(
    expect.arrayContaining(["empty", ["a b", "$(HOME)"]]),
  );
  await fillWithEveryType(cluster);
  using writer = await cluster.startWriter();
  const slots = [
    { shard: 0, first: 0, last: 15_333 },
    { shard: 1, first: 15_334, last: 16_383 },
  ];
  await cluster.patch({ shards: 2, slots });
  await cluster.until();
  expect(await cluster.ask(await cluster.primary(1), "DBSIZE")).toBeGreaterThan(0);
  expect(await cluster.missing(await writer.stop())).toEqual([]);
  await expectEveryType(cluster);
  await expectTidy(cluster, 4);
});
