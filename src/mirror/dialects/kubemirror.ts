import { KUBEMIRROR as K } from "../../kube/copies.ts";
import { BadInput, readAnnotation } from "../errors.ts";
import { anyGlob, anyRegex, splitList } from "../matching/patterns.ts";
import type { Dialect, Offer } from "../model.ts";
import type { Marks } from "../objects.ts";
import { parseRules } from "../transform/rules.ts";

export const SOURCE_SELECTOR = `${K}enabled=true`;
export const MIRROR_SELECTOR = `${K}mirror=true`;
export const ALLOW_MIRRORS_LABEL = `${K}allow-mirrors`;
export const SYNC_STATUS = `${K}sync-status`;
export const KUBEMIRROR_FINALIZER = `${K}finalizer`;

export const kubemirror: Dialect = {
  name: "kubemirror",
  prefix: K,
  narrowingKeys: [
    "excluded-namespaces",
    "namespace-pattern",
    "max-targets",
    "exclude",
    "transform",
  ],
  isSource: ({ labels, annotations }) =>
    labels[`${K}enabled`] === "true" &&
    annotations[`${K}sync`] === "true" &&
    annotations[`${K}exclude`] !== "true",
  offerOf: (marks, kind) => ({
    dialect: kubemirror,
    ...targetsOf(marks),
    allowsPull: () => false,
    maxTargets: readAnnotation(marks, `${K}max-targets`, parseCap),
    rules: readAnnotation(marks, `${K}transform`, (text) => parseRules(text, kind)) ?? [],
    copiesLabels: true,
    copiesAnnotations: true,
    neverRecreate: marks.annotations[`${K}recreate-on-immutable-change`] === "false",
  }),
  mirrorMarkOf({ labels, annotations }) {
    const [namespace, name] = [annotations[`${K}source-namespace`], annotations[`${K}source-name`]];
    if (labels[`${K}managed-by`] !== "kubemirror" || !namespace || !name) return undefined;
    return { pull: false, source: `${namespace}/${name}` };
  },
  marksFor: ({ metadata: { namespace = "", name, uid } }) => ({
    labels: { [`${K}managed-by`]: "kubemirror", [`${K}mirror`]: "true" },
    annotations: {
      [`${K}source-namespace`]: namespace,
      [`${K}source-name`]: name,
      [`${K}source-uid`]: uid,
    },
  }),
  stampsFor: ({ metadata: { resourceVersion, generation } }, now) => ({
    [`${K}last-sync-time`]: now,
    [`${K}source-resource-version`]: resourceVersion,
    ...(generation ? { [`${K}source-generation`]: String(generation) } : {}),
  }),
};

function targetsOf(marks: Marks): Pick<Offer, "pushesTo" | "named"> {
  const globs = (text: string) => anyGlob(splitList(text).filter((item) => !isKeyword(item)));
  const items = splitList(marks.annotations[`${K}target-namespaces`] ?? "");
  const listed = readAnnotation(marks, `${K}target-namespaces`, globs);
  const excluded = readAnnotation(marks, `${K}excluded-namespaces`, globs);
  const matched = readAnnotation(marks, `${K}namespace-pattern`, (text) =>
    text.trim() === "" ? undefined : anyRegex([text.trim()]),
  );
  const [all, allLabeled] = [items.includes("all"), items.includes("all-labeled")];
  const isLeftIn = (name: string): boolean => (matched?.(name) ?? true) && !excluded?.(name);
  return {
    named: items.filter((item) => !isKeyword(item) && !/[*?[]/.test(item) && isLeftIn(item)),
    pushesTo({ name, labels }) {
      const joined = allLabeled && labels[ALLOW_MIRRORS_LABEL] === "true";
      // The pattern narrows a list, and with no list it is the only choice.
      const isAsked = items.length > 0 ? all || joined || listed?.(name) : matched;
      return Boolean(isAsked) && isLeftIn(name);
    },
  };
}

function isKeyword(item: string): boolean {
  return item === "all" || item === "all-labeled";
}

function parseCap(text: string): number | undefined {
  if (!/^\d{1,9}$/.test(text)) throw new BadInput("must be a whole number");
  return Number(text) || undefined;
}
