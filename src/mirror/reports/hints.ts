// Marks that are allowed, and yet do not do what their writer must have meant.

import { KUBEMIRROR as K, REPLICATOR as M, REFLECTOR as R } from "../../kube/copies.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { type Problem, unknownKey } from "../../lib/validation.ts";
import { groupKindOf } from "../kinds/names.ts";
import { splitList } from "../matching/patterns.ts";
import type { Dialect } from "../model.ts";
import { type Marks, marksOf } from "../objects.ts";
import { DIALECTS, isCopy, type Policy } from "../plan/policy.ts";

export interface Hint extends Problem {
  readonly reason: "UnknownKey" | "LikelyMistake" | "DialectOff";
}

type MapName = keyof Marks;

const NOUNS = { labels: "a label", annotations: "an annotation" };

/** The keys that each tool reads or writes, less their prefix. */
const KEYS: Record<Dialect["name"], Record<MapName, readonly string[]>> = {
  kubemirror: {
    labels: ["enabled", "allow-mirrors", "managed-by", "mirror"],
    annotations: splitList(
      `sync, target-namespaces, namespace-pattern, excluded-namespaces, max-targets, exclude,
       transform, transform-strict, recreate-on-immutable-change, paused, sync-status,
       source-namespace, source-name, source-uid, source-content-hash, source-generation,
       source-resource-version, last-sync-time, content-hash, failed-targets, webhook-error,
       target-namespace-uid, deletion-attempts`,
    ),
  },
  reflector: {
    labels: [],
    annotations: splitList(
      `reflection-allowed, reflection-allowed-namespaces, reflection-allowed-namespaces-selector,
       reflection-auto-enabled, reflection-auto-namespaces, reflection-auto-namespaces-selector,
       reflects, auto-reflects, reflected-version, reflected-at`,
    ),
  },
  replicator: {
    labels: [],
    annotations: splitList(
      `replicate-to, replicate-to-matching, replicate-from, replication-allowed,
       replication-allowed-namespaces, strip-labels, keep-owner-references, replicated-at,
       replicated-from-version, replicated-keys`,
    ),
  },
};

const REGEX_LISTS = [
  `${K}namespace-pattern`,
  `${R}reflection-allowed-namespaces`,
  `${R}reflection-auto-namespaces`,
  `${M}replicate-to`,
  `${M}replication-allowed-namespaces`,
];

/** A key, and another without which it does nothing. */
const NEEDS: readonly [MapName, string, MapName, string][] = [
  ["annotations", `${K}sync`, "labels", `${K}enabled`],
  ["labels", `${K}enabled`, "annotations", `${K}sync`],
  ["annotations", `${R}reflection-auto-enabled`, "annotations", `${R}reflection-allowed`],
  ["annotations", `${M}replication-allowed`, "annotations", `${M}replication-allowed-namespaces`],
];

export function hintsFor(object: KubeObject, policy: Policy): Hint[] {
  const marks = marksOf(object);
  const ofKeys = DIALECTS.flatMap((dialect) => keyHints(marks, dialect));
  const ofDialects = DIALECTS.flatMap((dialect) => dialectHint(object, dialect, policy) ?? []);
  return [...ofKeys, ...globHints(marks), ...halfHints(marks), ...ofDialects];
}

function mistake(map: MapName, key: string, message: string): Hint {
  return { reason: "LikelyMistake", path: ["metadata", map, key], message };
}

function keyHints(marks: Marks, { name, prefix }: Dialect): Hint[] {
  return (["labels", "annotations"] as const).flatMap((map) =>
    Object.keys(marks[map]).flatMap((key): Hint[] => {
      const short = key.slice(prefix.length);
      const known = KEYS[name];
      if (!key.startsWith(prefix) || known[map].includes(short)) return [];
      const other = map === "labels" ? "annotations" : "labels";
      const message = known[other].includes(short)
        ? `must be ${NOUNS[other]}, not ${NOUNS[map]}`
        : unknownKey(short, known[map]);
      return [{ reason: "UnknownKey", path: ["metadata", map, key], message }];
    }),
  );
}

function globHints({ annotations }: Marks): Hint[] {
  return REGEX_LISTS.flatMap((key) => {
    const glob = splitList(annotations[key] ?? "").find(
      (item) => /^[a-z0-9][-a-z0-9*]*$/.test(item) && item.includes("*"),
    );
    if (!glob) return [];
    const meant = glob.replaceAll("*", ".*");
    const message = `"${glob}" is read as a regular expression, in which * repeats the character before it; write "${meant}"`;
    return [mistake("annotations", key, message)];
  });
}

function halfHints(marks: Marks): Hint[] {
  return NEEDS.filter(
    ([map, key, otherMap, other]) =>
      marks[map][key]?.toLowerCase() === "true" && !(other in marks[otherMap]),
  ).map(([map, key, otherMap, other]) =>
    mistake(map, key, `has no effect without the ${otherMap.slice(0, -1)} ${other}`),
  );
}

function dialectHint(object: KubeObject, dialect: Dialect, policy: Policy): Hint | undefined {
  const marks = marksOf(object);
  const isSource = dialect.isSource(marks);
  if (!isSource && !dialect.mirrorMarkOf(marks)?.pull) return undefined;
  const hint = (message: string, reason: Hint["reason"] = "LikelyMistake"): Hint => ({
    reason,
    path: ["metadata", "annotations"],
    message: `its ${dialect.name} keys ${message}`,
  });
  // An operator's resource, such as a SealedSecret, may hand its annotations on to a Secret.
  const isBuiltIn = !policy.resource.group.includes(".");
  if (dialect.onlyKinds?.includes(groupKindOf(policy.resource)) === false)
    return isBuiltIn
      ? hint(`work on ${dialect.onlyKinds.join(", ")}, and not on a ${object.kind}`)
      : undefined;
  if (!policy.dialects.includes(dialect))
    return hint(`are not followed; add ${dialect.name} to mirror.dialects`, "DialectOff");
  return isSource && isCopy(object)
    ? hint("offer it to nobody: it pulls or is a mirror, and a mirror is never a source")
    : undefined;
}
