import { expect, test } from "bun:test";
import { planFailover } from "../../../../src/valkey/failover/plan.ts";
import { member, primary, replicaOf, restarted } from "../members.ts";

const record = { pod: "f-0", epoch: 3, since: 1000, inSync: ["f-1", "f-2"] };
const base = {
  record,
  patienceSeconds: 5,
  replicas: 2,
  durable: false,
  acceptDataLoss: false,
  now: 2000,
};
const plan = (servers, input = {}, facts = []) =>
  planFailover(
    servers.map((server, i) => member(`f-${i}`, server, facts[i])),
    { ...base, ...input },
  );
const missed = (seconds, more) => replicaOf("f-0", { up: false, quietSeconds: seconds }, more);
const healthy = [primary("f-1", "f-2"), replicaOf("f-0"), replicaOf("f-0")];
const monitorView = { epoch: 3, pod: "f-0", isFailingOver: false };
const durable = true;

test.each([
  ["the replica with the most data", [undefined, missed(5), missed(5, { offset: 200 })], {}, "f-2"],
  [
    "nobody while the replicas hear the primary",
    [undefined, replicaOf("f-0"), missed(60)],
    {},
    undefined,
  ],
  ["nobody before the timeout", [undefined, missed(4), missed(4)], {}, undefined],
  [
    "a replica whose link is up but silent",
    [undefined, replicaOf("f-0", { quietSeconds: 5 }), undefined],
    {},
    "f-1",
  ],
  [
    "a replica at once if the primary has restarted",
    [restarted(), missed(0), restarted()],
    {},
    "f-1",
  ],
  [
    "no empty Pod while the primary may be alive",
    [undefined, restarted(), restarted()],
    {},
    undefined,
  ],
  [
    "an empty Pod on the user's word",
    [undefined, restarted(), restarted()],
    { acceptDataLoss: true },
    "f-1",
  ],
  [
    "the last primary over a stale replica",
    [restarted({ keys: 5 }), missed(900), undefined],
    { durable, record: { ...record, inSync: [] } },
    "f-0",
  ],
  [
    "the last primary after a full outage",
    [restarted({ keys: 5 }), restarted({ keys: 9 }), undefined],
    { durable },
    "f-0",
  ],
  [
    "no other volume until the last primary's is seen",
    [undefined, restarted({ keys: 9 }), restarted({ keys: 9 })],
    { durable },
    undefined,
  ],
  [
    "a replica's volume if the primary's is wiped",
    [restarted(), restarted({ keys: 1 }), restarted({ keys: 9 })],
    { durable },
    "f-2",
  ],
  [
    "the volume that Sentinels promoted unseen",
    [restarted({ keys: 9 }), restarted({ keys: 5, tags: ["promoted:1500"] }), restarted()],
    { durable, monitorView },
    "f-1",
  ],
  [
    "nobody under Sentinels until every volume is seen",
    [restarted({ keys: 9 }), undefined, restarted()],
    { durable, monitorView },
    undefined,
  ],
  [
    "nobody while Sentinels fail over",
    [restarted(), missed(9), missed(9)],
    { monitorView: { ...monitorView, isFailingOver: true } },
    undefined,
  ],
])("it promotes %s", (_name, servers, input, pod) => {
  const { step, record: stored } = plan(servers, input);
  expect(step).toEqual(pod && { kind: "promote", pod });
  if (pod) expect(stored).toMatchObject({ pod: "f-0", epoch: 4, next: { pod } });
});

test("a healthy set needs no step and no write", () => {
  expect(plan(healthy)).toMatchObject({ health: { state: "ready" }, record, step: undefined });
});

test("a deposed primary that returns is not taken back", () => {
  const after = { pod: "f-1", epoch: 4, since: 1500, inSync: ["f-2"] };
  expect(plan([primary(), primary("f-2"), replicaOf("f-1")], { record: after }).primary.pod).toBe(
    "f-1",
  );
  const orphan = replicaOf("f-1", { up: false });
  expect(plan([primary(), restarted(), orphan], { record: after }).step).toEqual({
    kind: "promote",
    pod: "f-2",
  });
});

