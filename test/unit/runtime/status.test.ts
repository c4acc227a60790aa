import { expect, test } from "bun:test";
import {
  conditionsFor,
  healthOf,
  ready,
  reconciling,
  resting,
  stalled,
} from "../../../src/runtime/controller/conditions.ts";
import { statusPatch } from "../../../src/runtime/controller/reconciler.ts";

const at = (seconds, previous = []) => ({ previous, generation: 1, now: seconds * 1000 });

test.each([ready("m"), reconciling("R", "m"), stalled("R", "m"), resting("R", "m")])(
  "conditions read back as %j",
  (health) => {
    expect(healthOf(conditionsFor(health, [], at(0)))).toEqual(health);
  },
);

test("a transition time moves only when its status flips", () => {
  const before = conditionsFor(reconciling("A", "a"), [], at(0));
  const after = conditionsFor(stalled("B", "b"), [], at(60, before));
  expect(after.map(({ type, lastTransitionTime }) => [type, lastTransitionTime.slice(14)])).toEqual(
    [
      ["Ready", "00:00Z"],
      ["Reconciling", "01:00Z"],
      ["Stalled", "01:00Z"],
    ],
  );
});

test("only the status fields that differ are written", () => {
  const stored = { same: { a: 1 }, changed: 1, dropped: 1, untouched: 1 };
  expect(
    statusPatch(stored, {
      same: { a: 1, b: undefined },
      changed: 2,
      dropped: undefined,
      absent: undefined,
    }),
  ).toEqual([
    { op: "add", path: "/status/changed", value: 2 },
    { op: "remove", path: "/status/dropped", value: undefined },
  ]);
});
