// Idle timeouts, when the uses are seen by a replica that does not lead.

import { expect, test } from "bun:test";
import { Leases } from "../../../../src/kube/builtin.ts";
import { isPodWrite, setUp, track } from "../replica.ts";

async function withFollower(count, terms) {
  const world = await setUp({ warm: 0, idleTimeout: "20s" });
  const [leader, follower] = [
    await world.replica({ leaderElection: true }),
    await world.replica({ leaderElection: true }),
  ];
  await world.addIdle(count);
  const ids = [];
  for (let i = 0; i < count; i++) ids.push((await follower.claim(terms)).id);
  await leader.lead();
  const states = () => ids.map((id) => leader.cache.get(id).state);
  return { ...world, leader, follower, ids, states };
}

test("busy sandboxes stay though no use reaches their Pods, and the idle one goes", async () => {
  using it = await withFollower(20);
  it.follower.client.intercept = (request, run) =>
    isPodWrite(request) ? new Promise(() => {}) : run();
  for (let second = 0; second < 60; second += 5) {
    for (const id of it.ids.slice(1)) it.follower.uses.set(id, it.clock.now());
    await it.clock.advance(5000);
  }
  expect(it.states()).toEqual(["ended", ...Array(19).fill("running")]);
  expect(it.follower.client.writes("leases").length).toBeLessThan(6);
});

test("a silent replica holds idle timeouts up until it can no longer be routing", async () => {
  using it = await withFollower(1);
  it.follower.stop();
  await it.clock.advance(130_000);
  expect(it.states()).toEqual(["running"]);
  await it.clock.advance(50_000);
  expect([it.states(), (await it.kube.list(Leases)).length]).toEqual([["ended"], 1]);
});

test("a replica that has left is not waited for, and autoPause pauses", async () => {
  using it = await withFollower(1, { policy: { autoPause: "memory" } });
  await it.follower.replicas.leave();
  it.follower.stop();
  await it.clock.advance(25_000);
  expect(it.states()).toEqual(["paused"]);
});

test("a new leader writes no answer over its own question", async () => {
  using it = await withFollower(1);
  // As the API server does, an apply drops the annotation that it leaves out.
  const dropped = { "davit.dev/question": null, "davit.dev/answer": null };
  it.follower.client.intercept = (request, run) => {
    const { metadata } = request.body ?? {};
    if (request.contentType?.includes("apply"))
      metadata.annotations = { ...dropped, ...metadata.annotations };
    return run();
  };
  await it.leader.replicas.ask(it.ids);
  it.leader.stop();
  const asked = track(it.follower.replicas.ask(it.ids));
  await it.clock.advance(5000);
  const questions = (await it.kube.list(Leases)).filter(
    ({ metadata }) => metadata.annotations["davit.dev/question"],
  );
  expect([questions.length, asked.error.message]).toEqual([
    2,
    expect.stringContaining("does not answer"),
  ]);
});
