// Kinds as the config file writes them: `Kind.version[.group]`.
import type { Resource } from "../../kube/resource.ts";

export const DISCOVER = "discover";
export const KIND_NAME = /^[A-Z][A-Za-z0-9]*\.v[0-9]+((alpha|beta)[0-9]+)?(\.[a-z0-9][-a-z0-9]*)*$/;

export function kindNameOf({ kind, version, group }: Resource): string {
  return group ? `${kind}.${version}.${group}` : `${kind}.${version}`;
}

/** Its plural is a guess, for where there is no API server to ask. */
export function parseKindName(name: string): Resource {
  const [kind = "", version = "", ...group] = name.split(".");
  return { kind, version, group: group.join("."), plural: guessPlural(kind), namespaced: true };
}

/** The Helm chart repeats this. */
export function guessPlural(kind: string): string {
  const word = kind.toLowerCase();
  if (word === "endpoints") return word;
  if (/(s|x|z|ch|sh)$/.test(word)) return `${word}es`;
  return /[^aeiou]y$/.test(word) ? `${word.slice(0, -1)}ies` : `${word}s`;
}

/** `Kind.group`, which all versions of a kind share. */
export function groupKindOf({ kind, group }: Pick<Resource, "kind" | "group">): string {
  return group ? `${kind}.${group}` : kind;
}
