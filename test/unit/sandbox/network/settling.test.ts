import { expect, test } from "bun:test";
import { settle } from "../../../support/clock.ts";
import { setUp } from "../replica.ts";

const config = { settings: { networkPolicy: { settleTime: "500ms" } } };

async function expectToTake(ms: number, clock, call: Promise<unknown>) {
  await settle();
  await clock.advance(ms - 1);
  expect(Bun.peek.status(call)).toBe("pending");
  await clock.advance(1);
  expect(Bun.peek.status(call)).toBe("fulfilled");
  return call;
}

test("a claim and a change of rules each leave the CNI its settle time", async () => {
  using it = await setUp();
  const a = await it.replica(config);
  await it.addIdle();
  const { id } = await expectToTake(500, it.clock, a.claim());
  const { signal } = new AbortController();
  await expectToTake(
    500,
    it.clock,
    a.sandboxes.setNetwork(a.caller, id, { internet: false }, signal),
  );
});

test("a caller that hangs up during that time holds no Pod", async () => {
  using it = await setUp();
  const a = await it.replica(config);
  await it.addIdle();
  const caller = new AbortController();
  const claim = a.claim({}, caller.signal).catch(() => "failed");
  await settle();
  caller.abort();
  expect(await claim).toBe("failed");
  expect(a.cache.list().map(({ ending }) => ending?.reason)).toEqual(["Canceled"]);
});

test("a pool with no internet has nothing to wait for", async () => {
  using it = await setUp({ network: { internet: false } });
  const a = await it.replica(config);
  await it.addIdle();
  expect((await a.claim()).state).toBe("running");
});
