import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { Redis } from "iovalkey";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { parseRecords } from "../../../src/valkey/protocol/replies.ts";
import { ValkeySentinels } from "../../../src/valkey/sentinel/kind.ts";
import { Handle, patiently, REDIS, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

// With a `downAfter` below the default, Sentinels may never replace a primary that is back quickly.
const monitor = { failoverTimeout: "10s" };

async function askSentinels(sentinels, ...command) {
  const ask = async ({ pod }) => {
    using connection = await sentinels.connect(pod, { port: 26379 });
    return await connection.call(["SENTINEL", ...command]);
  };
  return Promise.all((await sentinels.nodes()).map(ask));
}

test.each([
  [ValkeySentinels, { replicas: 4 }, "must be odd"],
  [ValkeyFailovers, { sentinel: {}, sentinelRef: { name: "a" } }, "at most one"],
  [ValkeyFailovers, { sentinel: {}, monitor: { quorum: 4 } }, "quorum"],
])("the API server refuses bad spec %#", async (kind, spec, message) => {
  await expect(rig.create(kind, "bad", { image: VALKEY, ...spec })).rejects.toThrow(message);
});

describe("its own Sentinels, with a CA that davit makes", () => {
  let set;
  let sentinels;
  beforeAll(async () => {
    set = await rig.create(ValkeyFailovers, "cache", {
      image: VALKEY,
      sentinel: {},
      tls: {},
      monitor,
      storage: { capacity: "10Mi" },
    });
    sentinels = new Handle(ValkeySentinels, rig.namespace, "cache-sentinel");
    await set.until();
  });
  afterAll(() => rig.clear());

  test("a handover loses no write, and the Sentinels follow it", async () => {
    const secret = await rig.secret("cache-connection");
    expect(secret.url).toStartWith("rediss://");
    expect(secret.sentinels.split(",")).toHaveLength(3);
    using writer = await set.startWriter();
    await rig.cli("failover", "cache");
    await set.until();
    expect(await set.missing(await writer.stop())).toEqual([]);
    const { announced } = (await set.nodes()).find(({ role }) => role === "primary");
    expect(await askSentinels(sentinels, "GET-MASTER-ADDR-BY-NAME", "cache")).toEqual(
      Array(3).fill(announced.split(":")),
    );
  });

  test("a new certificate reaches servers and Sentinels with no restart", async () => {
    const uids = () => rig.kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.uid}");
    const served = async (instance, pod, port) => {
      using connection = await instance.connect(pod, { port });
      return connection.fingerprint;
    };
    const [before, old] = [await uids(), await served(set, "cache-0", 6379)];
    await rig.kubectl("delete", "secret/cache-tls");
    await patiently(async () => (await served(set, "cache-0", 6379)) !== old);
    await patiently(async () => (await served(sentinels, "cache-sentinel-2", 26379)) !== old);
    await Promise.all([set.until(), sentinels.until()]);
    expect(await uids()).toBe(before);
  });

  test("a restart rolls servers and Sentinels, and neither it nor suspension loses a write", async () => {
    const uids = await set.uids();
    using writer = await set.startWriter();
    await rig.cli("restart", "cache");
    await set.untilReplaced(uids);
    const keys = await writer.stop();
    const primary = await set.primary();
    await set.patch({ suspend: true });
    await Promise.all([set.until("resting", "Suspended"), sentinels.until("resting", "Suspended")]);
    await set.patch({ suspend: false });
    await set.until();
    expect(await set.primary()).toBe(primary);
    expect(await set.missing(keys)).toEqual([]);
  });

  test("they replace a primary in a partition, which returns as a replica", async () => {
    const keys = await set.fill();
    const primary = await set.primary();
    {
      await using _ = await set.cutOff(primary);
      await patiently(async () => (await set.primary()) !== primary);
      keys.push(...(await (await set.startWriter()).stop()));
    }
    await set.until();
    expect((await set.ask(primary, "ROLE"))[0]).toBe("slave");
    expect(await set.missing(keys)).toEqual([]);
  });

  test("they fail over while davit is away, and davit then follows them", async () => {
    const keys = await set.fill();
    const primary = await set.primary();
    const replica = primary === "cache-0" ? "cache-1" : "cache-0";
    await patiently(async () => {
      const lists = await askSentinels(sentinels, "REPLICAS", "cache");
      return lists.every((list) =>
        parseRecords(list).some(
          (it) => it["slave-priority"] === "100" && it["master-link-status"] === "ok",
        ),
      );
    });
    await rig.kill();
    await rig.kubectl("delete", "pod", primary, "--grace-period=1");
    await patiently(async () => (await set.ask(replica, "ROLE"))[0] === "master");
    await set.ask(replica, "SET", "newer", "newer");
    await patiently(async () => (await set.ask(primary, "GET", "newer")) === "newer");
    await rig.revive();
    expect((await set.untilCurrent()).status.primary.pod).toBe(replica);
    expect(await set.missing([...keys, "newer"])).toEqual([]);
    await patiently(async () =>
      (await askSentinels(sentinels, "REPLICAS", "cache")).every((list) => list.length === 1),
    );
  });
});

