// Offline checks of a manifest's mirroring annotations, in every dialect.

import { KUBEMIRROR } from "../../kube/copies.ts";
import { defineResource } from "../../kube/resource.ts";
import { formatPath, inOrderOf, type Problem } from "../../lib/validation.ts";
import { readOffer } from "../dialects/offer.ts";
import { BadAnnotation, BadInput } from "../errors.ts";
import { guessPlural } from "../kinds/names.ts";
import type { AnyObject, Texts } from "../objects.ts";
import { isFields, marksOf } from "../objects.ts";
import { copyFor } from "../plan/copy.ts";
import { DIALECTS, isSourceKey, Policy } from "../plan/policy.ts";
import { DIALECT_NAMES, mirrorSettings } from "../settings.ts";
import { hintsFor } from "./hints.ts";

export function checkDocument(document: unknown): Problem[] | undefined {
  if (!isFields(document)) return undefined;
  if (document.kind === "List" && Array.isArray(document.items)) {
    return document.items.flatMap((item, i) =>
      (checkDocument(item) ?? []).map((it) => ({ ...it, path: ["items", i, ...it.path] })),
    );
  }
  const object = asObject(document, "default");
  if (!object) return undefined;
  const resource = defineResource(object.apiVersion, object.kind, guessPlural(object.kind));
  const policy = new Policy(resource, mirrorSettings.parse({ dialects: DIALECT_NAMES }), "");
  const unquoted = (["labels", "annotations"] as const).flatMap((map) =>
    Object.entries(marksOf(object)[map])
      .filter(([key]) => DIALECTS.some(({ prefix }) => key.startsWith(prefix)))
      .filter(([, value]) => typeof value !== "string")
      .map(([key]) => ({
        path: ["metadata", map, key],
        message: "must be text; put it in quotes",
      })),
  );
  if (unquoted.length > 0) return inOrderOf(document, unquoted);
  const problems = problemsOf(object, policy);
  const faulted = new Set(problems?.map(({ path }) => formatPath(path)));
  const hints = hintsFor(object, policy).filter(({ path }) => !faulted.has(formatPath(path)));
  return hints.length > 0 ? inOrderOf(document, [...(problems ?? []), ...hints]) : problems;
}

function problemsOf(object: AnyObject, policy: Policy): Problem[] | undefined {
  const at = (...path: string[]) => ["metadata", "annotations", ...path];
  const mark = policy.mirrorMarkOf(object);
  if (mark?.pull && !isSourceKey(mark.source ?? ""))
    return [{ path: at(), message: "the source to pull must be given as namespace/name" }];
  const dialects = policy.dialectsOf(object);
  if (dialects.length === 0) return undefined;
  const refusal = policy.whyNotContent(object);
  if (refusal) return [{ path: ["type"], message: refusal }];
  return dialects.flatMap((dialect) => {
    try {
      const offer = readOffer(dialect, marksOf(object), object.kind);
      // With no cluster to name the targets, every rule is tried, each on the untouched source.
      for (const only of offer.rules ?? []) {
        const rules = offer.rules?.map((rule) => ({ ...rule, appliesTo: () => rule === only }));
        const target = { namespace: "example", name: object.metadata.name };
        copyFor({ source: object, offer: { ...offer, rules }, pull: false, target }, policy);
      }
      return [];
    } catch (error) {
      if (error instanceof BadAnnotation)
        return [{ path: at(error.annotation), message: error.problem }];
      if (!(error instanceof BadInput)) throw error;
      return [{ path: at(`${KUBEMIRROR}transform`), message: error.message }];
    }
  });
}

/** A manifest, about as the API server would store it. Undefined if it is not one. */
export function asObject(document: unknown, namespace: string): AnyObject | undefined {
  if (!isFields(document) || !isFields(document.metadata)) return undefined;
  const { apiVersion, kind } = document;
  if (typeof apiVersion !== "string" || typeof kind !== "string") return undefined;
  const assigned = { uid: "", resourceVersion: "", creationTimestamp: new Date().toISOString() };
  const metadata = { name: "", namespace, ...assigned, ...document.metadata };
  const object: AnyObject = { ...document, apiVersion, kind, metadata };
  if (kind !== "Secret" || !isFields(object.stringData)) return object;
  const { stringData, ...rest } = object;
  const encoded = Object.entries(stringData).map(([key, value]) => [
    key,
    Buffer.from(String(value)).toString("base64"),
  ]);
  return { ...rest, data: { ...(object.data as Texts), ...Object.fromEntries(encoded) } };
}
