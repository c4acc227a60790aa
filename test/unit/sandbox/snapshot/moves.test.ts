// A sandbox on its way to storage and back, with each replica's writes in a chosen order.

import { expect, test } from "bun:test";
import { Namespaces, Pods } from "../../../../src/kube/builtin.ts";
import { SandboxSnapshots } from "../../../../src/sandbox/kinds.ts";
import { sweep } from "../../../../src/sandbox/snapshot/sweep.ts";
import { settle } from "../../../support/clock.ts";
import { isPodWrite, setUp, track } from "../replica.ts";

const KEEP_MS = 60_000;
const never = () => new Promise(() => {});
const isWrite = ({ method }) => !!method;

/** A frozen sandbox with files, on a replica that does not lead. */
async function withFrozen({ snapshots = {}, terms = {}, settings = {} } = {}) {
  const world = await setUp({
    warm: 0,
    snapshots: { contents: "Files", keepPodFor: "1m", ...snapshots },
  });
  const api = await world.replica({ settings });
  await world.addIdle();
  const first = await api.claim({ metadata: { a: "b" }, lifetimeMs: 10_000, ...terms });
  world.agents.of(first).files = "work";
  await api.pauses.pause(api.caller, first.id, true);
  const lead = async () => {
    const leader = await world.replica({ settings });
    await leader.lead();
    return leader;
  };
  return {
    ...world,
    api,
    first,
    lead,
    records: () => world.kube.list(SandboxSnapshots),
    resume: (replica = api) =>
      replica.pauses.resume(replica.caller, first.id, {}).then(({ sandbox }) => sandbox),
    /** Under a leader that then stops, so that it does not take the test's idle Pods away. */
    async store() {
      const leader = await lead();
      await world.clock.advance(KEEP_MS + 100);
      leader.stop();
    },
    async expectWhole(sandbox) {
      expect(sandbox).toMatchObject({
        id: first.id,
        tokens: first.tokens,
        metadata: { a: "b" },
        createdAt: first.createdAt,
        state: "running",
      });
      expect(world.agents.of(sandbox)).toMatchObject({
        files: "work",
        isFrozen: false,
        hasStarted: true,
      });
      const others = api.cache
        .claimsOf(first.id)
        .map((it) => it.sandbox)
        .filter(
          ({ placement }) => ![first, sandbox].some((it) => it.placement.uid === placement.uid),
        );
      expect(others.filter((it) => world.agents.of(it).hasStarted)).toEqual([]);
    },
  };
}

/** From its write number `at` on, the replica is dead. With `lands`, that write still takes effect. */
function dieAt(replica, at, lands, counts = isWrite) {
  const fate = { hasDied: false };
  let writes = 0;
  replica.client.intercept = async (request, run) => {
    if (!counts(request) || writes++ < at) return run();
    if (lands && !fate.hasDied) await run().catch(() => undefined);
    fate.hasDied = true;
    replica.stop();
    return never();
  };
  return fate;
}

const steps = (count) =>
  Array.from({ length: count }, (_, at) => [
    [at, false],
    [at, true],
  ]).flat();

test("a pause takes the timeouts off the Pod, and the Pod goes only after keepPodFor", async () => {
  using it = await withFrozen();
  const [pod] = await it.pods();
  expect(Object.keys(pod.metadata.annotations).join()).not.toMatch(/deadline|idle-timeout/);
  expect(pod.metadata.labels["davit.dev/sandbox-phase"]).toBe("running");
  await it.lead();
  await it.clock.advance(KEEP_MS - 1);
  expect([(await it.pods()).length, it.api.table.find(it.first.id).phase]).toEqual([1, "paused"]);
  await it.clock.advance(100);
  expect([(await it.pods()).length, it.api.table.find(it.first.id).phase]).toEqual([0, "paused"]);
  expect((await it.api.call("GET", `/sandboxes/${it.first.id}`)).body).toMatchObject({
    state: "paused",
    pauseMode: "filesystem",
    envdAccessToken: it.first.tokens.token,
  });
});

test.each(steps(4))("a leader dies at write %d of a store (it lands: %p)", async (at, lands) => {
  using it = await withFrozen();
  const leader = await it.lead();
  const isOfStore = (request) =>
    isWrite(request) && /\/(pods|sandboxsnapshots)\b(?!.*status)/.test(request.path);
  const fate = dieAt(leader, at, lands, isOfStore);
  await it.clock.advance(KEEP_MS + 100);
  expect([fate.hasDied, it.api.cache.get(it.first.id).state]).toEqual([true, "paused"]);
  await it.store();
  expect([await it.pods(), (await it.records()).length, it.objects.held.size]).toEqual([[], 1, 1]);
  await it.addIdle();
  await it.expectWhole(await it.resume());
});

