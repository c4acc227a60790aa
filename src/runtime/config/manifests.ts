// Offline checks of Kubernetes manifests.

import { z } from "zod";
import { apiVersionOf } from "../../kube/resource.ts";
import { mapOf, nearest, type Problem, validate } from "../../lib/validation.ts";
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
  if (!apiVersion.startsWith(`${GROUP}/`)) return [];
  const kind = kinds.find((candidate) => candidate.kind === name);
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
  return [outer, inner].flatMap((result) => (result.ok ? [] : result.problems));
}
