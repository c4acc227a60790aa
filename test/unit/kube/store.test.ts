import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Store } from "../../../src/kube/store.ts";

test("an index gives what a search of the store would, after any changes", async () => {
  const letter = fc.constantFrom("a", "b", "c");
  const change = fc.record({ name: letter, values: fc.option(fc.array(letter, { maxLength: 3 })) });
  const agrees = (changes) => {
    const errors = [];
    const store = new Store((error) => errors.push(error));
    const withValue = store.index(({ values }) => values, new AbortController().signal);
    for (const [version, { name, values }] of changes.entries()) {
      const metadata = { name, uid: name, resourceVersion: String(version) };
      if (values) store.put({ metadata, values });
      else store.remove(name);
      for (const value of "abc") {
        const wanted = store.list().filter((it) => it.values.includes(value));
        expect(withValue(value)).toBeArrayOfSize(wanted.length);
        expect(new Set(withValue(value))).toEqual(new Set(wanted));
      }
    }
    expect(errors).toEqual([]);
  };
  await fc.assert(fc.property(fc.array(change, { maxLength: 30 }), agrees), {
    seed: 1,
    numRuns: 300,
  });
});
