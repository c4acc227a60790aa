import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { BadInput } from "../../../src/mirror/errors.ts";
import { anyGlob, anyRegex, glob } from "../../../src/mirror/matching/patterns.ts";
import { parseSelector } from "../../../src/mirror/matching/selector.ts";

const over = (letters: string, maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...letters), maxLength });

test("a glob agrees with the regular expression that it stands for", async () => {
  const property = fc.property(over("ab*?", 6), over("ab", 8), (pattern, name) => {
    const regex = new RegExp(`^${pattern.replaceAll("?", ".").replaceAll("*", ".*")}$`);
    return glob(pattern)(name) === regex.test(name);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a glob has classes", () => {
  expect(["a1", "d1"].map(glob("[a-c]?"))).toEqual([true, false]);
  expect(["a1", "d1"].map(glob("[^a-c]?"))).toEqual([false, true]);
});

test.each(["team-[", "[z-a]*", "Team", "a b", "team-.*"])("the glob %s is refused", (pattern) => {
  expect(() => anyGlob([pattern])).toThrow(BadInput);
});

test.each([
  ["a|b", "ab", false, true],
  ["app-*", "app-x", false, false],
  ["app-[0-9]+", "app-12", true, true],
  ["^app$", "app", true, true],
])("%s against %s: grouped %p, ungrouped %p", (pattern, name, grouped, ungrouped) => {
  expect(anyRegex([pattern])(name)).toBe(grouped);
  expect(anyRegex([pattern], { ungrouped: true })(name)).toBe(ungrouped);
});

test.each(["^(?!kube-).*$", "(?!a$|b$)(?!c).+", "^((?!kube).)*$", "^(?!(a|b)$).*"])(
  "the look-ahead in %s works as in a backtracking engine",
  (pattern) => {
    const names = ["a", "b", "ab", "cd", "kube-x", "x-kube"];
    const oracle = new RegExp(`^(?:${pattern})$`);
    expect(names.map(anyRegex([pattern]))).toEqual(names.map((name) => oracle.test(name)));
  },
);

test("patterns that would backtrack for ever are answered", () => {
  const name = "a".repeat(63);
  expect(anyRegex(["(a+)+b", "(a|aa)*c"])(name)).toBe(false);
  expect(glob(`${"*a".repeat(30)}*b`)(name)).toBe(false);
});

test("broken and oversized expressions are refused", () => {
  for (const pattern of ["(", "*", "a)|(b", "(a)\\1", "(?!a"])
    expect(() => anyRegex([pattern])).toThrow("is not an RE2");
  expect(() => anyRegex(Array(9).fill("a{900}"))).toThrow("4000 steps");
  expect(() => anyRegex(["((a{999}){999}){999}"])).toThrow(BadInput);
  expect(() => anyGlob(Array(101).fill("a*"))).toThrow("100 patterns");
});

test.each([
  ["", true],
  ["env=prod\n", true],
  ["env == prod, tier", true],
  ["env!=prod", false],
  ["absent!=x", true],
  ["env in (dev, prod),!absent", true],
  ["env notin (dev,prod)", false],
  ["constructor", false],
])("the selector %j gives %p", (text, matches) => {
  expect(parseSelector(text)({ name: "n", labels: { env: "prod", tier: "" } })).toBe(matches);
});

test.each(["a in (b", "a=b,", "=b", "a b", "a=b=c"])("the selector %j is refused", (text) => {
  expect(() => parseSelector(text)).toThrow(BadInput);
});
