import { expect, test } from "bun:test";
import { Leases } from "../../../src/kube/builtin.ts";
import { Election, LEASE_NAME } from "../../../src/runtime/process/lease.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";

const ref = { namespace: "davit-system", name: LEASE_NAME };

function candidate(api, prepare = () => {}) {
  const { context, client, stop } = api.process();
  const terms = [];
  prepare(client);
  const done = new Election(client.kube, ref.namespace, context.log).run(
    (term) => terms.push(term),
    context.signal,
  );
  return { client, terms, done, stop, leads: () => terms.some(({ signal }) => !signal.aborted) };
}

async function pair(api) {
  const leader = candidate(api);
  await settle();
  const follower = candidate(api);
  await api.clock.advance(5000);
  expect([leader.leads(), follower.leads()]).toEqual([true, false]);
  return [leader, follower];
}

test("of two that find no Lease, one leads", async () => {
  using api = new FakeApi();
  let release;
  const slow = candidate(api, (client) => {
    release = client.hold(({ method }) => method === "POST");
  });
  await settle();
  const quick = candidate(api);
  await settle();
  await release();
  await api.clock.advance(60_000);
  expect([slow.terms.length, quick.terms.length, quick.leads()]).toEqual([0, 1, true]);
});

test.each([false, true])(
  "a leader that is cut off stops before another starts (Lease deleted: %p)",
  async (isDeleted) => {
    using api = new FakeApi();
    const [leader, follower] = await pair(api);
    leader.client.intercept = () => Promise.reject(new Error("cut"));
    if (isDeleted) await api.kube.delete(Leases, await api.kube.get(Leases, ref));
    const seen = new Set();
    for (let i = 0; i < 100; i++) {
      seen.add(`${leader.leads()} ${follower.leads()}`);
      await api.clock.advance(250);
    }
    expect([...seen]).toEqual(["true false", "false false", "false true"]);
  },
);

test("a frozen leader writes nothing on waking, before any of its timers has run", async () => {
  using api = new FakeApi();
  const [
    {
      terms: [term],
    },
  ] = await pair(api);
  term.assertLeading();
  api.clock.jump(10_000);
  expect(term.assertLeading).toThrow("no longer the leader");
});

test("a renewal whose reply is slow counts from when it was sent", async () => {
  using api = new FakeApi();
  let release;
  const slow = candidate(api, (client) => {
    release = client.hold(({ method }) => method === "POST");
  });
  await api.clock.advance(10_000);
  await release();
  expect(slow.terms).toEqual([]);
});

test("a leader that stops hands the Lease on without its running out", async () => {
  using api = new FakeApi();
  const [leader, follower] = await pair(api);
  leader.stop();
  await leader.done;
  await api.clock.advance(2000);
  expect([leader.leads(), follower.leads()]).toEqual([false, true]);
});
