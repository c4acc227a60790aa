import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { planPool } from "../../../../src/sandbox/pool/plan.ts";
import { Census } from "../../../../src/sandbox/store/census.ts";
import { ago, NOW, pod } from "../pods.ts";

function plan(spec, pods, more = {}) {
  const view = {
    spec: { warm: 2, maxReplicas: 10, ...spec },
    census: new Census(pods),
    revision: "new",
    waiting: 0,
    recentClaims: 0,
    startupTimeoutMs: 120_000,
    now: NOW,
    ...more,
  };
  const { create, remove, health } = planPool(view);
  return [create, remove.map(({ metadata }) => metadata.name).join(), health.reason];
}

const running = (name) => pod(name, { phase: "running" });
const old = (name) => pod(name, { revision: "old" });
const leaving = (name, seconds) => pod(name, { metadata: { deletionTimestamp: ago(seconds) } });
const labels = { "davit.dev/sandbox-phase": "starting", "volume.davit.dev/v": "true" };
const reserved = (name, age) => pod(name, { age, metadata: { labels } });
const failed = (name, age) => pod(name, { ready: false, age, status: { phase: "Failed" } });

test.each([
  ["an empty pool fills", {}, [], {}, [2, "", "WarmingUp"]],
  ["a full pool rests", {}, [pod("a"), pod("b"), running("c")], {}, [0, "", "Ready"]],
  ["waiting claims add to it", {}, [], { waiting: 3 }, [5, "", "WarmingUp"]],
  [
    "the cap counts claimed Pods",
    { maxReplicas: 2 },
    [running("a"), running("b")],
    { waiting: 3 },
    [0, "", "AtCapacity"],
  ],
  [
    "the cap counts Pods that are going",
    { maxReplicas: 2 },
    [pod("a"), leaving("b", -1)],
    {},
    [0, "", "WarmingUp"],
  ],
  [
    "but not one that is stuck",
    { maxReplicas: 2 },
    [pod("a"), leaving("b", 60)],
    {},
    [1, "", "WarmingUp"],
  ],
  [
    "unready Pods go first",
    { warm: 1 },
    [pod("a", { ready: false }), pod("b")],
    {},
    [0, "a", "Ready"],
  ],
  ["old Pods stand in during a roll", {}, [old("a"), old("b")], {}, [2, "", "RollingOut"]],
  [
    "and go as new ones are ready",
    {},
    [old("a"), old("b"), pod("c"), pod("d", { ready: false })],
    {},
    [0, "b", "RollingOut"],
  ],
  [
    "at the cap, one makes room",
    { maxReplicas: 2 },
    [old("a"), old("b")],
    {},
    [0, "b", "RollingOut"],
  ],
  [
    "a Pod that failed just now keeps its place",
    { warm: 1 },
    [failed("a", 1)],
    {},
    [0, "", "PodFailed"],
  ],
  ["and is then replaced", { warm: 1 }, [failed("a", 11)], {}, [1, "a", "WarmingUp"]],
  [
    "a Pod that stays unready is replaced",
    { warm: 1 },
    [pod("a", { ready: false, age: 200, status: { phase: "Running" } })],
    {},
    [1, "a", "WarmingUp"],
  ],
  [
    "one that still pulls is not",
    { warm: 1 },
    [pod("a", { ready: false, age: 200 })],
    {},
    [0, "", "WarmingUp"],
  ],
  [
    "demand raises the target to its bound",
    { autoscaling: { maxWarm: 4 } },
    [],
    { recentClaims: 9 },
    [4, "", "WarmingUp"],
  ],
  [
    "a Pod whose claim with volumes never came goes",
    { warm: 0 },
    [reserved("a", 100), reserved("b", 10)],
    {},
    [0, "a", "Ready"],
  ],
  [
    "suspend spares claimed Pods",
    { suspend: true },
    [pod("a"), running("b")],
    {},
    [0, "a", "Suspended"],
  ],
])("%s", (_name, spec, pods, more, expected) => {
  expect(plan(spec, pods, more)).toEqual(expected);
});

test("any pool settles within its cap, on the new template, and no claimed Pod is deleted", async () => {
  const anyPod = fc.record({
    phase: fc.constantFrom("idle", "idle", "starting", "running", "stopping"),
    ready: fc.boolean(),
    revision: fc.constantFrom("old", "new"),
  });
  const settles = (shapes, warm, maxReplicas) => {
    let pods = shapes.map((shape, i) => pod(`p${i}`, shape));
    const isIdle = ({ metadata }) => metadata.labels["davit.dev/sandbox-phase"] === "idle";
    const claimed = pods.filter((it) => !isIdle(it));
    for (let round = 0; round < 30; round++) {
      const [create, remove] = plan({ warm, maxReplicas }, pods);
      expect(create === 0 || pods.length + create <= maxReplicas).toBe(true);
      pods = pods.filter(({ metadata }) => !remove.split(",").includes(metadata.name));
      pods = pods.map((it) =>
        isIdle(it)
          ? pod(it.metadata.name, { revision: it.metadata.annotations["davit.dev/revision"] })
          : it,
      );
      pods.push(
        ...Array.from({ length: create }, (_, i) => pod(`r${round}-${i}`, { ready: false })),
      );
    }
    expect(pods.filter((it) => !isIdle(it))).toEqual(claimed);
    const revisions = pods
      .filter(isIdle)
      .map(({ metadata }) => metadata.annotations["davit.dev/revision"]);
    expect(revisions).toEqual(
      Array(Math.max(0, Math.min(warm, maxReplicas - claimed.length))).fill("new"),
    );
  };
  await fc.assert(fc.property(fc.array(anyPod, { maxLength: 8 }), fc.nat(6), fc.nat(8), settles), {
    seed: 1,
    numRuns: 300,
  });
});