test.each(steps(4))("a replica dies at write %d of a resume (it lands: %p)", async (at, lands) => {
  using it = await withFrozen();
  await it.store();
  await it.addIdle(2);
  const doomed = await it.replica();
  const fate = dieAt(doomed, at, lands);
  track(it.resume(doomed));
  await it.clock.advance(10);
  expect(fate.hasDied).toBe(true);
  const resumed = await it.resume();
  await it.expectWhole(resumed);
  expect(it.api.table.find(it.first.id)).toMatchObject({
    phase: "running",
    uid: resumed.placement.uid,
  });
  await it.lead();
  await it.clock.advance(150_000);
  expect([
    (await it.pods()).map(({ metadata }) => metadata.uid),
    await it.records(),
    it.objects.held.size,
  ]).toEqual([[resumed.placement.uid], [], 0]);
});

test("two replicas resume it at once, and both give the one Pod that was started", async () => {
  using it = await withFrozen();
  await it.store();
  await it.addIdle(2);
  const other = await it.replica();
  const releases = [it.api, other].map(({ client }) =>
    client.hold(({ method, path }) => method === "PATCH" && path.includes("snapshots")),
  );
  const both = Promise.all([it.resume(), it.resume(other)]);
  await settle();
  expect(await it.pods()).toHaveLength(2);
  await Promise.all(releases.map((release) => release()));
  const [a, b] = await both;
  expect(a.placement.uid).toBe(b.placement.uid);
  await it.expectWhole(a);
  await settle();
  expect(await it.pods("davit.dev/sandbox-phase=stopping")).toHaveLength(1);
});

test("a resume that comes as the Pod is about to be released wins, and the snapshot never returns", async () => {
  using it = await withFrozen();
  const leader = await it.lead();
  const release = leader.client.hold(isPodWrite);
  await it.clock.advance(KEEP_MS + 100);
  expect((await it.records())[0].spec.sha256).toBeString();
  const resumed = await it.resume();
  await release();
  expect(resumed.placement.uid).toBe(it.first.placement.uid);
  await it.api.sandboxes.end(it.api.caller, it.first.id);
  await it.clock.advance(1000);
  expect([await it.pods(), await it.records(), it.api.cache.get(it.first.id).state]).toEqual([
    [],
    [],
    "ended",
  ]);
});

test.each(["resume", "end"])(
  "a replica that still sees the frozen Pod can %s a stored sandbox",
  async (action) => {
    using it = await withFrozen();
    await it.store().then(() => it.addIdle());
    await it.resume();
    await it.api.pauses.pause(it.api.caller, it.first.id, true);
    await settle();
    it.api.client.lagging = true;
    await it.store();
    await it.addIdle();
    const done = action === "end" ? it.api.sandboxes.end(it.api.caller, it.first.id) : it.resume();
    await settle();
    await it.api.client.catchUp();
    if (action === "resume") await it.expectWhole(await done);
    else
      expect([
        (await done).id,
        (await it.records()).every(({ metadata }) => metadata.deletionTimestamp),
      ]).toEqual([it.first.id, true]);
  },
);

test("a kill in the middle of a resume leaves nothing", async () => {
  using it = await withFrozen();
  await it.store();
  await it.addIdle();
  const other = await it.replica();
  const release = other.client.hold(
    ({ body }) => body?.metadata?.labels?.["davit.dev/sandbox-phase"] === "running",
  );
  const resume = track(it.resume(other));
  await settle();
  await it.api.sandboxes.end(it.api.caller, it.first.id);
  await release();
  await it.lead();
  await it.clock.advance(1000);
  expect([resume.error.code, await it.pods(), await it.records()]).toEqual([
    "SANDBOX_NOT_FOUND",
    [],
    [],
  ]);
});

test("a kill in the middle of a store leaves no byte behind", async () => {
  using it = await withFrozen();
  const leader = await it.lead();
  const slow = Promise.withResolvers();
  leader.agents.save = async function* () {
    yield await slow.promise;
  };
  await it.clock.advance(KEEP_MS + 100);
  await it.api.sandboxes.end(it.api.caller, it.first.id);
  await it.clock.advance(100);
  slow.resolve(Buffer.from("late"));
  await it.clock.advance(100);
  expect([await it.records(), it.objects.held.size]).toEqual([[], 0]);
});

test("a whole snapshot stands in for a frozen Pod that is lost", async () => {
  using it = await withFrozen();
  const leader = await it.lead();
  dieAt(leader, 0, false, isPodWrite);
  await it.clock.advance(KEEP_MS + 100);
  await it.kube.delete(Pods, (await it.pods())[0]);
  await it.addIdle();
  await it.expectWhole(await it.resume());
});

