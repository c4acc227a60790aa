import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { matchesAny } from "../../../src/lib/glob.ts";

test("a pattern matches as the regular expression that it stands for", async () => {
  const agrees = (pattern, text) => {
    expect(matchesAny([pattern], text)).toBe(
      new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(text),
    );
  };
  await fc.assert(
    fc.property(fc.stringMatching(/^[ab*]{0,6}$/), fc.stringMatching(/^[ab]{0,6}$/), agrees),
    { seed: 1, numRuns: 2000 },
  );
});
