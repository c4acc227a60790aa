import { expect, test } from "bun:test";
import { planCluster } from "../../../../src/valkey/cluster/plan.ts";
import { mayFeed } from "../../../../src/valkey/cluster/replication.ts";
import { Model } from "./model.ts";

function seededRandom(seed) {
  let count = 0;
  return () => Bun.hash.xxHash32(`${seed} ${count++}`) / 2 ** 32;
}

function formed(seed = 0, version = "9.1.0", input = {}) {
  const model = new Model(seededRandom(seed), version);
  Object.assign(model.input, input);
  expect(model.settle().state).toBe("ready");
  for (let slot = 0; slot < 16384; slot += 257) model.write(slot);
  return model;
}

function disturb(model, below) {
  const names = [...model.pods.keys()];
  const dice = below(40);
  if (dice === 0) model.input.shards = 1 + below(5);
  if (dice === 1) model.input.replicas = below(3);
  if (dice === 2 && below(3) === 0) for (const pod of model.pods.values()) pod.outdated = true;
  if (dice === 3) model.input.handoverTo = below(2) ? names[below(names.length)] : undefined;
  if (dice !== 4 && dice !== 5) return;
  // A Pod is lost, unless it has the only copy.
  const name = names[below(names.length)];
  const { node } = model.pods.get(name);
  const hasHeir = model.nodes.some((it) => it.primary === node && it.synced);
  if (node && (hasHeir || model.nodes.includes(node.primary))) model.stop(name);
}

test.each(Array.from({ length: 16 }, (_, seed) => seed))(
  "no key is lost when every step may be cut off, while the spec changes and Pods die (seed %d)",
  (seed) => {
    const model = formed(seed, seed % 2 ? "9.1.0" : "7.2.11");
    const below = (limit) => Math.floor(model.random() * limit);
    for (let i = 0; i < 200; i++) {
      model.tick();
      model.pass(below(8));
      if (model.ghosts.every(({ slots, open }) => slots.size + open.size === 0)) {
        expect(model.missing()).toEqual([]);
        model.write(below(16384));
      }
      disturb(model, below);
    }
    model.input.handoverTo = undefined;
    expect(model.settle().state).toBe("ready");
    expect(model.missing()).toEqual([]);
    const { shards, replicas } = model.input;
    expect(model.pods.size).toBe(shards * (replicas + 1));
    expect(model.nodes.map(({ knows, open }) => [knows.size + 1, open.size])).toEqual(
      model.nodes.map(() => [model.pods.size, 0]),
    );
  },
);

test("a shard that is lost whole stalls until the user gives it up", () => {
  const model = formed();
  model.stop("c-1-0");
  model.stop("c-1-1");
  expect(model.settle()).toMatchObject({ state: "stalled", reason: "DataLost" });
  model.input.acceptDataLoss = true;
  expect(model.settle().state).toBe("ready");
  expect(model.missing().every((slot) => slot >= 5462 && slot <= 10922)).toBe(true);
});

test.each([
  ["Kubernetes still finds them ready", { ready: true }, undefined],
  ["Kubernetes misses them too", { ready: false }, { kind: "promote", mode: "TAKEOVER" }],
])("with most primaries silent, when %s", (_name, facts, step) => {
  const model = formed();
  const silent = [model.ownerOf(0), model.ownerOf(6000)].map(
    (node) => [...model.pods].find(([, pod]) => pod.node === node)[0],
  );
  for (const name of silent) model.stop(name);
  const members = model
    .members()
    .map((it) => (silent.includes(it.pod) ? { ...it, running: true, ...facts } : it));
  const plan = planCluster(members, model.input);
  expect(plan.step).toEqual(step && expect.objectContaining(step));
});

test("a silent shard is neither forgotten nor given up, even with consent", () => {
  const model = formed(0, "9.1.0", { durable: true, acceptDataLoss: true });
  model.stop("c-1-0");
  model.stop("c-1-1");
  const plan = planCluster(model.members(), model.input);
  expect([plan.step, plan.health.reason]).toEqual([undefined, "WaitingForPod"]);
});

test("a cluster is not ready while a node still answers CLUSTERDOWN", () => {
  const model = formed();
  const members = model.members();
  members[0].server.cluster.isDown = true;
  expect(planCluster(members, model.input).health).toMatchObject({
    state: "reconciling",
    message: expect.stringContaining("CLUSTERDOWN"),
  });
});

test("a Pod that returns empty feeds no one while its sibling has data", () => {
  const model = formed();
  const name = [...model.pods].find(([, pod]) => pod.node === model.ownerOf(0))[0];
  model.stop(name);
  while (!model.pods.get(name).node) model.tick();
  const fenced = () =>
    model
      .members()
      .filter((it, _, all) => !mayFeed(it, all))
      .map(({ pod }) => pod);
  expect(fenced()).toEqual([name]);
  model.settle();
  expect(fenced()).toEqual([]);
});

function firstMove(input, server = {}, change = () => undefined) {
  const model = formed();
  Object.assign(model.input, input);
  const memory = { maxMemory: 100, usedMemory: 60, dataMemory: 50, evicts: false, ...server };
  for (;;) {
    model.tick();
    const members = model.members();
    for (const it of members) Object.assign(it.server ?? {}, memory);
    change(members);
    const { step } = planCluster(members, model.input);
    if (step?.kind === "move") return step;
    model.pass();
  }
}

const byHand = [[[0, 5470]], [[5471, 10922]], [[10923, 16383]]];

test.each([
  ["a scale-in", { shards: 2 }, {}, [0, 1]],
  ["a scale-in of a cache", { shards: 2 }, { evicts: true }, [0, 1]],
  ["a change of slots", { slots: byHand }, { evicts: true }, [0]],
  ["a scale-out", { shards: 4 }, {}, [3]],
  ["a scale-out of a cache", { shards: 4 }, { evicts: true }, []],
  ["a scale-in with room for the worst case", { shards: 2 }, { dataMemory: 40 }, []],
  ["a scale-in with no maxmemory", { shards: 2 }, { maxMemory: 0 }, []],
])("before %s, the shards that may lack room are named", (_, input, server, shards) => {
  expect(firstMove(input, server).tight.map(({ shard }) => shard)).toEqual(shards);
});

test.each([
  [2, true],
  [3, false],
])("after %d failed atomic moves in a row, the next is atomic: %p", (count, atomic) => {
  const step = firstMove({ slots: byHand }, {}, (members) => {
    const views = members.map(({ server }) => server.cluster);
    const to = views.find(({ myself }) => myself.slots[0]?.[0] === 0).myself.id;
    for (const view of views) view.failedMoves = { to, count, message: "no" };
  });
  expect(step.atomic).toBe(atomic);
});
