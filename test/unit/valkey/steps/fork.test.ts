import { expect, test } from "bun:test";
import { isAtRiskInFork } from "../../../../src/valkey/steps/fork.ts";
import { member, primary } from "../members.ts";

test.each([
  ["is full and alone", {}, false, true],
  ["has room for its data twice", { usedMemory: 40 }, false, false],
  ["has a volume", {}, true, false],
  ["has a replica in sync", primary("f-1"), false, false],
  ["is a cache", { evicts: true }, false, false],
])("whether writes wait for the fork of a primary that %s", (_, server, durable, expected) => {
  const lone = member("f-0", { ...primary(), usedMemory: 64, ...server }, { memoryLimit: 100 });
  expect(isAtRiskInFork(lone, durable)).toBe(expected);
});
