import { expect, test } from "bun:test";
import { KUBEMIRROR as K, REPLICATOR as M, REFLECTOR as R } from "../../../src/kube/copies.ts";
import { checkDocument } from "../../../src/mirror/reports/check.ts";
import { applyRules, parseRules } from "../../../src/mirror/transform/rules.ts";
import { object, source } from "./fixtures.ts";

function transformed(kind: string, content: Record<string, unknown>, rules: string) {
  const copy = structuredClone(content);
  applyRules(parseRules(`rules: [${rules}]`, kind), copy, { ...source(""), kind }, "team-a");
  return copy;
}

test.each(["data.tls.key", `'data["tls.key"]'`, "data.tls\\.key"])("%s is one key", (path) => {
  const content = { data: { "tls.key": "k", tls: "t" } };
  expect(transformed("Secret", content, `{path: ${path}, delete: true}`)).toEqual({
    data: { tls: "t" },
  });
});

test("rules apply in order, to the namespaces that they name, with scalars as written", () => {
  const rules = `{path: data.a, value: 1.10}, {path: data, merge: {b: 2, c: x}},
    {path: data.c, value: "", namespacePattern: team-?}, {path: data.b, delete: true, namespacePattern: other}`;
  expect(transformed("ConfigMap", {}, rules)).toEqual({ data: { a: "1.10", b: "2", c: "" } });
});

test("a Secret's values are encoded, except those that are merged into data", () => {
  const rules = `{path: data.a, template: "{{ .Labels.team }}"}, {path: data, merge: {b: dg==}},
    {path: stringData, merge: {c: v}}`;
  expect(transformed("Secret", {}, rules)).toEqual({
    data: { a: btoa("red"), b: "dg==", c: "dg==" },
  });
});

test("items of lists can be set, merged into and deleted", () => {
  const rules = `{path: "spec.list[1].a", value: x}, {path: "spec.list[1]", merge: {n: 2}},
    {path: "spec.list[0]", delete: true}`;
  expect(transformed("Widget", { spec: { list: [{}, {}] } }, rules)).toEqual({
    spec: { list: [{ a: "x", n: 2 }] },
  });
});

test.each([
  ["{path: spec.a}", "exactly one"],
  ["{path: spec.a, value: x, delete: true}", "exactly one"],
  ["{path: spec..a, value: x}", "is not a path"],
  ['{path: "spec.list[3]", value: x}', "has no item 3"],
  ["{path: spec.list.a, delete: true}", "give the item"],
  ["{path: metadata.namespace, value: x}", "only labels and annotations"],
  ["{path: kind, value: x}", "cannot be changed"],
  ["{path: metadata.annotations.davit.dev/owner, value: x}", "is reserved"],
  [`{path: metadata.labels, merge: {${K}enabled: "true"}}`, "is reserved"],
  ["{path: __proto__.a, value: x}", "cannot be addressed"],
  ["{path: spec", "is not YAML"],
  [Array(51).fill("{path: a, value: b}").join(), "at most 50"],
  [" ".repeat(10_240), "10240 bytes"],
])("rule %# is refused", (rules, message) => {
  expect(() => transformed("Widget", { spec: { list: [] } }, rules)).toThrow(message);
});

test("check names the annotation that is broken, in each dialect", () => {
  const allowed = { [`${R}reflection-allowed`]: "true" };
  const cases = [
    [
      `${K}transform`,
      source("a", { [`${K}transform`]: "rules: [{path: data.a, template: '{{.X}}'}]" }),
    ],
    [`${K}target-namespaces`, source("team-[")],
    [`${M}replicate-to`, object("a/x", { [`${M}replicate-to`]: "(" })],
    [`${M}replicate-to-matching`, object("a/x", { [`${M}replicate-to-matching`]: "a in" })],
    [
      `${R}reflection-allowed-namespaces`,
      object("a/x", { ...allowed, [`${R}reflection-allowed-namespaces`]: "[" }),
    ],
  ] as const;
  for (const [annotation, manifest] of cases)
    expect(checkDocument(manifest)).toMatchObject([
      { path: ["metadata", "annotations", annotation] },
    ]);
  expect(checkDocument(source("team-*"))).toEqual([]);
  expect(checkDocument(object("a/x"))).toBeUndefined();
});
