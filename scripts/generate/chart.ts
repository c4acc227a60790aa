// The Helm chart: the objects of `davit manifests`, with template expressions for their inputs.
import { z } from "zod";
import { toYaml } from "../../src/cli/output.ts";
import { DEFAULTS, installedEnvoyConfig } from "../../src/install/defaults.ts";
import { type Inputs, installObjects, routerAddress } from "../../src/install/objects.ts";
import { rightsOf } from "../../src/install/rights.ts";
import { parts } from "../../src/parts.ts";
import { configSchema } from "../../src/runtime/config/load.ts";
import { crdOf } from "../../src/runtime/kinds/crd.ts";
import { routerPart } from "../../src/sandbox/part.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import { version } from "../../src/version.ts";
import { rightsTemplates } from "./chart-rights.ts";

const FOLDER = "deploy/chart";
const HEADER = "Written by `make generate` from src/install/. Do not edit.";

/** Stands for a template expression, alone or inside a text. */
function expression<T = string>(source: string): T {
  return `«${source}»` as T;
}

/** A text with expressions in it, as one expression. */
function joined(text: string): string {
  const pieces = text
    .split(/«(.*?)»/)
    .flatMap((piece, i) => (i % 2 ? [`(${piece})`] : piece ? [JSON.stringify(piece)] : []));
  return pieces.length === 1
    ? (pieces[0] ?? "")
    : `(printf "${"%s".repeat(pieces.length)}" ${pieces.join(" ")})`;
}

function template(objects: readonly object[]): string {
  const found: string[] = [];
  const marked = JSON.parse(JSON.stringify(objects), (_key, value: unknown) =>
    typeof value === "string" && value.includes("«")
      ? `EXPRESSION${found.push(joined(value)) - 1}`
      : value,
  ) as object[];
  return `---\n${toYaml(...marked)}`.replace(
    /EXPRESSION(\d+)/g,
    (_, i: string) => `{{ ${found[Number(i)]} | toJson }}`,
  );
}

function chartInputs(): Inputs {
  const namespace = expression(".Release.Namespace");
  const sandbox = '(get .Values.config "sandbox" | default dict)';
  const hasRouters = "(gt (int .Values.routerReplicas) 0)";
  const envoyConfig = '.Files.Get "files/envoy.yaml" | replace "NAMESPACE" .Release.Namespace';
  return {
    namespace,
    image: expression(".Values.image"),
    agentImage: expression(`dig "agentImage" .Values.image ${sandbox}`),
    architecture: expression(".Values.architecture"),
    pullSecrets: expression(".Values.imagePullSecrets"),
    replicas: expression(".Values.replicas"),
    configText: expression("toYaml .Values.config"),
    configDigest: expression("toJson .Values.config | sha256sum"),
    storeVolume: expression(
      'ternary (dict "name" "objects" "downwardAPI" dict) (dict "name" "objects" "persistentVolumeClaim" (dict "claimName" .Values.objectStoreClaim)) (empty .Values.objectStoreClaim)',
    ),
    routerAddresses: expression(
      `concat (dig "routers" list ${sandbox}) (ternary (list ${joined(routerAddress(namespace))}) list ${hasRouters}) | default list | toJson`,
    ),
    routerReplicas: expression(".Values.routerReplicas"),
    routerName: expression(`ternary "davit-router" "davit" ${hasRouters}`),
    envoyImage: expression(".Values.envoy.image"),
    envoyReplicas: expression(".Values.envoy.replicas"),
    envoyConfigText: expression(envoyConfig),
    envoyConfigDigest: expression(`${envoyConfig} | sha256sum`),
    rights: {
      cluster: expression('include "davit.rights.cluster" . | fromYamlArray'),
      ownNamespace: expression('include "davit.rights.ownNamespace" . | fromYamlArray'),
    },
    routerRights: rightsOf(routerPart, sandboxSettings.parse({})),
  };
}

const VALUES = `# ${HEADER}

image: ${DEFAULTS.image}
imagePullSecrets: [] # such as [{ name: registry }]
architecture: amd64 # of the image; davit's Pods run only on such nodes
replicas: ${DEFAULTS.replicas}
routerReplicas: 0 # above 0, sandbox traffic goes to a Deployment of its own, with read-only rights
objectStoreClaim: "" # a PersistentVolumeClaim to mount at /var/lib/davit, for config.objectStore.directory
envoy:
  enabled: false
  image: ${DEFAULTS.envoyImage}
  replicas: ${DEFAULTS.envoyReplicas}
config: {} # davit's config file. The install sets namespace, listen and leaderElection
`;

function valuesSchema(): object {
  const count = z.int().min(0);
  const values = z.strictObject({
    image: z.string(),
    imagePullSecrets: z.array(z.strictObject({ name: z.string() })),
    architecture: z.string(),
    replicas: count,
    routerReplicas: count,
    objectStoreClaim: z.string().optional(),
    envoy: z.strictObject({ enabled: z.boolean(), image: z.string(), replicas: count }),
    config: configSchema(parts),
    global: z.unknown().optional(),
  });
  return z.toJSONSchema(values, { target: "draft-7", io: "input" });
}

export function chartFiles(): Record<string, string> {
  const groups = installObjects(chartInputs());
  const comment = `{{- /* ${HEADER} */ -}}\n`;
  const hasSandboxes = '(include "davit.runs" (list . "sandbox"))';
  const when = (condition: string, objects: readonly object[], check = ""): string =>
    `${comment}{{- if ${condition} }}\n${check}${template(objects)}{{- end }}\n`;
  const needsSandboxes = `{{- if not ${hasSandboxes} }}{{ fail "routers and Envoy need the sandbox part" }}{{ end }}\n`;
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
  const files = {
    "Chart.yaml": `# ${HEADER}\n${toYaml(chart)}`,
    "values.yaml": VALUES,
    "values.schema.json": `${JSON.stringify(valuesSchema(), null, 2)}\n`,
    "files/crds.yaml": toYaml(...crds),
    "files/envoy.yaml": toYaml(installedEnvoyConfig("NAMESPACE")),
    "templates/_rights.tpl": comment + rightsTemplates(),
    "templates/crds.yaml": `${comment}{{ .Files.Get "files/crds.yaml" }}\n`,
    "templates/davit.yaml": comment + template(groups.always),
    "templates/sandbox.yaml": when(hasSandboxes, groups.sandbox),
    "templates/routers.yaml": when(
      "gt (int .Values.routerReplicas) 0",
      groups.routers,
      needsSandboxes,
    ),
    "templates/envoy.yaml": when(".Values.envoy.enabled", groups.envoy, needsSandboxes),
  };
  return Object.fromEntries(
    Object.entries(files).map(([name, text]) => [`${FOLDER}/${name}`, text]),
  );
}
