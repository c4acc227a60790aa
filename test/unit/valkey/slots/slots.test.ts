import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { native } from "../../../../src/lib/native.ts";
import {
  batchOf,
  batchOfLines,
  hashTagOf,
  keySlots,
} from "../../../../src/valkey/slots/key-slots.ts";
import { evenLayout, movesBetween } from "../../../../src/valkey/slots/rebalance.ts";
import {
  countSlots,
  formatRanges,
  listSlots,
  parseRanges,
  SLOT_COUNT,
  SlotSet,
} from "../../../../src/valkey/slots/slot-set.ts";
import vectors from "../../../fixtures/valkey/keyslots.json";
import { davit } from "../../../support/command.ts";

const seeded = { seed: 1, numRuns: 60 };

function plainSlot(key) {
  const text = Buffer.from(key).toString("latin1");
  let crc = 0;
  for (const byte of Buffer.from(hashTagOf(text) ?? text, "latin1")) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc % SLOT_COUNT;
}

test("key slots are those that a server gave", () => {
  const slots = keySlots(batchOf(vectors.map(({ hex }) => Buffer.from(hex, "hex"))));
  expect([...slots]).toEqual(vectors.map(({ slot }) => slot));
});

test("key slots are those of a plain CRC16, wherever the braces fall", async () => {
  const byte = fc.oneof(fc.constantFrom(123, 125), fc.nat(255), fc.nat(255));
  const keys = fc.array(
    fc.array(byte, { maxLength: 40, size: "max" }).map((it) => Uint8Array.from(it)),
  );
  await fc.assert(
    fc.property(keys, (batch) =>
      expect([...keySlots(batchOf(batch))]).toEqual(batch.map(plainSlot)),
    ),
    { ...seeded, numRuns: 500 },
  );
});

test("the add-on refuses bounds and types that are wrong", () => {
  const [bytes, slots] = [new Uint8Array(4), new Uint16Array(2)];
  expect(() => native.keySlots(bytes, Uint32Array.of(5), slots)).toThrow("out of bounds");
  expect(() => native.keySlots(bytes, Uint32Array.of(3, 2), slots)).toThrow("out of bounds");
  expect(() => native.keySlots(bytes, Uint32Array.of(0, 1, 2), slots)).toThrow("too few");
  expect(() => native.keySlots(bytes, slots, slots)).toThrow("Uint32Array");
  expect(keySlots(batchOfLines(Buffer.alloc(0)))).toHaveLength(0);
});

test("the command prints a line for each key, from arguments or from many chunks of input", async () => {
  expect((await davit(["valkey", "keyslot", "foo", ""])).stdout).toBe("12182\tfoo\n0\t\n");
  const keys = Array.from({ length: 100_000 }, (_, i) => `user:{${i}}:é`);
  const { stdout } = await davit(["valkey", "keyslot"], { stdin: keys.join("\n") });
  expect(stdout === keys.map((key) => `${plainSlot(key)}\t${key}\n`).join("")).toBe(true);
  const endless = await davit(["valkey", "keyslot"], { stdin: "a".repeat(2 ** 21) });
  expect([endless.code, endless.stderr]).toEqual([1, expect.stringContaining("1 MiB")]);
});

const slot = fc.nat(SLOT_COUNT - 1);
const ranges = fc.array(
  fc
    .tuple(slot, fc.nat(100))
    .map(([first, more]) => [first, Math.min(first + more, SLOT_COUNT - 1)]),
);

test("a slot set behaves as a set of numbers does", async () => {
  const sorted = (set) => [...set].sort((a, b) => a - b);
  await fc.assert(
    fc.property(ranges, ranges, fc.nat(300), (left, extra, count) => {
      const right = [...extra, ...left.slice(0, 2)];
      const [a, b] = [SlotSet.of(left), SlotSet.of(right)];
      const [plainA, plainB] = [new Set(listSlots(left)), new Set(listSlots(right))];
      expect(a.size).toBe(plainA.size);
      expect(listSlots(a.union(b).ranges())).toEqual(sorted(plainA.union(plainB)));
      expect(listSlots(a.minus(b).ranges())).toEqual(sorted(plainA.difference(plainB)));
      expect(listSlots(a.intersect(b).ranges())).toEqual(sorted(plainA.intersection(plainB)));
      expect(listSlots(a.lowest(count).ranges())).toEqual(sorted(plainA).slice(0, count));
      expect([...plainB].map((it) => a.has(it))).toEqual([...plainB].map((it) => plainA.has(it)));
      expect(parseRanges(formatRanges(a.ranges()))).toEqual(a.ranges());
    }),
    seeded,
  );
});

test("a rebalance is even, and moves no more slots than any even layout would", async () => {
  await fc.assert(
    fc.property(
      fc.uniqueArray(fc.integer({ min: 1, max: SLOT_COUNT - 1 })),
      fc.integer({ min: 1, max: 20 }),
      (cuts, shards) => {
        const edges = [0, ...cuts.toSorted((a, b) => a - b), SLOT_COUNT];
        const current = edges.slice(1).map((end, i) => SlotSet.of([[edges[i], end - 1]]));
        const target = evenLayout(current, shards);
        const share = Math.floor(SLOT_COUNT / shards);
        expect(target.reduce((all, it) => all.union(it)).size).toBe(SLOT_COUNT);
        expect(target.every(({ size }) => size === share || size === share + 1)).toBe(true);
        const sizes = current.slice(0, shards).map(({ size }) => size);
        const mostKept =
          sizes.reduce((sum, size) => sum + Math.min(size, share), 0) +
          Math.min(SLOT_COUNT % shards, sizes.filter((size) => size > share).length);
        expect(countSlots(movesBetween(current, target).flatMap((move) => move.ranges))).toBe(
          SLOT_COUNT - mostKept,
        );
        expect(movesBetween(target, evenLayout(target, shards))).toEqual([]);
      },
    ),
    seeded,
  );
});
