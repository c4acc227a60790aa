import { expect, test } from "bun:test";
import { KUBEMIRROR as K, REPLICATOR as M, REFLECTOR as R } from "../../../src/kube/copies.ts";
import { decideMirror } from "../../../src/mirror/plan/decide.ts";
import { namespace, object, plan, policyWith, source } from "./fixtures.ts";

const closed = { [`${K}allow-mirrors`]: "false" };
const namespaces = [
  ...["home", "a", "b", "kube-system", "davit-system"].map((name) => namespace(name)),
  namespace("joined", { [`${K}allow-mirrors`]: "true" }),
  namespace("closed", closed),
];
const auto = { [`${R}reflection-allowed`]: "true", [`${R}reflection-auto-enabled`]: "true" };

test.each([
  [source("all"), {}, "a,b,joined"],
  [source("all-labeled, a,,"), {}, "a,joined"],
  [source("*", { [`${K}excluded-namespaces`]: "b" }), {}, "a,joined"],
  [source("", { [`${K}namespace-pattern`]: "^j.*" }), {}, "joined"],
  [source("all", { [`${K}namespace-pattern`]: "^j.*" }), {}, "joined"],
  [source("a", { [`${K}namespace-pattern`]: "^j.*" }), {}, ""],
  [source("a", { [`${K}namespace-pattern`]: " " }), {}, "a"],
  [source("all", { [`${K}exclude-namespaces`]: "b" }), {}, ""],
  [object("home/x", { ...auto, [`${R}reflection-allowed-namespace`]: "a" }), {}, ""],
  [source("closed,kube-system,home"), {}, ""],
  [source("all", { [`${K}exclude`]: "true" }), {}, ""],
  [source("all"), { maxTargets: 2 }, "a,b"],
  [source("all"), { includedNamespaces: ["j*"] }, "joined"],
  [source("all"), { sourceNamespaces: ["other"] }, ""],
  [object("home/x", auto), {}, "a,b,joined"],
  [object("home/x", auto), { dialects: ["kubemirror"] }, ""],
  [object("home/x", { ...auto, [`${R}reflects`]: "a/y" }), {}, ""],
  [object("home/x", { [`${M}replicate-to`]: "*" }), {}, "a,b,joined"],
  [object("home/x", { [`${M}replicate-to-matching`]: "" }), {}, "a,b,joined"],
])("selection %#", async (manifest, settings, names) => {
  const { targets } = await plan(manifest, namespaces, policyWith(settings));
  expect([...targets.keys()].join()).toBe(names);
});

const marks = { [`${K}source-namespace`]: "home", [`${K}source-name`]: "x" };
const managed = { [`${K}managed-by`]: "kubemirror" };
const theirs = object("a/x", marks, managed);
const ours = object("a/x", { ...marks, "davit.dev/mirror-of": "home/x" }, managed);
const broken = source("b", { [`${K}transform`]: "{" });

test.each([
  ["a free name is written", source("a"), undefined, {}, "write"],
  ["a stranger is left", source("a"), object("a/x"), {}, "Conflict"],
  ["a stranger outside the targets is left", source("b"), object("a/x"), {}, ""],
  ["a renamed copy of a mirror is left", source("b"), object("a/y", marks, managed), {}, ""],
  ["another tool's mirror is adopted", source("a"), theirs, {}, "write"],
  ["a mirror outside the targets goes", source("b"), ours, {}, "withdraw"],
  ["a broken source's mirror stays", broken, ours, {}, ""],
  ["an opt-out removes our mirror", source("a"), ours, closed, "withdraw"],
  ["an opt-out binds a broken source too", broken, ours, closed, "withdraw"],
  ["an opt-out leaves another tool's", source("a"), theirs, closed, "Refused"],
  [
    "a pull needs its own dialect's consent",
    source("b"),
    object("a/x", { [`${R}reflects`]: "home/x" }),
    {},
    "NotAllowed",
  ],
  [
    "a pull must name a namespace",
    source("b"),
    object("a/x", { [`${R}reflects`]: "x" }),
    {},
    "InvalidMirror",
  ],
])("%s", async (_name, manifest, existing, labels, outcome) => {
  const here = namespace("a", labels);
  const owner = await plan(manifest, [here, namespace("b")]);
  const target = { namespace: "a", name: existing?.metadata.name ?? "x" };
  const pushingSources = owner.targets.has("a") ? [owner] : [];
  const { step, findings } = decideMirror(
    { target, namespace: here, existing, owner, pushingSources },
    policyWith(),
  );
  expect([step?.kind ?? [], findings.map(({ reason }) => reason)].flat().join()).toBe(outcome);
});
