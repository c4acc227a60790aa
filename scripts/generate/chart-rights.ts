// The chart's RBAC rules, as named templates. A test holds them equal to `davit manifests`.
import { toYaml } from "../../src/cli/output.ts";
import { type Rights, RUNTIME_RIGHTS, rightsOf } from "../../src/install/rights.ts";
import type { PolicyRule } from "../../src/kube/builtin.ts";
import { parts } from "../../src/parts.ts";
import type { Part } from "../../src/runtime/part.ts";

function listOf(rules: readonly PolicyRule[]): string {
  return rules.length > 0 ? toYaml(rules) : "";
}

function rulesOf(part: Part, scope: keyof Rights, settings: object = {}): string {
  return listOf(rightsOf(part, part.settings?.parse(settings))[scope]);
}

function rulesTemplate(scope: keyof Rights): string {
  const ofParts = parts.map((part) => {
    const rules = rulesOf(part, scope);
    return rules && `{{- if include "davit.runs" (list . "${part.name}") }}\n${rules}{{- end }}\n`;
  });
  return `{{- define "davit.rights.${scope}" }}\n${listOf(RUNTIME_RIGHTS[scope])}${ofParts.join("")}{{- end }}\n`;
}

export function rightsTemplates(): string {
  const runs = `{{- define "davit.runs" }}
{{- $config := (first .).Values.config }}
{{- if or (not (hasKey $config "controllers")) (has (last .) $config.controllers) }}true{{ end }}
{{- end }}
`;
  return [runs, rulesTemplate("cluster"), rulesTemplate("ownNamespace")].join("\n");
}
