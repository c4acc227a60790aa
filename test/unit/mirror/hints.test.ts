import { expect, test } from "bun:test";
import { Secrets } from "../../../src/kube/builtin.ts";
import { KUBEMIRROR as K, REPLICATOR as M, REFLECTOR as R } from "../../../src/kube/copies.ts";
import { formatProblems } from "../../../src/lib/validation.ts";
import { Policy } from "../../../src/mirror/plan/policy.ts";
import { checkDocument } from "../../../src/mirror/reports/check.ts";
import { mirrorSettings } from "../../../src/mirror/settings.ts";
import { namespace, object, plan, source } from "./fixtures.ts";

const allowed = { [`${R}reflection-allowed`]: "true" };
const auto = { ...allowed, [`${R}reflection-auto-enabled`]: "true" };
const marked = (annotations, labels?) => object("home/x", annotations, labels);

test.each([
  [marked({ ...allowed, [`${R}reflection-allowed-namespaces`]: "a, tss-*" }), '"tss-.*"'],
  [marked({ [`${M}replicate-to`]: "team*" }), '"team.*"'],
  [source("", { [`${K}namespace-pattern`]: "app-*-dev" }), '"app-.*-dev"'],
  [marked({ [`${M}replicate-to`]: "a", [`${M}replicate-from`]: "b/x" }), "never a source"],
  [marked({ ...auto, [`${R}reflects`]: "b/x" }), "never a source"],
  [marked({ [`${K}sync`]: "true" }), `the label ${K}enabled`],
  [marked({}, { [`${K}enabled`]: "true" }), `the annotation ${K}sync`],
  [marked({ [`${R}reflection-auto-enabled`]: "true" }), "reflection-allowed"],
  [marked({ [`${M}replication-allowed`]: "true" }), "replication-allowed-namespaces"],
  [marked({ [`${M}replicate-too`]: "a" }), 'nearest valid key is "replicate-to"'],
  [marked({ ...allowed, [`${R}only`]: "a" }), "valid keys are reflection-allowed,"],
  [marked({}, { [`${K}sync`]: "true" }), "must be an annotation"],
  [{ ...marked({}, { [`${K}allow-mirror`]: "false" }), kind: "Namespace" }, '"allow-mirrors"'],
  [{ ...marked({ [`${M}replicate-to`]: "a" }), kind: "Service" }, "not on a Service"],
])("check gives hint %#", (manifest, hint) => {
  expect(formatProblems(checkDocument(manifest) ?? [])).toContain(hint);
});

test.each([
  [source("team-*", { [`${K}sync-status`]: "reconciled:1,errors:0" })],
  [source("all", { [`${K}exclude`]: "true" })],
  [marked({ [`${K}sync`]: "false" }, { [`${K}enabled`]: "true" })],
  [marked({ ...auto, [`${R}reflection-auto-namespaces`]: "tss-.*,a[0-9]*" })],
  [marked({ [`${M}replicate-to`]: "*" })],
  [marked({ [`${R}reflects`]: "b/x", [`${R}reflected-version`]: "1" })],
])("check has no hint for %#", (manifest) => {
  expect(checkDocument(manifest) ?? []).toEqual([]);
});

test("a misspelt key that narrows is reported once", () => {
  const manifest = marked({ ...auto, [`${R}reflection-allowed-namespace`]: "a" });
  expect(checkDocument(manifest)).toHaveLength(1);
});

test.each([
  [{ ...auto, [`${R}reflection-auto-namespaces`]: "davit-system" }],
  [{ ...auto, [`${R}reflection-allowed-namespaces`]: "davit-system" }],
  [{ [`${M}replicate-to`]: "davit-system,absent" }],
])("davit's namespace is refused by name, unless the config admits source %#", async (marks) => {
  const planned = (ownNamespaceSecrets) => {
    const dialects = ["reflector", "replicator"];
    const settings = mirrorSettings.parse({ dialects, ownNamespaceSecrets });
    const policy = new Policy(Secrets, settings, "davit-system");
    return plan(marked(marks), [namespace("davit-system")], policy);
  };
  const { targets, skipped } = await planned(["other/x"]);
  expect([targets.size, ...skipped.values()]).toEqual([
    0,
    { reason: "Refused", message: expect.stringContaining("mirror.ownNamespaceSecrets") },
  ]);
  expect([...(await planned(["home/x"])).targets.keys()]).toEqual(["davit-system"]);
});
