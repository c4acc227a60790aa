import { expect, test } from "bun:test";
import { chart } from "../../../bench/chart.ts";
import { compare, failsGate, interleave, untilPassed } from "../../../bench/suite.ts";
import { table } from "../../../bench/table.ts";

const row = (values: number[], bounds: object) =>
  compare({
    name: "a <row>",
    unit: "µs",
    of: { label: "peer", values },
    to: { label: "davit", values: [1, 2, 4] },
    ...bounds,
  });

test("a ratio is the median of the rounds' own ratios", () => {
  expect(row([5, 40, 24], {}).ratio).toEqual({ median: 6, min: 5, max: 20 });
  expect(() => row([5, 40], {})).toThrow("one figure for each round");
});

test("the gate fails past its limit, in either direction, and not for a missed target", () => {
  expect(failsGate(row([3, 6, 12], { gate: { atLeast: 4 } }))).toBe(true);
  expect(failsGate(row([3, 6, 12], { gate: { atMost: 2 } }))).toBe(true);
  const missed = row([3, 6, 12], { target: { atLeast: 7 }, gate: { atLeast: 2 } });
  expect(failsGate(missed)).toBe(false);
  expect(table([missed])).toContain("missed");
  expect(chart([missed])).toContain("a &lt;row&gt;");
});

test("contenders take turns at going first", async () => {
  let turn = 0;
  expect(await interleave(2, { a: () => turn++, b: () => turn++ })).toEqual({
    a: [0, 3],
    b: [1, 2],
  });
});

test("a loss that shows in three attempts fails the gate, and one that passes is the last", async () => {
  const gate = { atLeast: 4 };
  const [slow, fast] = [row([3, 6, 12], { gate }), row([5, 10, 20], { gate })];
  const steady = [slow, slow, slow, fast].map((it) => [fast, it]);
  expect(await untilPassed(async () => steady.shift())).toEqual([fast, slow]);
  expect(steady).toHaveLength(1);
  const passing = [slow, fast, slow];
  expect(await untilPassed(async () => passing.shift())).toBe(fast);
  expect(passing).toHaveLength(1);
});
