import { REPLICATOR as M } from "../../kube/copies.ts";
import { readAnnotation } from "../errors.ts";
import { anyRegex, namesIn, splitList } from "../matching/patterns.ts";
import { parseSelector } from "../matching/selector.ts";
import type { Dialect } from "../model.ts";
import type { Marks } from "../objects.ts";

const RBAC = "rbac.authorization.k8s.io";

export const replicator: Dialect = {
  name: "replicator",
  prefix: M,
  onlyKinds: ["Secret", "ConfigMap", "ServiceAccount", `Role.${RBAC}`, `RoleBinding.${RBAC}`],
  onlyFields: ["type", "data", "binaryData", "rules", "subjects", "roleRef", "imagePullSecrets"],
  keysAnnotation: `${M}replicated-keys`,
  isSource: (marks) =>
    `${M}replicate-to` in marks.annotations ||
    `${M}replicate-to-matching` in marks.annotations ||
    isOn(marks, "replication-allowed"),
  offerOf(marks, kind) {
    const patterns = (text: string) => anyRegex(splitList(text), { ungrouped: true });
    const byName = readAnnotation(marks, `${M}replicate-to`, patterns);
    const byLabels = readAnnotation(marks, `${M}replicate-to-matching`, parseSelector);
    const allowed = isOn(marks, "replication-allowed")
      ? readAnnotation(marks, `${M}replication-allowed-namespaces`, patterns)
      : undefined;
    const strip = marks.annotations[`${M}strip-labels`];
    return {
      dialect: replicator,
      mentioned: namesIn(marks.annotations[`${M}replicate-to`]),
      pushesTo: (place) => Boolean(byName?.(place.name) || byLabels?.(place)),
      allowsPull: ({ name }) => allowed?.(name) ?? false,
      copiesLabels: kind === "Secret" ? strip === undefined : strip !== "true",
      copiesOwners: marks.annotations[`${M}keep-owner-references`] === "true",
    };
  },
  mirrorMarkOf({ annotations }) {
    const source = annotations[`${M}replicate-from`]?.trim();
    if (source) return { pull: true, source };
    const isCopy =
      `${M}replicated-at` in annotations && `${M}replicated-from-version` in annotations;
    return isCopy ? { pull: false, source: undefined } : undefined;
  },
  marksFor: () => ({ labels: {}, annotations: {} }),
  stampsFor: ({ metadata }, now) => ({
    [`${M}replicated-at`]: now,
    [`${M}replicated-from-version`]: metadata.resourceVersion,
  }),
};

function isOn({ annotations }: Marks, name: string): boolean {
  return /^(1|t|T|true|True|TRUE)$/.test(annotations[M + name] ?? "");
}
