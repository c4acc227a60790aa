// Failover sets with no Sentinel, for which davit does the failover.
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { issueAuthority, issueServer } from "../../../src/valkey/tls/authority.ts";
import { ValkeyUsers } from "../../../src/valkey/users/kind.ts";
import { apply, clusterScript } from "../../support/cluster.ts";
import { patiently, REDIS, startValkeyRig, VALKEY } from "../../support/valkey.ts";

let rig;
beforeAll(async () => {
  rig = await startValkeyRig();
});
afterAll(() => rig.stop());

const monitor = { downAfter: "3s" };
const epochOf = async (set) => (await set.read()).status.primary.epoch;
const untilNewPrimary = (set, old) => patiently(async () => (await set.primary()) !== old);

describe("in memory", () => {
  let set;
  afterAll(() => rig.clear());

  test("a standalone server grows, is upgraded and shrinks, and loses no write", async () => {
    set = await rig.create(ValkeyFailovers, "cache", { image: REDIS, replicas: 0, monitor });
    await set.until();
    expect((await rig.secret("cache-connection")).host).toBe(
      `cache-rw.${rig.namespace}.svc.cluster.local`,
    );
    using writer = await set.startWriter();
    await set.patch({ replicas: 2 });
    await set.untilCurrent();
    await rig.cli("failover", "cache", "--to", "cache-2");
    await writer.progress();
    await set.patch({ replicas: 1 });
    await set.untilCurrent();
    const uids = await set.uids();
    expect(uids).toHaveLength(2);
    await set.patch({ image: VALKEY });
    expect((await set.untilReplaced(uids)).status.version).toStartWith("9.");
    expect(await set.missing(await writer.stop())).toEqual([]);
  });

  test("deleted Secrets return with the same passwords", async () => {
    const before = [await rig.secret("cache-auth"), await rig.secret("cache-files")];
    for (const name of ["cache-auth", "cache-files"]) {
      await rig.kubectl("delete", "secret", name);
      await rig.secret(name);
    }
    expect([await rig.secret("cache-auth"), await rig.secret("cache-files")]).toEqual(before);
  });

  test("a paused set is left alone, and is caught up with afterwards", async () => {
    await set.patch({ paused: true, config: { hz: 20 } });
    await set.until("resting", "Paused");
    const primary = await set.primary();
    await expect(rig.cli("failover", set.ref.name)).rejects.toThrow("paused");
    expect(await set.ask(primary, "CONFIG", "GET", "hz")).toEqual(["hz", "10"]);
    await set.patch({ paused: false });
    await set.until();
    expect(await set.ask(primary, "CONFIG", "GET", "hz")).toEqual(["hz", "20"]);
  });

  test("an evicted primary hands over", async () => {
    const primary = await set.primary();
    using writer = await set.startWriter();
    await rig.kubectl("delete", "pod", primary);
    await set.untilCurrent();
    expect(await set.primary()).not.toBe(primary);
    expect(await set.missing(await writer.stop())).toEqual([]);
    const readers = await rig.kubectl("get", "pods", "-l", "davit.dev/role=replica", "-o", "name");
    expect(readers).toBe(`pod/${primary}\n`);
  });

  test("housekeeping that fails does not hold up a failover", async () => {
    const [keys, primary] = [await set.fill(), await set.primary()];
    const annotate = (owner) =>
      rig.kubectl("annotate", "--overwrite", "secret/cache-auth", `davit.dev/owner=${owner}`);
    await annotate("a-stranger");
    await set.until("stalled", "Conflict");
    await set.crash(primary);
    await patiently(async () => (await set.read()).status.primary.pod !== primary);
    expect(await set.missing(keys)).toEqual([]);
    await annotate(`ValkeyFailover/${rig.namespace}/cache`);
    await set.untilCurrent();
  });

  test("a primary that restarts empty while davit is away does not wipe its replica", async () => {
    const keys = await set.fill();
    const primary = await set.primary();
    const replica = primary === "cache-0" ? "cache-1" : "cache-0";
    const size = await set.ask(replica, "DBSIZE");
    await rig.kill();
    await set.crash(primary);
    await patiently(async () =>
      (await set.ask(primary, "INFO", "errorstats")).includes("NOMASTERLINK"),
    );
    expect(await set.ask(replica, "DBSIZE")).toBe(size);
    await rig.revive();
    await untilNewPrimary(set, primary);
    await set.until();
    expect(await set.missing(keys)).toEqual([]);
  });

  test("another instance's server cannot replicate from it", async () => {
    const other = await rig.create(ValkeyFailovers, "other", { image: VALKEY, replicas: 1 });
    await other.until();
    const { ip } = (await set.nodes()).find(({ role }) => role === "primary");
    const { pod } = (await other.nodes()).find(({ role }) => role === "replica");
    await rig.kill();
    // As if its own primary's IP had passed to this instance.
    await other.ask(pod, "REPLICAOF", ip, 6379);
    await patiently(async () =>
      (await set.ask(await set.primary(), "ACL", "LOG")).flat().includes("auth"),
    );
    expect(await other.ask(pod, "DBSIZE")).toBe(0);
    await rig.revive();
    await patiently(async () => (await other.ask(pod, "ROLE"))[3] === "connected");
    expect(await other.ask(pod, "DBSIZE")).toBe(0);
    await rig.kubectl("delete", "vkf/other");
  });

  test("the password changes under load, through a kill of davit, with no broken link", async () => {
    const { password: old } = await set.login();
    const password = `new "one"\n with spaces`;
    const primary = await set.primary();
    const syncs = async () => (await set.ask(primary, "INFO", "stats")).match(/^sync_.*/gm);
    const before = await syncs();
    using writer = await set.startWriter();
    await rig.setSecret("next", { password });
    await set.patch({ auth: { passwordSecrets: ["next"] } });
    await patiently(async () => {
      (await set.connect("cache-0", { password })).close();
      return true;
    });
    await rig.revive();
    await set.until();
    expect((await set.login()).password).toBe(password);
    for (const pod of ["cache-0", "cache-1"])
      await expect(set.connect(pod, { password: old })).rejects.toThrow("WRONGPASS");
    expect(await syncs()).toEqual(before);
    expect(await set.missing(await writer.stop())).toEqual([]);
  });

  test("a user gets its rules in order, rotates, outlives a restart and is disconnected on deletion", async () => {
    const username = `o'"brien`;
    const spec = {
      instance: { kind: "ValkeyFailover", name: "cache" },
      username,
      passwordSecrets: ["first"],
    };
    await expect(
      rig.create(ValkeyUsers, "bad", { ...spec, rules: "", username: "davit-operator" }),
    ).rejects.toThrow("system users");
    const user = await rig.create(ValkeyUsers, "app", { ...spec, rules: `~a"* +@all -get` });
    await user.until("stalled", "SecretNotFound");
    await rig.setSecret("first", { password: "one" });
    await user.until();
    expect(await rig.secret("app-connection")).toMatchObject({ username, password: "one" });
    const primary = await set.primary();
    using session = await set.connect(primary, { username, password: "one" });
    const replies = await session.send([
      ["SET", 'a"1', 1],
      ["SET", "b", 1],
      ["GET", 'a"1'],
      ["ACL", "LIST"],
    ]);
    expect(replies.map((reply) => String(reply).replace("Error: ", "").split(" ")[0])).toEqual([
      "OK",
      "NOPERM",
      "NOPERM",
      "NOPERM",
    ]);

    const before = await set.askAll("ACL", "LIST");
    await user.patch({ rules: "+no-such-command" });
    expect((await user.until("stalled", "InvalidRules")).health.message).toContain(
      "no-such-command",
    );
    expect(await set.askAll("ACL", "LIST")).toEqual(before);

    await rig.setSecret("second", { password: "two" });
    await user.patch({ rules: `~a"* +@all`, passwordSecrets: ["first", "second"] });
    await user.until();
    for (const password of ["one", "two"])
      (await set.connect(primary, { username, password })).close();
    await user.patch({ passwordSecrets: ["second"] });
    await user.until();
    await expect(set.connect(primary, { username, password: "one" })).rejects.toThrow("WRONGPASS");

    const replica = primary === "cache-0" ? "cache-1" : "cache-0";
    await rig.kill();
    await rig.kubectl("delete", "pod", replica);
    (await patiently(() => set.connect(replica, { username, password: "two" }))).close();
    await rig.revive();
    await rig.kubectl("delete", "vku/app");
    await expect(session.call(["PING"])).rejects.toThrow();
  });
});

