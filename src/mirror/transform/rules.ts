// kubemirror's transform rules. They fail closed: a copy gets all of its rules or is not written.

import { parse } from "yaml";
import { z } from "zod";
import type { KubeObject } from "../../kube/resource.ts";
import { parseDocuments } from "../../lib/documents.ts";
import { messageOf } from "../../lib/errors.ts";
import { formatProblems, mapOf, validate } from "../../lib/validation.ts";
import { BadInput } from "../errors.ts";
import { isReservedKey } from "../marks.ts";
import { glob, type NameTest } from "../matching/patterns.ts";
import type { Fields } from "../objects.ts";
import { isFields, marksOf } from "../objects.ts";
import { deleteAt, isTextMap, type Path, parsePath, updateAt } from "./field-path.ts";
import { parseTemplate, type TemplateNode } from "./template/parse.ts";
import { Renderer } from "./template/render.ts";

const MAX_BYTES = 10_240;
const MAX_RULES = 50;

const ruleSchema = z.strictObject({
  path: z.string(),
  namespacePattern: z.string().nullish(),
  value: z.union([z.string(), z.number(), z.boolean()]).optional(),
  template: z.string().optional(),
  merge: mapOf(z.string(), z.unknown()).optional(),
  delete: z.boolean().optional(),
});
const transformSchema = z.strictObject({ rules: z.array(ruleSchema).max(MAX_RULES) });

type Action = { set: TemplateNode[] } | { merge: Fields } | { remove: true };
export type TransformRule = { readonly path: Path; readonly appliesTo: NameTest } & Action;

export function parseRules(text: string, kind: string): TransformRule[] {
  if (Buffer.byteLength(text) > MAX_BYTES)
    throw new BadInput(`is larger than the limit of ${MAX_BYTES} bytes`);
  if (text.trim() === "") return [];
  const { typed, verbatim } = readYaml(text);
  const result = validate(transformSchema, typed);
  if (!result.ok) throw new BadInput(formatProblems(result.problems));
  return result.value.rules.map((rule, i) =>
    inRule(i, () => {
      const path = parsePath(rule.path, kind);
      const action = actionOf(rule, verbatim.rules[i] ?? {}, isTextMap(path, kind));
      checkReach(path, action);
      return { path, appliesTo: glob(rule.namespacePattern || "*"), ...action };
    }),
  );
}

/** `verbatim` has each scalar as it was written, so that 1.10 does not become "1.1". */
function readYaml(text: string): { typed: unknown; verbatim: { rules: Fields[] } } {
  try {
    const typed = parseDocuments(text, "line")[0]?.value;
    return { typed, verbatim: parse(text, { schema: "failsafe", merge: true, logLevel: "error" }) };
  } catch (error) {
    throw new BadInput(
      `is not YAML: ${messageOf(error).split("\n")[0]?.replace("line:", "line ")}`,
    );
  }
}

function actionOf(rule: z.output<typeof ruleSchema>, verbatim: Fields, intoTexts: boolean): Action {
  const actions: Action[] = [];
  if (rule.value !== undefined)
    actions.push({ set: [{ type: "text", text: String(verbatim.value) }] });
  if (rule.template !== undefined) actions.push({ set: parseTemplate(rule.template) });
  if (rule.merge) actions.push({ merge: intoTexts ? (verbatim.merge as Fields) : rule.merge });
  if (rule.delete) actions.push({ remove: true });
  if (!actions[0] || actions.length > 1)
    throw new BadInput("needs exactly one of value, template, merge and delete");
  if (intoTexts && (rule.value ?? rule.template) !== undefined)
    throw new BadInput("would put text in the place of a map; name a key, or use merge");
  if (intoTexts && Object.values(verbatim.merge ?? {}).some((value) => typeof value !== "string"))
    throw new BadInput("can merge only text into this map");
  return actions[0];
}

function checkReach([top, map, key]: Path, action: Action): void {
  if (top === "apiVersion" || top === "kind") throw new BadInput(`${top} cannot be changed`);
  if (top !== "metadata") return;
  if (map !== "labels" && map !== "annotations")
    throw new BadInput("of metadata, only labels and annotations can be changed");
  if (key !== undefined && "merge" in action) throw new BadInput("merges into text");
  const keys = "merge" in action ? Object.keys(action.merge) : "set" in action ? [String(key)] : [];
  const reserved = keys.find(isReservedKey);
  if (reserved) throw new BadInput(`${reserved} is reserved and cannot be set`);
}

/** Changes `copy` in place. */
export function applyRules(
  rules: readonly TransformRule[],
  copy: Fields,
  source: KubeObject,
  namespace: string,
): void {
  const { labels, annotations } = marksOf(source);
  const renderer = new Renderer({
    TargetNamespace: namespace,
    SourceNamespace: source.metadata.namespace,
    SourceName: source.metadata.name,
    TargetName: source.metadata.name,
    Labels: labels,
    Annotations: annotations,
  });
  const isSecret = source.kind === "Secret" && source.apiVersion === "v1";
  for (const [i, rule] of rules.entries()) {
    if (rule.appliesTo(namespace)) inRule(i, () => applyRule(rule, copy, renderer, isSecret));
  }
}

function applyRule(rule: TransformRule, copy: Fields, renderer: Renderer, isSecret: boolean): void {
  // The API server folds stringData into data, and a copy must compare equal to what it stores.
  const isPlain = isSecret && rule.path[0] === "stringData";
  const path = isPlain ? ["data", ...rule.path.slice(1)] : rule.path;
  const encode = (text: unknown) => Buffer.from(String(text)).toString("base64");
  if ("remove" in rule) {
    deleteAt(copy, path);
  } else if ("set" in rule) {
    const text = renderer.render(rule.set);
    updateAt(copy, path, () => (isSecret && path[0] === "data" ? encode(text) : text));
  } else {
    const added = Object.entries(rule.merge).map(([key, value]) => [
      key,
      isPlain ? encode(value) : structuredClone(value),
    ]);
    updateAt(copy, path, (old = {}) => {
      if (!isFields(old)) throw new BadInput("merges into something that is not a map");
      return { ...old, ...Object.fromEntries(added) };
    });
  }
}

function inRule<T>(index: number, run: () => T): T {
  try {
    return run();
  } catch (error) {
    throw error instanceof BadInput ? new BadInput(`rules[${index}]: ${error.message}`) : error;
  }
}
