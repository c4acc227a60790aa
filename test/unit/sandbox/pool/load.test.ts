import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Pods } from "../../../../src/kube/builtin.ts";
import { SandboxPools } from "../../../../src/sandbox/kinds.ts";
import { MAX_WRITES, planPool } from "../../../../src/sandbox/pool/plan.ts";
import { Census } from "../../../../src/sandbox/store/census.ts";
import { NOW, pod } from "../pods.ts";
import { POOL, setUp } from "../replica.ts";

test("a census that follows changes equals one that is taken afresh", async () => {
  const change = fc.record({
    name: fc.constantFrom("a", "b", "c", "d", "e"),
    isGone: fc.boolean(),
    phase: fc.constantFrom("idle", "idle", "starting", "running", "stopping"),
    ready: fc.boolean(),
    revision: fc.constantFrom("old", "new"),
    age: fc.nat(2),
  });
  const follows = (changes) => {
    const [census, pods] = [new Census(), new Map()];
    for (const { name, isGone, ...shape } of changes) {
      if (pods.has(name)) census.remove(pods.get(name));
      pods.delete(name);
      if (!isGone) census.add(pods.set(name, pod(name, shape)).get(name));
    }
    expect(census).toEqual(new Census([...pods.values()]));
  };
  await fc.assert(fc.property(fc.array(change, { maxLength: 30 }), follows), { seed: 1 });
});

test("a full pool gives up a tenth of its outdated Pods at a time", () => {
  const pods = Array.from({ length: 200 }, (_, i) => pod(`p${i}`, { revision: "old" }));
  const spec = { warm: 200, maxReplicas: 200 };
  const view = { spec, revision: "new", waiting: 0, recentClaims: 0, now: NOW };
  expect(planPool({ ...view, census: new Census(pods) }).remove).toHaveLength(20);
  expect(planPool({ ...view, census: new Census(pods.slice(20)) })).toMatchObject({
    create: 20,
    remove: [],
  });
});

test("a small pool gets its turn while five large ones fill, and suspend stops a fill", async () => {
  using it = await setUp({ warm: 2500, maxReplicas: 2500 });
  const add = (name, warm) =>
    it.kube.create(SandboxPools, { metadata: { ...POOL, name }, spec: { ...it.pool.spec, warm } });
  for (const name of ["b", "c", "d", "e"]) await add(name, 2500);
  await add("small", 1);
  await (await it.replica()).lead();
  const sizeOf = async (name) => (await it.pods(`davit.dev/sandbox-pool=${name}`)).length;
  while ((await sizeOf("small")) === 0) await it.clock.advance(10);
  expect(await sizeOf("web")).toBeLessThanOrEqual(4 * MAX_WRITES);
  await it.kube.patch(SandboxPools, POOL, { spec: { suspend: true } });
  await it.clock.advance(600);
  expect(await sizeOf("web")).toBe(0);
}, 60_000);

test("pages of the list hold each sandbox once while others are claimed", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle(10);
  const ids = [];
  for (let i = 0; i < 5; i++) ids.push((await a.claim()).id);
  const seen = [];
  for (let token = ""; token !== undefined; ) {
    const { body } = await a.call("GET", `/v1/sandboxes?limit=2&nextToken=${token}`);
    seen.push(...body.items.map(({ sandboxId }) => sandboxId));
    token = body.nextToken;
    await it.clock.advance(1);
    await a.claim();
  }
  expect(seen.sort()).toEqual(ids.sort());
});

test("a body of 400,000 values is refused before any is validated, and commas in text are none", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  const wrong = await a.call("POST", "/sandboxes", {
    network: { allowOut: Array(400_000).fill(1) },
  });
  expect([wrong.status, wrong.body.message]).toEqual([400, expect.stringContaining("10,000")]);
  const envVars = { A: `"${",".repeat(20_000)}` };
  expect((await a.call("POST", "/v1/sandboxes", { poolName: "web", envVars })).status).toBe(201);
});

test("a sandbox says that its node is lost, and lives on", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  const { id, placement } = await a.claim();
  const viewAfter = async (condition) => {
    const status = { conditions: [{ type: "Ready", ...condition }] };
    await it.kube.patch(Pods, { namespace: "team", name: placement.name }, { status });
    await it.clock.advance(1);
    const { body } = await a.call("GET", `/v1/sandboxes/${id}`);
    return [body.status, body.nodeLost, a.table.find(id).isNodeLost];
  };
  const sound = ["Running", undefined, undefined];
  expect(await viewAfter({ status: "False" })).toEqual(["Running", true, true]);
  expect(await viewAfter({ status: "False", reason: "ContainersNotReady" })).toEqual(sound);
  expect(await viewAfter({ status: "True" })).toEqual(sound);
});
