// Planned changes that would lose data, and what davit does in their place.

import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { PodDisruptionBudgets } from "../../../src/kube/builtin.ts";
import { isPodReady } from "../../../src/kube/pod-status.ts";
import { timestamp } from "../../../src/runtime/controller/conditions.ts";
import { ValkeyClusters } from "../../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { ValkeyUsers } from "../../../src/valkey/users/kind.ts";
import { kube } from "../../support/cluster.ts";
import { patiently, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

describe("a scale-out", () => {
  let cluster;
  let written;
  afterAll(() => rig.clear());
  beforeAll(async () => {
    cluster = await rig.create(ValkeyClusters, "grown", {
      image: VALKEY,
      shards: 1,
      replicasPerShard: 0,
      config: { "cluster-databases": 4 },
    });
    await cluster.until();
    using writer = await cluster.startWriter(0);
    using server = await cluster.connect("grown-0-0");
    const library = "#!lua name=greet\nredis.register_function('hi', function() return 'hi' end)";
    const keys = Array.from({ length: 20_000 }, (_, i) => ["SET", `third:${i}`, i]);
    await server.all([["FUNCTION", "LOAD", library], ["SELECT", 3], ...keys]);
    await cluster.patch({ shards: 2 });
    await cluster.until();
    written = await writer.stop();
  }, 200_000);

  test("keeps every key in its own database", async () => {
    expect(await cluster.missing(written)).toEqual([]);
    const infos = await cluster.askAll("INFO", "keyspace");
    const counts = infos.map((info) => Number(/db3:keys=(\d+)/.exec(info)[1]));
    expect(counts[0] + counts[1]).toBe(20_000);
  });

  test("brings the functions along", async () => {
    expect(await cluster.askAll("FCALL", "hi", 0)).toEqual(["hi", "hi"]);
  });
});

describe("a primary and its replica", () => {
  let set;
  let uids;
  afterAll(() => rig.clear());
  beforeAll(async () => {
    set = await rig.create(ValkeyFailovers, "pair", { image: VALKEY, replicas: 1 });
    await set.until();
    using server = await set.connect(await set.primary());
    await server.all([
      ["SELECT", 9],
      ["SETRANGE", "large", 60 * 2 ** 20, "x"],
    ]);
    uids = await set.uids();
  }, 200_000);

  test("are not restarted with fewer databases than hold keys", async () => {
    await set.patch({ config: { databases: 4 } });
    expect((await set.until("stalled", "InvalidConfig")).health.message).toContain("database 9");
    expect((await rig.secret("pair-files")).settings).not.toContain("databases");
    await set.patch({ config: { databases: null } });
    await set.until();
    expect(await set.uids()).toEqual(uids);
  });

  test("are not restarted with less memory than they use", async () => {
    await set.patch({ resources: { limits: { memory: "48Mi" } } });
    expect((await set.until("stalled", "InsufficientMemory")).health.message).toContain("48 MiB");
    await set.patch({ resources: null });
    await set.until();
    expect(await set.uids()).toEqual(uids);
  });

  test("do not start from a value that they have refused", async () => {
    await set.patch({
      config: { "locale-collate": "xx_XX.none", hz: 12 },
    });
    const { health } = await set.until("stalled", "InvalidConfig");
    expect(health.message).toContain("locale-collate");
    await patiently(async () => (await rig.secret("pair-files")).settings.includes('"hz" "12"'));
    expect((await rig.secret("pair-files")).settings).not.toContain("locale-collate");
    await set.patch({ config: { "locale-collate": null } });
    await set.until();
    expect(await set.uids()).toEqual(uids);
  });

  test("never see a user's rule that would crash them", async () => {
    await rig.setSecret("stray-password", { password: "a password" });
    const user = await rig.create(ValkeyUsers, "stray", {
      instance: { kind: "ValkeyFailover", name: "pair" },
      username: "stray",
      rules: '+select|0"',
      passwordSecrets: ["stray-password"],
    });
    expect((await user.until("stalled", "InvalidSpec")).health.message).toContain("quote");
    expect((await set.askAll("ACL", "USERS")).flat()).not.toContain("stray");
  });

  test("restart only when the disruption budget has room", async () => {
    // This is how the API server notes an eviction that it has just allowed.
    const noteEviction = (status) =>
      kube.patch(PodDisruptionBudgets, set.ref, { status }, { subresource: "status" });
    const disruptedPods = { [await set.primary()]: timestamp(Date.now()) };
    await noteEviction({ disruptedPods, disruptionsAllowed: 0 });
    await rig.cli("restart", "pair");
    await set.until("reconciling", "WaitingForBudget");
    expect(await set.uids()).toEqual(uids);
    await noteEviction({ disruptedPods: null });
    await set.untilReplaced(uids);
    await patiently(async () => /db9:keys=1/.test(await set.ask("pair-0", "INFO", "keyspace")));
  });
});

describe("a primary and its replica, in memory and too full to fork safely", () => {
  let set;
  afterAll(() => rig.clear());
  beforeAll(async () => {
    const resources = { limits: { memory: "200Mi" } };
    set = await rig.create(ValkeyFailovers, "full", { image: VALKEY, replicas: 1, resources });
    await set.until();
    using server = await set.connect(await set.primary());
    await server.all(Array.from({ length: 100 }, (_, i) => ["SETRANGE", `large:${i}`, 1e6, "x"]));
  }, 200_000);

  test("keep their roles through a script that outlasts downAfter", async () => {
    const { primary } = (await set.until()).status;
    using server = await set.connect(primary.pod);
    const script = server.send([["EVAL", "while true do end", 0]], { timeoutMs: 200_000 });
    await set.until("reconciling", "PrimaryBusy");
    await set.ask(primary.pod, "SCRIPT", "KILL");
    await script;
    expect((await set.until()).status.primary).toMatchObject({
      pod: primary.pod,
      epoch: primary.epoch,
    });
  });

  test("get no third copy that could not hold the data", async () => {
    await set.patch({ resources: { limits: { memory: "64Mi" } } });
    await set.until("stalled", "InsufficientMemory");
    expect(await rig.kubectl("get", "sts/full", "-o", "jsonpath={.spec.replicas}")).toBe("2");
    await set.patch({ resources: { limits: { memory: "200Mi" } } });
    await set.until();
  });

  test("restart only beside a third copy, and say so if a quota refuses it", async () => {
    const uids = await set.uids();
    await rig.kubectl("create", "quota", "two", "--hard=requests.memory=400Mi");
    await patiently(() => rig.kubectl("get", "quota/two", "-o", "jsonpath={.status.used}"));
    await rig.cli("restart", "full");
    const { health } = await set.until("stalled", "Refused");
    expect(health.message).toMatch(/full-2.*exceeded quota: two/);
    expect(await set.uids()).toEqual(uids);
    await rig.kubectl("delete", "quota/two");
    let fewest = 2;
    await patiently(async () => {
      const pods = (await set.pods()).filter(({ metadata }) => !metadata.deletionTimestamp);
      fewest = Math.min(fewest, pods.filter(isPodReady).length);
      return (
        pods.length === 2 &&
        pods.every(({ metadata }) => metadata.name !== "full-2" && !uids.includes(metadata.uid))
      );
    });
    await set.untilCurrent();
    expect(fewest).toBe(2);
    expect(await set.askAll("DBSIZE")).toEqual([100, 100]);
  });
});
