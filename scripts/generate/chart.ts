// The Helm chart: the objects of `davit manifests`, with template expressions for their inputs.
import { z } from "zod";
import { toYaml } from "../../src/cli/output.ts";
import { servingRights } from "../../src/install/accounts.ts";
import { installedEnvoyConfig } from "../../src/install/envoy.ts";
import { type Inputs, installedConfig, routerAddress } from "../../src/install/inputs.ts";
import { installObjects } from "../../src/install/objects.ts";
import { rightsOf } from "../../src/install/rights.ts";
import { type Values, valuesSchema } from "../../src/install/values.ts";
import { parts } from "../../src/parts.ts";
import { configSchema } from "../../src/runtime/config/load.ts";
import { crdOf } from "../../src/runtime/kinds/crd.ts";
import { routerPart } from "../../src/sandbox/part.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import { version } from "../../src/version.ts";
import { rightsTemplates } from "./chart-rights.ts";
import { expression, MERGE_TEMPLATE, TEMPLATE_OPERATORS, template, term } from "./helm-template.ts";

const FOLDER = "deploy/chart";
const HEADER = "Written by `make generate` from src/install/. Do not edit.";

type Shape = Record<string, z.ZodType>;

function groupOf(schema: z.ZodType): Shape | undefined {
  return schema instanceof z.ZodPrefault ? (schema.unwrap() as z.ZodObject).shape : undefined;
}

/** Each carries its default, since `helm upgrade --reuse-values` brings none for a new value. */
function valueExpressions(shape: Shape, path: readonly string[] = []): object {
  const entries = Object.entries(shape).map(([name, schema]) => {
    const group = groupOf(schema);
    if (group) return [name, valueExpressions(group, [...path, name])];
    const terms = [...path, name, schema.parse(undefined)].map(term);
    return [name, expression(`dig ${terms.join(" ")} $.Values.AsMap`)];
  });
  return Object.fromEntries(entries);
}

function valueLines(shape: Shape): string[] {
  return Object.entries(shape).flatMap(([name, schema]) => {
    const group = groupOf(schema);
    const comment = schema.description ? ` # ${schema.description}` : "";
    return group
      ? [`${name}:${comment}`, ...valueLines(group).map((line) => `  ${line}`)]
      : [`${name}: ${JSON.stringify(schema.parse(undefined))}${comment}`];
  });
}

function chartInputs(): Inputs {
  const values = valueExpressions(valuesSchema.shape) as Values;
  const namespace = expression(".Release.Namespace");
  const setting = (name: string, fallback: unknown) =>
    `dig "${name}" ${term(fallback)} (get .Values.config "sandbox" | default dict)`;
  const { concat, ifSet, equals } = TEMPLATE_OPERATORS;
  const isDual = equals(values.envoy.listenHost, "::");
  const envoyFile = ifSet(isDual, "files/envoy.yaml", "files/envoy-ipv4.yaml");
  const envoyConfig = `.Files.Get ${term(envoyFile)} | replace "NAMESPACE" .Release.Namespace`;
  const config = term(installedConfig(TEMPLATE_OPERATORS, values, expression(".Values.config")));
  const routers = concat(
    expression<string[]>(setting("routers", [])),
    ifSet(values.routerReplicas, [routerAddress(namespace)], []),
  );
  return {
    ...TEMPLATE_OPERATORS,
    values,
    namespace,
    agentImage: expression(setting("agentImage", values.image)),
    domain: expression(`${setting("domain", "")} | splitList ":" | first`),
    configText: expression(`toYaml ${config}`),
    configDigest: expression(`toJson ${config} | sha256sum`),
    routerAddresses: expression(`toJson ${term(routers)}`),
    envoyConfigText: expression(envoyConfig),
    envoyConfigDigest: expression(`${envoyConfig} | sha256sum`),
    rights: {
      cluster: expression('include "davit.rights.cluster" . | fromYamlArray'),
      ownNamespace: expression('include "davit.rights.ownNamespace" . | fromYamlArray'),
    },
    routerRights: rightsOf(routerPart, sandboxSettings.parse({})),
  };
}

