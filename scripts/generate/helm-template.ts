// Plain data with holes in it, as a Helm template.
import { toYaml } from "../../src/cli/output.ts";
import type { Operators } from "../../src/install/operators.ts";

/** Stands for a template expression, alone or inside a text. */
export function expression<T = string>(source: string): T {
  return `«${source}»` as T;
}

/** Any value, perhaps with expressions in it, as one term of an expression. */
export function term(value: unknown): string {
  if (Array.isArray(value)) return `(${["list", ...value.map(term)].join(" ")})`;
  if (typeof value === "object" && value)
    return `(${["dict", ...Object.entries(value).flat().map(term)].join(" ")})`;
  if (typeof value !== "string" || !value.includes("«")) return JSON.stringify(value);
  const pieces = value
    .split(/«(.*?)»/)
    .flatMap((piece, i) => (i % 2 ? [`(${piece})`] : piece ? [JSON.stringify(piece)] : []));
  return pieces.length === 1
    ? (pieces[0] ?? "")
    : `(printf "${"%s".repeat(pieces.length)}" ${pieces.join(" ")})`;
}

export function template(objects: readonly object[]): string {
  const found: string[] = [];
  const marked = JSON.parse(JSON.stringify(objects), (_key, value: unknown) =>
    typeof value === "string" && value.includes("«")
      ? `EXPRESSION${found.push(term(value)) - 1}`
      : value,
  ) as object[];
  return `---\n${toYaml(...marked)}`.replace(
    /EXPRESSION(\d+)/g,
    (_, i: string) => `{{ ${found[Number(i)]} | toJson }}`,
  );
}

/** Helm's own merge is deep, and takes false and "" for missing. */
export const MERGE_TEMPLATE = `{{- define "davit.merge" }}
{{- $merged := dict }}
{{- range . }}{{ range $key, $value := . }}{{ $_ := set $merged $key $value }}{{ end }}{{ end }}
{{- toJson $merged }}
{{- end }}
`;

export const TEMPLATE_OPERATORS: Operators = {
  merge: (...maps) => expression(`include "davit.merge" ${term(maps)} | fromJson`),
  concat: (...lists) => expression(`concat ${lists.map(term).join(" ")} | default list`),
  ifSet: (value, then, otherwise) =>
    expression(`ternary ${term(otherwise)} ${term(then)} (empty ${term(value)})`),
  equals: (a, b) => expression(`eq ${term(a)} ${term(b)}`),
};
