// Offline checks of Kubernetes manifests.

import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { apiVersionOf } from "../../kube/resource.ts";
import { inOrderOf, mapOf, nearest, type Problem, validate } from "../../lib/validation.ts";
import { GROUP, type Kind, validateSpec } from "../kinds/kind.ts";
import { dnsLabel, dnsName } from "../kinds/names.ts";

const typeFields = z.looseObject({ apiVersion: z.string(), kind: z.string() });
const textMap = mapOf(z.string(), z.string()).nullish();

const envelope = z.strictObject({
  ...typeFields.shape,
  metadata: z.looseObject({
    name: dnsName,
    namespace: dnsLabel.optional(),
    labels: textMap,
    annotations: textMap,
  }),
  spec: z.unknown().optional(),
  status: z.unknown().optional(),
});

export function isManifest(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && ("apiVersion" in value || "kind" in value);
}

/** What is wrong with a manifest of one of `kinds`. Other groups' kinds are not ours to judge. */
export function manifestProblems(kinds: readonly Kind[], value: unknown): Problem[] {
  const type = validate(typeFields, value);
  if (!type.ok) return type.problems;
  const { apiVersion, kind: name, items } = type.value;
  if (name === "List" && Array.isArray(items)) {
    return items.flatMap((item, i) =>
      manifestProblems(kinds, item).map(({ path, message }) => ({
        path: ["items", i, ...path],
        message,
      })),
    );
  }
  const kind = kinds.find((candidate) => candidate.kind === name);
  if (!apiVersion.startsWith(`${GROUP}/`) && !(kind && isMeantForUs(apiVersion))) return [];
  if (!kind) {
    const hint = nearest(
      name,
      kinds.map((candidate) => candidate.kind),
    );
    return [{ path: ["kind"], message: `unknown kind; the nearest is "${hint}"` }];
  }
  if (apiVersion !== apiVersionOf(kind))
    return [{ path: ["apiVersion"], message: `must be ${apiVersionOf(kind)}` }];
  const outer = validate(envelope, value);
  const metadata = { name: outer.ok ? outer.value.metadata.name : "unnamed" };
  const inner = validateSpec(kind, { metadata, spec: type.value.spec });
  const problems = [outer, inner].flatMap((result) => (result.ok ? [] : result.problems));
  return inOrderOf(value, [...problems, ...(inner.ok ? tinySizes(type.value.spec, ["spec"]) : [])]);
}

/** Others have a Stack too. But every custom kind has a group with a dot, and theirs is unlike ours. */
function isMeantForUs(apiVersion: string): boolean {
  const [group = ""] = apiVersion.slice(0, 253).toLowerCase().split("/");
  return !group.includes(".") || /\bdavit\b/.test(group) || distance(group, GROUP) <= 2;
}

const SIZE_FIELD =
  /(^|\.)((limits|requests|quota)\.(memory|storage|ephemeral-storage)|capacity|sizeLimit)$/;

/** Kubernetes takes `512m` of memory for half a byte. Only `check` objects: stored objects stay valid. */
function tinySizes(value: unknown, path: readonly PropertyKey[]): Problem[] {
  if (typeof value === "object" && value !== null)
    return Object.entries(value).flatMap(([key, inner]) =>
      tinySizes(inner, [...path, Array.isArray(value) ? Number(key) : key]),
    );
  const [, amount, milli] = /^([1-9]\d{0,4}(?:\.\d+)?)(m?)$/.exec(String(value)) ?? [];
  if (!amount || !SIZE_FIELD.test(path.slice(-2).join("."))) return [];
  const unit = milli ? "m means thousandths of a byte" : "a bare number means bytes";
  return [{ path, message: `is less than anything can use, because ${unit}; write ${amount}Mi` }];
}
