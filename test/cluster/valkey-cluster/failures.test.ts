import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { Cluster } from "iovalkey";
import { ValkeyClusters } from "../../../src/valkey/cluster/kind.ts";
import { issueAuthority, issueServer } from "../../../src/valkey/tls/authority.ts";
import { certificatesIn } from "../../../src/valkey/tls/checks.ts";
import { clusterScript } from "../../support/cluster.ts";
import { patiently, REDIS, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

const config = { "cluster-node-timeout": 3000 };
const idsOf = async (cluster) => (await cluster.nodes()).map(({ id }) => id);

describe("with volumes and TLS", () => {
  let cluster;
  let keys;
  let authority;
  const issue = async () => {
    const { cert, key } = await issueServer(authority, [`safe.${rig.namespace}.svc.cluster.local`]);
    return { "tls.crt": cert, "tls.key": key, "ca.crt": authority.cert };
  };
  beforeAll(async () => {
    authority = await issueAuthority("test");
    const spec = {
      image: VALKEY,
      shards: 2,
      config,
      storage: { capacity: "10Mi" },
      antiAffinity: "RequiredInShard",
      tls: { secretName: "certificate" },
    };
    cluster = await rig.create(ValkeyClusters, "safe", spec);
    await cluster.until("stalled", "SecretNotFound");
    await rig.setSecret("certificate", await issue());
    await cluster.until();
    keys = await cluster.fill();
  });
  afterAll(() => rig.clear());

  test("a mismatched key pair changes nothing, and a renewed one restarts nothing", async () => {
    const uids = await cluster.uids();
    const { "tls.key": mounted } = await rig.secret("safe-files");
    const renewed = await issue();
    await rig.setSecret("certificate", { ...renewed, "tls.key": (await issue())["tls.key"] });
    expect((await cluster.until("stalled", "InvalidCertificate")).health.message).toContain(
      "does not match",
    );
    expect((await rig.secret("safe-files"))["tls.key"]).toBe(mounted);
    await rig.setSecret("certificate", renewed);
    await cluster.until();
    for (const { pod } of await cluster.nodes()) {
      using connection = await cluster.connect(pod);
      expect(connection.fingerprint).toBe(certificatesIn(renewed["tls.crt"])[0].fingerprint256);
    }
    expect(await cluster.uids()).toEqual(uids);
  });

  test("a certificate from another CA restarts nothing either", async () => {
    const uids = await cluster.uids();
    authority = await issueAuthority("successor");
    await rig.setSecret("certificate", await issue());
    await patiently(async () => (await rig.secret("safe-files"))["ca.crt"] === authority.cert);
    await cluster.until();
    expect(await cluster.missing(keys)).toEqual([]);
    expect(await cluster.uids()).toEqual(uids);
  });

  test("a replica that is sent to another shard's address cannot sync from it", async () => {
    const { "replication-password": password } = await rig.secret("safe-auth");
    using stray = await cluster.connect(await cluster.primary(1), {
      username: "davit-replication-0",
      password,
    });
    await expect(stray.call(["PSYNC", "?", -1])).rejects.toThrow("NOPERM");
  });

  test("when every Pod restarts with a new IP, the ids and the keys stay", async () => {
    const [ids, uids] = [await idsOf(cluster), await cluster.uids()];
    await rig.kubectl("delete", "statefulsets", "--all");
    await cluster.untilReplaced(uids);
    expect(await idsOf(cluster)).toEqual(ids);
    expect(await cluster.missing(keys)).toEqual([]);
    expect((await cluster.askAll("INFO", "commandstats")).join()).not.toMatch(
      /cluster\|reset|flush/,
    );
  });

  test("the first Pod, wiped, returns as a replica, and no slot is assigned anew", async () => {
    if ((await cluster.primary(0)) !== "safe-0-0")
      await rig.cli("failover", "safe", "--to", "safe-0-0");
    const { shards } = (await cluster.until()).status;
    const [id] = await idsOf(cluster);
    await rig.kubectl("exec", "safe-0-0", "--", "sh", "-c", "rm -rf /data/*");
    await cluster.crash("safe-0-0");
    // The nodes are stored before the conditions, so a new id alone may stand beside the old Ready.
    await patiently(async () => {
      const [first] = await cluster.nodes();
      return first.id !== id && first.role === "replica";
    });
    const { status } = await cluster.until();
    expect(status.nodes[0].role).toBe("replica");
    expect(status.shards.map(({ slots }) => slots)).toEqual(shards.map(({ slots }) => slots));
    expect((await cluster.askAll("INFO", "commandstats")).join()).not.toContain("addslots");
    expect(await cluster.missing(keys)).toEqual([]);
  });

  test("an evicted primary hands over while davit is away, and its old data does not return", async () => {
    const primary = await cluster.primary(1);
    await rig.kill();
    using writer = await cluster.startWriter();
    await rig.kubectl("delete", "pod", primary);
    keys.push(...(await writer.stop()));
    await rig.revive();
    await cluster.untilCurrent();
    expect(await cluster.primary(1)).not.toBe(primary);
    expect(await cluster.missing(keys)).toEqual([]);
  });

  test("the data outlives suspension and deletion", async () => {
    const { spec } = await cluster.patch({ suspend: true });
    await cluster.until("resting", "Suspended");
    expect(await cluster.pods()).toEqual([]);
    await rig.kubectl("delete", "vkc/safe", "--cascade=foreground");
    cluster = await rig.create(ValkeyClusters, "safe", { ...spec, suspend: false });
    await cluster.until();
    expect(await cluster.missing(keys)).toEqual([]);
  });

  test("a node is lost with half the primaries, so that no election is possible", async () => {
    const { nodeName } = (await cluster.nodes()).find(({ role }) => role === "primary");
    await clusterScript("stop-node", nodeName.slice(4));
    try {
      await patiently(
        async () =>
          (await cluster.nodes()).filter((it) => it.role === "primary" && it.nodeName !== nodeName)
            .length === 2,
      );

      await patiently(async () => cluster.ask(await cluster.primary(0), "SET", "bar", "bar"));
    } finally {
      await clusterScript("start-node", nodeName.slice(4));
    }
    await cluster.untilCurrent();
    expect(await cluster.missing([...keys, "bar"])).toEqual([]);
  });

  test("volumes grow, cannot shrink, and go with the cluster if asked to", async () => {
    await rig.kubectl("patch", "storageclass/standard", "-p", '{"allowVolumeExpansion":true}');
    await cluster.patch({ storage: { capacity: "20Mi" } });
    await cluster.until();
    const sizes = await rig.kubectl(
      "get",
      "pvc",
      "-o",
      "jsonpath={.items[*].spec.resources.requests.storage}",
    );
    expect(sizes).toBe("20Mi 20Mi 20Mi 20Mi");
    await cluster.patch({ storage: { capacity: "1Mi", retain: false } });
    await cluster.until("stalled", "StorageCannotShrink");
    await rig.clear();
    await patiently(async () => (await rig.kubectl("get", "pvc", "-o", "name")) === "");
  });
});

describe.each([
  ["new", VALKEY],
  ["old", REDIS],
])("in memory, behind node ports, on the %s server", (name, image) => {
  let cluster;
  let keys;
  beforeAll(async () => {
    cluster = await rig.create(ValkeyClusters, name, {
      image,
      shards: 2,
      config,
      access: { type: "NodePort" },
    });
    await cluster.until();
  });
  afterAll(() => rig.clear());

  test("a client follows redirects without a Pod's address", async () => {
    const nodes = await cluster.nodes();
    const [host, port] = nodes[0].announced.split(":");
    const client = new Cluster([{ host, port: Number(port) }], {
      redisOptions: await cluster.login(),
    });
    client.on("error", () => undefined);
    for (const key of ["foo", "bar"]) await client.set(key, key);
    const dialled = client.nodes().map(({ options }) => `${options.host}:${options.port}`);
    client.disconnect();
    expect(nodes.map(({ announced }) => announced)).toEqual(expect.arrayContaining(dialled));
    const owner = nodes.find(({ role, shard }) => role === "primary" && shard === 1);
    await expect(cluster.ask(await cluster.primary(0), "GET", "foo")).rejects.toThrow(
      `MOVED 12182 ${owner.announced}`,
    );
  });

  test("a primary that restarts empty while davit is away does not wipe its replica", async () => {
    keys = await cluster.fill();
    const primary = await cluster.primary(0);
    const replica = (await cluster.nodes()).find(
      ({ role, shard }) => role === "replica" && shard === 0,
    ).pod;
    const [id, size] = [
      await cluster.ask(primary, "CLUSTER", "MYID"),
      await cluster.ask(primary, "DBSIZE"),
    ];
    await rig.kill();
    await cluster.crash(primary);
    await patiently(async () => (await cluster.ask(primary, "CLUSTER", "MYID")) !== id);
    // The replica has come to sync, and been turned away.
    await patiently(async () =>
      (await cluster.ask(primary, "ACL", "LOG")).flat().includes("psync"),
    );
    expect(await cluster.ask(replica, "DBSIZE")).toBe(size);
    await rig.revive();
    await patiently(async () => (await cluster.primary(0)) === replica);
    await cluster.until();
    expect(await cluster.missing(keys)).toEqual([]);
  });

  test("a shard that is lost whole is given up only on the user's word", async () => {
    const lost = (await cluster.nodes()).filter(({ shard }) => shard === 1);
    await rig.kill();
    // The primary first, or its replica could sync again in between.
    for (const { pod } of lost.toSorted((a, b) => a.role.localeCompare(b.role)))
      await cluster.crash(pod);
    await rig.revive();
    expect((await cluster.until("stalled", "DataLost")).health.message).toContain("8192-16383");
    await cluster.annotate({ "davit.dev/accept-data-loss": "true" });
    const { metadata } = await cluster.until();
    expect(metadata.annotations ?? {}).toEqual({});
    expect(await cluster.missing(["foo", "bar"])).toEqual(["foo"]);
  });
});
