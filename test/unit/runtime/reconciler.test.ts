import { expect, test } from "bun:test";
import { z } from "zod";
import { ApiError } from "../../../src/kube/transport.ts";
import { extraCondition, healthOf, ready } from "../../../src/runtime/controller/conditions.ts";
import { reconcileKind } from "../../../src/runtime/controller/reconciler.ts";
import { defineKind } from "../../../src/runtime/kinds/kind.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";

const Things = defineKind({
  kind: "Thing",
  plural: "things",
  spec: z.object({}),
  conditions: ["Own"],
});
const ref = { namespace: "n", name: "a" };
const own = extraCondition("Own", true, ready("m"));

async function start(api, reconcile) {
  await api.kube.create(Things, { metadata: ref, spec: {} });
  const process = api.process();
  return { ...process, run: () => reconcileKind(process.leader, Things, { reconcile }) };
}

const statusOf = async ({ kube }) => (await kube.get(Things, ref)).status;

test("a kind's own condition stays through a pass that fails", async () => {
  using api = new FakeApi();
  const passes = [async () => ({ health: ready("m"), conditions: [own], requeueAfterMs: 10 })];
  (await start(api, () => passes.shift()?.() ?? Promise.reject(new Error("once")))).run();
  await api.clock.advance(10);
  const { conditions } = await statusOf(api);
  expect([healthOf(conditions).reason, conditions.at(-1)]).toMatchObject(["Retrying", own]);
});

test("a status that is too large to store is stored without its lists", async () => {
  using api = new FakeApi();
  const { client, run } = await start(api, async () => ({
    health: ready("Fine."),
    status: { items: ["long"], count: 1 },
  }));
  client.intercept = ({ body }, next) =>
    JSON.stringify(body)?.includes('"long"')
      ? Promise.reject(new ApiError(500, "", "etcdserver: request is too large"))
      : next();
  run();
  await settle();
  const { conditions, ...fields } = await statusOf(api);
  expect(fields).toEqual({ count: 1, observedGeneration: 1 });
  expect(healthOf(conditions)).toMatchObject({
    state: "ready",
    message: expect.stringContaining("too large"),
  });
});

test("a controller whose informer cannot list is named until it runs", async () => {
  using api = new FakeApi();
  const { client, supervisor, run } = await start(api, async () => ({ health: ready("m") }));
  client.intercept = () => Promise.reject(new ApiError(403, "Forbidden", "things is forbidden"));
  run();
  await api.clock.advance(1000);
  expect([...supervisor.problems]).toEqual([["thing", "things is forbidden"]]);
  client.intercept = (_, next) => next();
  await api.clock.advance(5000);
  expect([supervisor.problems.size, healthOf((await statusOf(api)).conditions).state]).toEqual([
    0,
    "ready",
  ]);
});

test("a controller that fails to start is named, cleared away and started again", async () => {
  using api = new FakeApi();
  const { leader, supervisor } = api.process();
  const attempts = [];
  leader.launch("flaky", ({ signal }) => {
    if (attempts.push(signal) < 3) throw new Error("not yet");
  });
  await settle();
  expect([...supervisor.problems]).toEqual([["flaky", "not yet"]]);
  await api.clock.advance(3000);
  expect([attempts.map(({ aborted }) => aborted), supervisor.problems.size]).toEqual([
    [true, true, false],
    0,
  ]);
});
