import { expect, test } from "bun:test";
import { nextRestart, wantedSize } from "../../../../src/valkey/steps/rollout.ts";
import { member, primary } from "../members.ts";

const owning = (slots, keys) => ({ ...primary(), keys, cluster: { myself: { slots } } });

test.each([
  ["a volume", owning([[0, 9]], 5), false, 1, "restart"],
  ["a volume that is being deleted", owning([[0, 9]], 5), true, 2, undefined],
  ["such a volume and nothing on it", owning([], 0), true, 1, "restart"],
])("a lone primary with %s", (_, server, isLosingVolume, size, kind) => {
  const lone = member("c-0-0", server, { outdated: true, isLosingVolume });
  expect(wantedSize([lone], 0, true)).toBe(size);
  const group = { shard: 0, primary: lone, members: [lone], inSync: [], size };
  expect(nextRestart([group], true)?.kind).toBe(kind);
});

test.each([
  ["little data", [40, 40], {}, 2],
  ["data that a fork could double past the limit", [64, 64], {}, 3],
  ["the same, on volumes", [64, 64], { durable: true }, 2],
  ["the same, and no limit", [64, 64], { memoryLimit: undefined }, 2],
  ["the same, and nothing to restart", [64, 64, 64], { outdated: false }, 2],
  ["the same, and two replicas", [64, 64, 64], { replicas: 2 }, 3],
  ["an extra replica, and a little less data than called for it", [40, 40, 40], {}, 3],
])("the size of a primary and its replica with %s", (_, used, options, size) => {
  const { replicas = 1, durable = false, ...facts } = options;
  const members = used.map((usedMemory, i) =>
    member(`f-${i}`, { usedMemory }, { outdated: true, memoryLimit: 100, ...facts }),
  );
  expect(wantedSize(members, replicas, durable)).toBe(size);
});
