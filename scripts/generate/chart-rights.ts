// The chart's RBAC rules, as named templates. A test holds them equal to `davit manifests`.
import { toYaml } from "../../src/cli/output.ts";
import { type Rights, RUNTIME_RIGHTS, rightsOf } from "../../src/install/rights.ts";
import type { PolicyRule } from "../../src/kube/builtin.ts";
import { DISCOVER } from "../../src/mirror/kinds/names.ts";
import { kindEntries, mirrorSettings } from "../../src/mirror/settings.ts";
import { parts } from "../../src/parts.ts";
import { MANAGE, type Part } from "../../src/runtime/part.ts";

function listOf(rules: readonly PolicyRule[]): string {
  return rules.length > 0 ? toYaml(rules) : "";
}

function rulesOf(part: Part, scope: keyof Rights, settings: object = {}): string {
  return listOf(rightsOf(part, part.settings?.parse(settings))[scope]);
}

/** One rule for each entry of `mirror.kinds`. The plural is guessed as `guessPlural` does. */
function mirrorRules(part: Part, scope: keyof Rights): string {
  const defaults = kindEntries(mirrorSettings.parse({})).map((name) => JSON.stringify(name));
  return `${rulesOf(part, scope, { kinds: [] })}{{- $kinds := dig "kinds" (list ${defaults.join(" ")}) (get .Values.config "mirror" | default dict) }}
{{- range ternary (list $kinds) $kinds (kindIs "string" $kinds) }}
{{- $name := splitList "." . }}
{{- $word := first $name | lower }}
{{- $plural := printf "%ss" $word }}
{{- if eq $word "endpoints" }}{{ $plural = $word }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $word }}{{ $plural = printf "%ses" $word }}
{{- else if regexMatch "[^aeiou]y$" $word }}{{ $plural = printf "%sies" (trimSuffix "y" $word) }}
{{- end }}
- apiGroups: [{{ eq . "${DISCOVER}" | ternary "*" (rest $name | rest | join ".") | quote }}]
  resources: [{{ eq . "${DISCOVER}" | ternary "*" $plural | quote }}]
  verbs: ${JSON.stringify(MANAGE)}
{{- end }}
`;
}

function workspaceRules(part: Part, scope: keyof Rights): string {
  return `{{- if eq (dig "provider" "gateway" (get .Values.config "workspace" | default dict)) "gateway" }}
${rulesOf(part, scope, { provider: "gateway" })}{{- else }}
${rulesOf(part, scope, { provider: "nodePort" })}{{- end }}
`;
}

/** The parts whose rights across the cluster depend on their settings. */
const BY_SETTINGS: Record<string, typeof rulesOf> = {
  mirror: mirrorRules,
  workspace: workspaceRules,
};

function rulesTemplate(scope: keyof Rights): string {
  const ofParts = parts.map((part) => {
    const rules = ((scope === "cluster" && BY_SETTINGS[part.name]) || rulesOf)(part, scope);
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
