import { expect, test } from "bun:test";
import { ready, reconciling, stalled } from "../../../../src/runtime/controller/conditions.ts";
import { availability, conclude } from "../../../../src/valkey/steps/conclude.ts";

const [stall, pending, failure] = [
  stalled("Bad", ""),
  reconciling("Pending", ""),
  reconciling("Failed", ""),
];
const member = { uid: "u", ready: true };

test.each([
  [ready(""), { problems: [] }, "Ready", 5000],
  [ready(""), { problems: [undefined, pending] }, "Pending", 500],
  [ready(""), { problems: [pending, stall] }, "Bad", 5000],
  [reconciling("Planned", ""), { problems: [pending] }, "Planned", 500],
  [reconciling("Planned", ""), { problems: [], failure }, "Failed", 500],
  [reconciling("Planned", ""), { problems: [stall] }, "Bad", 500],
  [stalled("DataLost", ""), { problems: [stall] }, "DataLost", 5000],
])("pass %# reports what most needs a person", (planned, facts, reason, requeueAfterMs) => {
  expect(conclude({ spec: {} }, [member], { planned, restMs: 5000, ...facts })).toMatchObject({
    health: { reason },
    requeueAfterMs,
  });
});

test("an instance is available only while every primary is behind its Service", () => {
  const sets = [
    [member, member],
    [],
    [undefined],
    [member, { ready: false }],
    [{ ...member, terminating: true }],
    [{ ...member, server: { users: [], cluster: { isDown: true } } }],
  ];
  expect(sets.map((primaries) => availability(primaries, stall).status)).toEqual([
    "True",
    "False",
    "False",
    "False",
    "False",
    "False",
  ]);
});