test("while the store is down the Pod stays and says why, and afterwards it goes", async () => {
  using it = await withFrozen();
  it.objects.isDown = true;
  await it.lead();
  await it.clock.advance(KEEP_MS + 30_000);
  expect((await it.api.call("GET", `/v1/sandboxes/${it.first.id}`)).body).toMatchObject({
    pauseKeeps: "Memory",
    pauseProblem: expect.stringContaining("is down"),
  });
  expect(await it.records()).toHaveLength(1);
  it.objects.isDown = false;
  await it.clock.advance(70_000);
  expect([await it.pods(), (await it.records()).length]).toEqual([[], 1]);
});

test.each([
  ["maxSize", 5],
  ["maxSizePerNamespace", 15],
  ["maxPerNamespace", 1],
])("the limit %s is named, and nothing is left of what it refuses", async (limit, value) => {
  using it = await withFrozen({
    snapshots: { keepPodFor: undefined },
    settings: { snapshots: { [limit]: value } },
  });
  const take = () => it.api.call("POST", `/v1/sandboxes/${it.first.id}/snapshots`);
  const kept = Number((await take()).status === 201);
  expect((await take()).body).toEqual({
    errorCode: "STORAGE_LIMIT",
    error: expect.stringContaining(`sandbox.snapshots.${limit})`),
  });
  await it.lead();
  await it.clock.advance(100);
  expect([(await it.records()).length, it.objects.held.size]).toEqual([kept, kept]);
});

test.each([30_000, 90_000])(
  "a retention of %d ms ends it, frozen or stored",
  async (retentionMs) => {
    using it = await withFrozen({ snapshots: { retention: "1h" } });
    await it.lead();
    await it.clock.advance(retentionMs - 10_000);
    await it.api.pauses.setRetention(it.api.caller, it.first.id, 10_000);
    await it.clock.advance(9000);
    expect(it.api.cache.get(it.first.id).state).toBe("paused");
    await it.clock.advance(2000);
    expect([await it.pods(), await it.records()]).toEqual([[], []]);
    expect([...it.objects.held.keys()]).toEqual([expect.stringMatching(/^history\//)]);
  },
);

test("a tenant cannot keep it for longer than the pool does", async () => {
  using it = await withFrozen({
    snapshots: { retention: "1h" },
    terms: { policy: { retentionMs: 1e9 } },
  });
  expect(it.api.cache.get(it.first.id).pause.expiresAt).toBe(it.clock.now() + 3_600_000);
});

test("the leader thaws a sandbox whose resume was written and never told to its agent", async () => {
  using it = await withFrozen();
  it.api.agents.align = never;
  track(it.resume());
  await settle();
  expect(it.agents.of(it.first).isFrozen).toBe(true);
  await it.lead();
  expect(it.agents.of(it.first).isFrozen).toBe(false);
});

test("a copy of a record makes no sandbox and no snapshot, and its deletion takes no bytes", async () => {
  using it = await withFrozen();
  await it.store();
  const [{ spec, metadata }] = await it.records();
  await it.kube.create(Namespaces, { metadata: { name: "other" } });
  const copies = await Promise.all(
    [
      { namespace: "other", name: metadata.name },
      { namespace: "team", name: "mine" },
    ].map((ref, i) =>
      it.kube.create(SandboxSnapshots, {
        metadata: ref,
        spec: i ? { ...spec, purpose: "Snapshot" } : spec,
      }),
    ),
  );
  await it.lead();
  expect((await it.api.call("POST", "/v1/sandboxes", { snapshot: "mine" })).status).toBe(404);
  expect(it.api.cache.snapshots.pausesOf(it.first.id)).toHaveLength(1);
  for (const copy of copies) await it.kube.delete(SandboxSnapshots, copy);
  await it.clock.advance(100);
  expect([(await it.records()).length, it.objects.held.size]).toEqual([1, 1]);
});

test("an upload whose replica died is deleted, and a sweep takes only this cluster's strays", async () => {
  using it = await withFrozen({ snapshots: { keepPodFor: undefined } });
  await it.api.call("POST", `/v1/sandboxes/${it.first.id}/snapshots`);
  const [kept] = it.objects.held.keys();
  const doomed = await it.replica();
  dieAt(doomed, 1, false);
  track(doomed.call("POST", `/v1/sandboxes/${it.first.id}/snapshots`));
  const leader = await it.lead();
  expect(it.objects.held.size).toBe(2);
  await it.clock.advance(40_000);
  const foreign = "sandboxes/another-cluster/a/000000";
  for (const key of [kept.replace(/[^/]+\/0+$/, "stray/000000"), foreign])
    await it.objects.put(key, [1]);
  await sweep(leader.leader, it.objects);
  expect([...it.objects.held.keys()]).toEqual([kept, foreign]);
});