test("with an issuer, davit writes a Certificate and waits for its Secret", async () => {
  await rig.kubectl("delete", "crd/certificates.cert-manager.io", "--ignore-not-found");
  const set = await rig.create(ValkeyFailovers, "issued", {
    image: VALKEY,
    replicas: 0,
    tls: { issuerRef: { name: "company" } },
  });
  await set.until("stalled", "CertManagerMissing");
  const schema = {
    openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
  };
  await apply(rig.namespace, {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "certificates.cert-manager.io" },
    spec: {
      group: "cert-manager.io",
      scope: "Namespaced",
      names: { kind: "Certificate", plural: "certificates" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  await set.until("stalled", "SecretNotFound");
  const { spec } = JSON.parse(await rig.kubectl("get", "certificate/issued", "-o", "json"));
  expect(spec).toMatchObject({
    issuerRef: { name: "company", kind: "Issuer" },
    usages: expect.arrayContaining(["client auth"]),
  });
  // cert-manager's part.
  const authority = await issueAuthority("company");
  const { cert, key } = await issueServer(authority, spec.dnsNames);
  await rig.setSecret(spec.secretName, {
    "tls.crt": cert,
    "tls.key": key,
    "ca.crt": authority.cert,
  });
  await set.until();
  expect(await set.ask("issued-0", "SET", "a", 1)).toBe("OK");
  await rig.clear();
});

describe("with volumes, on two nodes", () => {
  let set;
  let keys;
  beforeAll(async () => {
    const spec = {
      image: VALKEY,
      monitor,
      storage: { capacity: "10Mi" },
      antiAffinity: "Required",
    };
    set = await rig.create(ValkeyFailovers, "kept", spec);
    await set.until();
    keys = await set.fill();
  });

  const primaryNode = async () => (await set.nodes()).find(({ role }) => role === "primary");

  test("a primary that only davit cannot reach stays the primary", async () => {
    const [node, epoch] = [await primaryNode(), await epochOf(set)];
    {
      await using _ = await set.cutOff(node.pod, "10.200.0.1");
      await set.until("reconciling", "PrimaryUnreachable");
      // What is tested is that twice the timeout passes and nothing happens.
      await Bun.sleep(6000);
      await set.until("reconciling", "PrimaryUnreachable");
    }
    await set.until();
    expect(await epochOf(set)).toBe(epoch);
  });

  test("a primary in a partition is replaced, and returns as a replica", async () => {
    const node = await primaryNode();
    {
      await using _ = await set.cutOff(node.pod);
      await untilNewPrimary(set, node.pod);
      keys.push(...(await (await set.startWriter()).stop()));
      const behind = await rig.kubectl("get", "service/kept-rw", "-o", "jsonpath={.spec.selector}");
      expect(behind).toContain(await set.primary());
    }
    await set.until();
    expect((await set.ask(node.pod, "ROLE"))[0]).toBe("slave");
    expect(await set.missing(keys)).toEqual([]);
    const warnings = () => rig.kubectl("get", "events", "--field-selector=reason=PrimaryDeposed");
    await patiently(async () => (await warnings()).includes(`${node.pod} is replaced`));
  });

  test("after a full outage, the last primary is promoted, though another has older data", async () => {
    if ((await set.primary()) !== "kept-1") await rig.cli("failover", "kept");
    await set.until();
    await rig.kill();
    await set.ask("kept-0", "REPLICAOF", "127.0.0.1", 2);
    await set.ask("kept-1", "SET", "last", "last");
    const uids = await set.uids();
    await rig.kubectl("delete", "pods", "--all");
    await rig.revive();
    await set.untilReplaced(uids);
    expect(await set.primary()).toBe("kept-1");
    expect(await set.missing([...keys, "last"])).toEqual([]);
  });

  test("the primary's node is lost, and its old data does not come back with it", async () => {
    const { pod, nodeName } = await primaryNode();
    await clusterScript("stop-node", nodeName.slice(4));
    try {
      await untilNewPrimary(set, pod);
      await set.ask(await set.primary(), "SET", "newer", "newer");
    } finally {
      await clusterScript("start-node", nodeName.slice(4));
    }
    await set.untilCurrent();
    expect(await set.primary()).not.toBe(pod);
    expect(await set.missing([...keys, "newer"])).toEqual([]);
  });
});
