import { describe, expect, test } from "bun:test";
import { register } from "prom-client";
import { SandboxKeys } from "../../../../src/http/keys/kind.ts";
import { Namespaces, Pods } from "../../../../src/kube/builtin.ts";
import { namespaceTag } from "../../../../src/lib/bound-keys.ts";
import { instant } from "../../../../src/lib/clock.ts";
import { sha256 } from "../../../../src/lib/digest.ts";
import { SandboxPools } from "../../../../src/sandbox/kinds.ts";
import { setUp } from "../replica.ts";

const MINUTE = 60_000;
const USAGE = { cpuSeconds: 2, peakMemory: 5, oomKills: 0 };

async function leading(spec = {}, config = {}) {
  const it = await setUp({ warm: 0, ...spec });
  const a = await it.replica(config);
  await it.addIdle(3);
  const claimed = [];
  for (const run of ["a", "a", "b"]) claimed.push(await a.claim({ metadata: { run } }));
  await a.lead();
  const end = async ({ id }) => {
    await a.sandboxes.end(a.caller, id);
    await it.clock.advance(10);
  };
  return { ...it, a, claimed, end };
}

describe("history", () => {
  test("has one entry for each sandbox, however it ended, and is the same on every replica", async () => {
    using it = await leading();
    const [first, second, third] = it.claimed;
    it.agents.of(first).usage = USAGE;
    await it.clock.advance(MINUTE);
    await it.end(first);
    await it.kube.delete(
      Pods,
      await it.kube.get(Pods, { namespace: "team", name: second.placement.name }),
    );
    await it.end(third);
    const own = (await it.a.call("GET", "/v1/history")).body;
    await it.clock.advance(2000);
    it.a.stop();
    const b = await it.replica();
    await b.lead();
    await it.clock.advance(MINUTE);
    const { body } = await b.call("GET", "/v1/history");
    expect(body).toEqual(own);
    expect(body.items.map(({ reason }) => reason).sort()).toEqual([
      "Completed",
      "Completed",
      "PodDeleted",
    ]);
    expect(body.items.at(-1)).toMatchObject({ ...USAGE, keyName: "ci", runningSeconds: 60 });
    expect(it.a.logged.filter(({ sandbox }) => sandbox?.sandboxId)).toHaveLength(3);
    expect((await b.call("GET", "/v1/usage?by=metadata.run")).body.items).toMatchObject([
      { group: ["a"], sandboxes: 2, failed: 1, cpuSeconds: 2, unmeasured: 1 },
      { group: ["b"], sandboxes: 1 },
    ]);
    const count = async (query) => (await b.call("GET", `/v1/history?${query}`)).body.items.length;
    const queries = [
      "status=failed",
      "metadata=run%3Da",
      "key=ci",
      "key=admin",
      "since=10s",
      "limit=1",
    ];
    expect(await Promise.all(queries.map(count))).toEqual([1, 2, 3, 0, 0, 1]);
    expect((await b.call("GET", "/v1/usage?namespace=other")).status).toBe(403);
  });

  test("outlasts a store that is away, names damage, and is pruned after its retention", async () => {
    using it = await leading({}, { settings: { history: { retention: "1h" } } });
    it.objects.isDown = true;
    await it.end(it.claimed[0]);
    await it.clock.advance(MINUTE);
    expect((await it.a.call("GET", "/v1/history")).body.error).toContain("object store is down");
    it.objects.isDown = false;
    await it.clock.advance(MINUTE);
    await it.end(it.claimed[1]);
    await it.clock.advance(MINUTE);
    const [older] = it.objects.held.keys();
    it.objects.held.set(older, it.objects.held.get(older).subarray(0, 30));
    expect((await it.a.call("GET", "/v1/history")).body).toMatchObject({
      items: [{}],
      unreadable: 1,
    });
    await it.clock.advance(58 * MINUTE);
    await it.a.history.prune(() => {});
    expect([it.objects.held.size, it.objects.held.has(older)]).toEqual([1, false]);
  });
});

test("maxLifetime caps a timeout, and ends a sandbox that has none, not counting its pauses", async () => {
  using it = await leading({ maxLifetime: "10m" });
  const { a, claimed } = it;
  const [plain, asking, paused] = claimed;
  expect((await a.sandboxes.endAfter(a.caller, asking.id, 365 * 1440 * MINUTE)).deadline).toBe(
    asking.createdAt + 10 * MINUTE,
  );
  await it.clock.advance(4 * MINUTE);
  await a.pauses.pause(a.caller, paused.id, true);
  await it.clock.advance(7 * MINUTE);
  expect(a.cache.get(plain.id).ending.reason).toBe("MaxLifetime");
  await a.pauses.resume(a.caller, paused.id, {});
  await it.clock.advance(5 * MINUTE);
  expect(a.cache.get(paused.id).state).toBe("running");
  await it.clock.advance(1.1 * MINUTE);
  expect(a.cache.get(paused.id).ending.reason).toBe("MaxLifetime");
});

test("maxPerNamespace holds across replicas", async () => {
  using it = await setUp({ maxPerNamespace: 2 });
  const replicas = [await it.replica(), await it.replica()];
  await it.addIdle(20);
  const all = await Promise.allSettled([0, 1, 0, 1].map((i) => replicas[i].claim()));
  expect(all.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(2).fill("NAMESPACE_QUOTA"));
});

test("a namespace's own key expires, and its digest is of no use in another namespace", async () => {
  using it = await setUp();
  const a = await it.replica();
  const key = `secret${namespaceTag("team")}`;
  const store = (namespace, expiresAt) =>
    it.kube.create(SandboxKeys, {
      metadata: { namespace, name: "k" },
      spec: { sha256: sha256(key), expiresAt },
    });
  await it.kube.create(Namespaces, { metadata: { name: "thief" } });
  await store("thief");
  await store("team", instant(it.clock.now() + MINUTE));
  await it.clock.advance(1);
  expect(a.keys.callerWith(key).namespace).toBe("team");
  await it.clock.advance(MINUTE + 2000);
  expect(a.keys.callerWith(key)).toBeUndefined();
  expect(Object.values(a.keys.hashes.tenants).sort()).toEqual(["team", "thief"]);
});

test("claims and releases are counted by namespace and pool, until the pool is deleted", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  await a.sandboxes.end(a.caller, (await a.claim()).id);
  const labelled = async () =>
    (await register.metrics()).match(/^davit_sandbox_(claims|releases)_total.*team.*"web"/gm) ?? [];
  expect((await labelled()).length).toBeGreaterThanOrEqual(2);
  await it.kube.delete(SandboxPools, it.pool);
  await it.clock.advance(1);
  expect(await labelled()).toEqual([]);
});