test("a promotion that was cut off is confirmed, made again, or dropped", () => {
  const input = { record: { ...record, epoch: 4, next: { pod: "f-1", runId: "run-f-1" } } };
  expect(plan([primary(), primary(), missed(9)], input).record).toEqual({
    pod: "f-1",
    epoch: 4,
    since: 2000,
    inSync: [],
  });
  expect(plan([undefined, missed(9), missed(9)], input).step.kind).toBe("promote");
  expect(plan(healthy, input).record).toEqual({ ...record, epoch: 4 });
  const stuck = { ...primary(), handingOver: true };
  expect(plan([stuck, undefined, replicaOf("f-0")], input).step).toEqual({
    kind: "abort",
    pod: "f-0",
  });
});

test("the Sentinels' newer choice stands, and no server is touched on an older look at them", () => {
  const result = plan(healthy, { monitorView: { ...monitorView, epoch: 7, pod: "f-2" } });
  expect(result.record).toMatchObject({ pod: "f-2", epoch: 7 });
  expect([result.primary, result.step]).toEqual([undefined, undefined]);
});

test.each([
  [
    "a replica restarts first",
    [{ outdated: true }, {}, { outdated: true }],
    {},
    { kind: "restart", pod: "f-2" },
  ],
  [
    "then the primary hands over",
    [{ outdated: true }],
    {},
    { kind: "handover", from: "f-0", to: "f-1" },
  ],
  [
    "nothing restarts while a Pod is down",
    [{}, { terminating: true }, { outdated: true }],
    {},
    undefined,
  ],
  [
    "an evicted primary hands over",
    [{ terminating: true }, { terminating: true }],
    {},
    { kind: "handover", from: "f-0", to: "f-2" },
  ],
  ["spare replicas go", [], { replicas: 1 }, { kind: "shrink", shard: 0, size: 2 }],
])("%s", (_name, facts, input, step) => {
  expect(plan(healthy, input, facts).step).toEqual(step);
});

test("a primary never hands over to an older server", () => {
  const old = replicaOf("f-0", {}, { version: "7.2.11" });
  expect(plan([primary("f-1", "f-2"), old, old], { handoverTo: "f-1" }).step).toBeUndefined();
});

test("a primary that is merely late is no reason to give up data", () => {
  const advice = (facts) => plan([undefined, restarted(), restarted()], {}, [facts]).health.message;
  expect(advice({ ready: true })).not.toContain("accept-data-loss");
  expect(advice({ ready: false })).toMatch(/empty.*accept-data-loss/);
});

const busy = { silence: "BUSY Valkey is busy running a script." };

test.each([
  ["may be in a script", 6, { busySeconds: 7 }, {}, undefined],
  ["has been silent for longer than a script would be", 7, { busySeconds: 7 }, {}, "promote"],
  ["says that it is in a script", 600, {}, busy, undefined],
  [
    "is in a script, in a Pod that is being deleted",
    600,
    {},
    { ...busy, terminating: true },
    "promote",
  ],
])("a primary that %s", (_, seconds, input, facts, kind) => {
  const { step } = plan([undefined, missed(seconds), missed(seconds)], input, [facts]);
  expect(step?.kind).toBe(kind);
});

test.each([
  ["that of the last set's primary, which had not yet marked it", 1500, "f-1"],
  ["one that was promoted later still", 1501, "f-0"],
])("a new set on old volumes starts from %s", (_, markedAt, pod) => {
  const servers = [restarted({ keys: 9, tags: [`promoted:${markedAt}`] }), restarted({ keys: 5 })];
  const input = { record: undefined, replicas: 1, durable };
  expect(plan(servers, input, [{}, { wasPrimarySince: 1500 }]).step).toEqual({
    kind: "promote",
    pod,
  });
});