describe("shared Sentinels, on Redis 7.2, behind node ports", () => {
  let set;
  let sentinels;
  const access = { type: "NodePort" };
  const monitors = async () => (await sentinels.read()).status.monitors.map(({ name }) => name);
  beforeAll(async () => {
    set = await rig.create(ValkeyFailovers, "first", {
      image: REDIS,
      sentinelRef: { name: "shared" },
      access,
      monitor,
    });
    await set.until("stalled", "SentinelNotFound");
    sentinels = await rig.create(ValkeySentinels, "shared", { image: REDIS, access });
    await set.until();
  });

  test("a client outside finds the primary through them, before and after a handover", async () => {
    const addresses = (await sentinels.nodes()).map(({ announced }) => announced.split(":"));
    const client = new Redis({
      sentinels: addresses.map(([host, port]) => ({ host, port: Number(port) })),
      name: "first",
      password: (await set.login()).password,
      sentinelPassword: (await rig.secret("first-connection"))["sentinel-password"],
    });
    client.on("error", () => undefined);
    using writer = await set.startWriter();
    await client.set("outside", "outside");
    await rig.cli("failover", "first");
    await set.until();
    await patiently(() => client.set("again", "again"));
    const { announced } = (await set.nodes()).find(({ role }) => role === "primary");
    expect(`${client.stream.remoteAddress}:${client.stream.remotePort}`).toBe(announced);
    client.disconnect();
    expect(await set.missing([...(await writer.stop()), "outside", "again"])).toEqual([]);
  });

  test("settings apply live, and a Sentinel returns under its id", async () => {
    const ids = await askSentinels(sentinels, "MYID");
    await set.patch({ monitor: { downAfter: "4s" } });
    await set.until();
    await rig.kubectl("delete", "pod/shared-1");
    await patiently(async () => {
      const views = parseRecords(await askSentinels(sentinels, "MASTER", "first"));
      return views.every(
        (it) => it["down-after-milliseconds"] === "4000" && it["num-other-sentinels"] === "2",
      );
    });
    expect(await askSentinels(sentinels, "MYID")).toEqual(ids);
  });

  test("they grow to five and shrink again, and the quorum and their peers follow", async () => {
    for (const replicas of [5, 3]) {
      await sentinels.patch({ replicas });
      await sentinels.until();
      await patiently(async () => {
        const views = parseRecords(await askSentinels(sentinels, "MASTER", "first"));
        expect(views.map((it) => [it.quorum, it["num-other-sentinels"]].map(Number))).toEqual(
          Array(replicas).fill([(replicas + 1) / 2, replicas - 1]),
        );
        return true;
      });
    }
  });

  test("each instance has a monitor of its own, which goes when it does", async () => {
    const second = await rig.create(ValkeyFailovers, "second", {
      image: VALKEY,
      sentinelRef: { name: "shared" },
      auth: { enabled: false },
    });
    await second.until();
    expect(await second.ask("second-0", "DBSIZE")).toBe(0);
    await expect(second.ask("second-0", "REPLICAOF", "127.0.0.1", 2)).rejects.toThrow("NOPERM");
    await patiently(async () => (await monitors()).join() === "first,second");
    await rig.kubectl("delete", "vkf/second");
    await patiently(async () => (await monitors()).join() === "first");
  });
});

test("external Sentinels are given a monitor, and relieved of it", async () => {
  await rig.clear();
  const script = `printf 'requirepass secret\\n' >/data/s.conf; exec valkey-sentinel /data/s.conf`;
  const securityContext = {
    allowPrivilegeEscalation: false,
    runAsNonRoot: true,
    runAsUser: 999,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const containers = [
    { name: "main", image: VALKEY, command: ["sh", "-c", script], securityContext },
  ];
  for (const name of ["theirs-0", "theirs-1"])
    await rig.kubectl(
      "run",
      name,
      "--image",
      VALKEY,
      "--overrides",
      JSON.stringify({ spec: { containers } }),
    );
  const ipOf = (name) =>
    patiently(
      async () =>
        (await rig.kubectl("get", "pod", name, "-o", "jsonpath={.status.podIP}")) || undefined,
    );
  const addresses = [`${await ipOf("theirs-0")}:26379`, `${await ipOf("theirs-1")}:26379`];
  await rig.setSecret("theirs", { password: "secret" });
  const set = await rig.create(ValkeyFailovers, "guest", {
    image: VALKEY,
    externalSentinels: { addresses, passwordSecret: "theirs" },
  });
  await set.until();
  using sentinel = await set.connect("theirs-0", { port: 26379, password: "secret" });
  const names = async () =>
    parseRecords(await sentinel.call(["SENTINEL", "MASTERS"])).map(({ name }) => name);
  expect(await names()).toEqual([`${rig.namespace}.guest`]);
  await rig.kubectl("delete", "vkf/guest");
  expect(await names()).toEqual([]);
});
