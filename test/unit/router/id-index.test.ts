import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { IdIndex } from "../../../src/router/table/id-index.ts";

const ids = [
  ...Array.from({ length: 45 }, (_, length) => "a".repeat(length)),
  // Pairs with one hash. The second differs only beyond what a row holds.
  ...["costarring", "liquid"],
  ...["1hcv400y", "zlpkp3q8"].map((end) => "a".repeat(40) + end),
  // These would pack into the same word.
  ...["\x01\x00", "\x00\u0100"],
];

test("an index answers as a Map does, through growth, collisions and deletions", async () => {
  const step = fc.record({ id: fc.constantFrom(...ids), action: fc.nat(2) });
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 300, size: "max" }), (steps) => {
      const index = new IdIndex();
      const model = new Map();
      return steps.every(({ id, action }) => {
        if (action === 0) {
          index.delete(id);
          model.delete(id);
        } else {
          model.set(id, { id });
          index.add(model.get(id));
        }
        return ids.every((it) => index.get(it) === model.get(it));
      });
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a large index keeps exactly what was not deleted", () => {
  const index = new IdIndex();
  const items = Array.from({ length: 8000 }, (_, i) => ({ id: `sandbox-${i}` }));
  for (const item of items) index.add(item);
  for (const [i, { id }] of items.entries()) if (i % 3 === 0) index.delete(id);
  expect(items.filter(({ id }) => index.get(id))).toEqual(items.filter((_, i) => i % 3 !== 0));
});
