import { expect, test } from "bun:test";
import { planSentinels } from "../../../../src/valkey/sentinel/plan.ts";
import { member } from "../members.ts";

const sentinel = (i, outdated, peers) => ({
  ...member(`s-${i}`, { role: "sentinel" }, { outdated }),
  monitors: peers === undefined ? [] : [{ name: "cache", "num-other-sentinels": String(peers) }],
});

test.each([
  [undefined, undefined],
  [1, undefined],
  [2, { kind: "restart", pod: "s-1" }],
])("after a restart, a Sentinel that knows %p peers lets the next take %p", (peers, step) => {
  expect(
    planSentinels([sentinel(0, false, peers), sentinel(1, true, 2), sentinel(2, true, 2)], 3).step,
  ).toEqual(step);
});
