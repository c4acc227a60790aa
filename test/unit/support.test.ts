// The helpers that other tests lean on must fail when there is nothing to see.

import { expect, test } from "bun:test";
import { eventually } from "../support/eventually.ts";
import { sumOf, writesIn } from "../support/metrics.ts";

test.each([[0], [""], [[]]])("eventually does not take %j for an answer", async (value) => {
  await expect(eventually(() => value, { timeoutMs: 0 })).rejects.toThrow("not within");
});

test("a metric that is not there is no zero", () => {
  const page = '# TYPE a counter\na{x="1"} 2\n';
  expect([sumOf(page, "a"), sumOf(page, "a", { x: "2" }, 0)]).toEqual([2, 0]);
  for (const read of [
    () => sumOf(page, "a", { x: "2" }),
    () => sumOf(page, "b", {}, 0),
    () => writesIn(page),
  ])
    expect(read).toThrow("no sample");
});
