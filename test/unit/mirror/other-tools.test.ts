// A mirror never gives or changes more than the tool that it replaces would.

import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { REPLICATOR as M, REFLECTOR as R } from "../../../src/kube/copies.ts";
import { reflector } from "../../../src/mirror/dialects/reflector.ts";
import { replicator } from "../../../src/mirror/dialects/replicator.ts";
import { contentOf } from "../../../src/mirror/plan/content.ts";
import { copyFor, draftFor, isUpToDate } from "../../../src/mirror/plan/copy.ts";
import { object, policyWith } from "./fixtures.ts";

function admits(patterns: string) {
  const annotations = { [`${R}reflection-allowed-namespaces`]: patterns };
  const { allowsPull } = reflector.offerOf({ labels: {}, annotations }, "Secret");
  return (name: string) => allowsPull({ name, labels: {} });
}

test.each([
  ["dev|dev-secure", "dev-secure", false],
  ["dev-secure|dev", "dev-secure", true],
  ["^(dev|dev-secure)$", "dev-secure", true],
  ["dev,dev-secure", "dev-secure", true],
  ["dev.*?", "dev-secure", false],
  ["team-(?!prod).*", "team-dev", true],
  ["team-(?!prod).*", "team-prod-1", false],
  ["(?!kube-)a|kube-b", "kube-b", true],
  ["(?i)TEAM-(?=\\d)[^a]{2}\\b", "team-12", true],
  [" ", "dev", false],
  ["", "dev", true],
])("Reflector's %j for %s is %p", (patterns, name, isAdmitted) => {
  expect(admits(patterns)(name)).toBe(isAdmitted);
});

test("Reflector's patterns agree with the first match of a backtracking engine", async () => {
  const { pattern } = fc.letrec((tie) => {
    const repeated = fc.tuple(
      fc.constantFrom("a", "b", ".", "[^a]", "(a|ab)", "(?:b|a.)"),
      fc.constantFrom("", "", "*", "+", "?", "*?", "+?", "??", "{2}"),
    );
    const group = fc.tuple(fc.constantFrom("(", "(?=", "(?!"), tie("pattern"), fc.constant(")"));
    const term = fc.oneof({ maxDepth: 2 }, repeated, group, fc.constantFrom(["^"], ["$"]));
    const terms = fc.array(term, { minLength: 1, maxLength: 3 }).map((it) => it.flat().join(""));
    return { pattern: fc.array(terms, { minLength: 1, maxLength: 2 }).map((it) => it.join("|")) };
  });
  const names = ["a", "b", "aa", "ab", "ba", "bb", "aab", "aba", "abb", "bab", "abab"];
  const property = fc.property(pattern, (text) => {
    const spans = (name) => new RegExp(text).exec(name)?.[0] === name;
    expect(names.filter(admits(text))).toEqual(names.filter(spans));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a look-ahead that would backtrack for ever is answered", () => {
  expect(admits("(?=(a+)+b)(a|aa)*,(?!(?:(?!(a|aa)+c).)+$).*")("a".repeat(63))).toBe(false);
});

test.each([
  ["[[:alpha:]]+", "means something else"],
  ["[a-z-[p]]+", "means something else"],
  ["\\Qa\\E", "means something else"],
  ["(?!a)(b*)*", "may match nothing"],
  ["(?!a)(?<!b)c", "(?<!"],
  ["(?!a)(b)\\1", "\\1"],
  ["(?!a)((b{999}){999}){999}", "4000 steps"],
  ["(?!a)(((){999}){999}){999}", "4000 steps"],
  ["(?!a)b)", "unexpected )"],
])("Reflector's %s is refused", (patterns, cause) => {
  expect(() => admits(patterns)).toThrow(cause);
});

const stamps = { [`${M}replicated-at`]: "then", [`${M}replicated-keys`]: "old" };

test.each([
  [
    "a ServiceAccount keeps its own fields",
    replicator,
    { kind: "ServiceAccount", automountServiceAccountToken: true, imagePullSecrets: [{}] },
    { automountServiceAccountToken: false, secrets: [{ name: "own" }] },
    { automountServiceAccountToken: false, secrets: [{ name: "own" }], imagePullSecrets: [{}] },
  ],
  [
    "a Secret keeps its type and its keys, and stays mutable",
    replicator,
    { kind: "Secret", type: "example.com/a", immutable: true, data: { new: "1" } },
    { type: "Opaque", data: { old: "1", own: "1" } },
    { type: "Opaque", data: { new: "1", own: "1" } },
  ],
  [
    "a new Secret gets the type",
    replicator,
    { kind: "Secret", type: "example.com/a", immutable: true, data: { new: "1" } },
    undefined,
    { type: "example.com/a", data: { new: "1" } },
  ],
  [
    "a RoleBinding gets its role and subjects",
    replicator,
    { kind: "RoleBinding", roleRef: { name: "new" } },
    { roleRef: { name: "old" }, subjects: [{ name: "gone" }] },
    { roleRef: { name: "new" } },
  ],
  [
    "a ConfigMap stays mutable",
    reflector,
    { kind: "ConfigMap", immutable: true, data: { new: "1" } },
    { data: { old: "1" } },
    { data: { new: "1" } },
  ],
])("in a push, %s", (_name, dialect, given, held, expected) => {
  const source = { ...object("home/x"), ...given };
  const offer = dialect.offerOf({ labels: {}, annotations: {} }, given.kind);
  const order = { source, offer, pull: false, target: { namespace: "a", name: "x" } };
  const copy = copyFor(order, policyWith());
  const draft = draftFor(
    order,
    copy,
    held && { ...object("a/x", stamps), kind: given.kind, ...held },
  );
  expect(contentOf(draft)).toEqual(expected);
  const written = { apiVersion: "v1", kind: given.kind, ...draft };
  expect(isUpToDate(written, draftFor(order, copy, written))).toBe(true);
});