function templates(): Record<string, string> {
  const inputs = chartInputs();
  const { values } = inputs;
  const groups = installObjects(inputs, parts);
  const hasSandboxes = expression('include "davit.runs" (list . "sandbox")');
  const when = (condition: unknown, ...body: string[]): string =>
    `{{- if ${term(condition)} }}\n${body.join("")}{{- end }}\n`;
  const needs = (value: unknown, message: string): string =>
    `{{- if not ${term(value)} }}{{ fail "${message}" }}{{ end }}\n`;
  const needsSandboxes = needs(hasSandboxes, "routers and Envoy need the sandbox part");
  const needsDomain = needs(
    inputs.ifSet(hasSandboxes, inputs.domain, ""),
    "ingress and httpRoute need the sandbox part, and config.sandbox.domain",
  );
  const serving = (served?: string): string =>
    template(servingRights("davit", inputs, served)) +
    when(values.routerReplicas, template(servingRights("davit-router", inputs, served)));
  const unfit = parts
    .filter((part) => part.needsWholeCluster)
    .map(({ name }) =>
      needs(
        expression(`not (include "davit.runs" (list . "${name}"))`),
        `config.namespaces: the ${name} part needs the whole cluster; leave it out of controllers`,
      ),
    );
  return {
    "rights.yaml": `{{- if .Values.config.namespaces }}
${unfit.join("")}{{- range $served := uniq .Values.config.namespaces }}{{ with $ }}
${serving(expression("$served"))}{{- end }}{{ end }}
{{- else }}
${serving()}{{- end }}
`,
    "_merge.tpl": MERGE_TEMPLATE,
    "_rights.tpl": rightsTemplates(),
    "crds.yaml": when(values.installCrds, '{{ .Files.Get "files/crds.yaml" }}\n'),
    "davit.yaml": template(groups.always),
    "roles.yaml": when(values.aggregateRoles, template(groups.roles)),
    "sandbox.yaml": when(hasSandboxes, template(groups.sandbox)),
    "routers.yaml": when(values.routerReplicas, needsSandboxes, template(groups.routers)),
    "envoy.yaml": when(values.envoy.enabled, needsSandboxes, template(groups.envoy)),
    "ingress.yaml": when(values.ingress.enabled, needsDomain, template(groups.ingress)),
    "http-routes.yaml": when(
      values.httpRoute.enabled,
      needsDomain,
      needs(values.httpRoute.parentRefs, "httpRoute.parentRefs must name a Gateway"),
      template(groups.httpRoute),
    ),
    "service-monitor.yaml": when(values.serviceMonitor.enabled, template(groups.serviceMonitor)),
  };
}

export function chartFiles(): Record<string, string> {
  // As templates, so that an upgrade updates them; kept, so that an uninstall deletes no object.
  const crds = parts
    .flatMap((part) => part.kinds)
    .map((kind) => crdOf(kind, { "helm.sh/resource-policy": "keep" }));
  const chart = {
    apiVersion: "v2",
    name: "davit",
    description: "Warm sandboxes, Valkey, mirroring, stacks and workspaces",
    version,
    appVersion: version,
    kubeVersion: ">=1.30.0-0",
  };
  const schema = z.toJSONSchema(
    valuesSchema.extend({ config: configSchema(parts), global: z.unknown().optional() }),
    { target: "draft-7", io: "input" },
  );
  const values = [
    ...valueLines(valuesSchema.shape),
    "config: {} # davit's config file. The install sets namespace, listen and leaderElection",
  ];
  const files: [string, string][] = [
    ["Chart.yaml", `# ${HEADER}\n${toYaml(chart)}`],
    ["values.yaml", `# ${HEADER}\n\n${values.join("\n")}\n`],
    ["values.schema.json", `${JSON.stringify(schema, null, 2)}\n`],
    ["files/crds.yaml", toYaml(...crds)],
    ["files/envoy.yaml", toYaml(installedEnvoyConfig("NAMESPACE", "::"))],
    ["files/envoy-ipv4.yaml", toYaml(installedEnvoyConfig("NAMESPACE", "0.0.0.0"))],
    ...Object.entries(templates()).map(([name, text]): [string, string] => [
      `templates/${name}`,
      `{{- /* ${HEADER} */ -}}\n${text}`,
    ]),
  ];
  return Object.fromEntries(files.map(([name, text]) => [`${FOLDER}/${name}`, text]));
}
