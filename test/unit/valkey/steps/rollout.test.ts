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
