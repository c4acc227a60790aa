import { type Command, InvalidArgumentError } from "commander";
import { z } from "zod";
import { servingRights } from "../../install/accounts.ts";
import { installedEnvoyConfig } from "../../install/envoy.ts";
import { installedConfig, routerAddress } from "../../install/inputs.ts";
import { installObjects } from "../../install/objects.ts";
import { OPERATORS } from "../../install/operators.ts";
import { rightsFor, rightsOf } from "../../install/rights.ts";
import { DEFAULTS, type Values, valuesSchema } from "../../install/values.ts";
import { ARCHITECTURE } from "../../lib/architecture.ts";
import { hashOf } from "../../lib/digest.ts";
import type { Document } from "../../lib/documents.ts";
import { FileError, UserError } from "../../lib/errors.ts";
import { validate } from "../../lib/validation.ts";
import { parts } from "../../parts.ts";
import { parseConfig, readConfigDocument } from "../../runtime/config/load.ts";
import type { Config } from "../../runtime/config/schema.ts";
import { crdOf } from "../../runtime/kinds/crd.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import { routerPart } from "../../sandbox/part.ts";
import type { SandboxSettings } from "../../sandbox/settings.ts";
import { print, toYaml } from "../output.ts";

interface Options {
  values?: string;
  config?: string;
  namespace?: string;
  image?: string;
  pullSecret?: string[];
  objectStoreClaim?: string;
  replicas?: number;
  routerReplicas?: number;
  envoy?: boolean;
  envoyImage?: string;
  envoyReplicas?: number;
  uninstall?: boolean;
}

const valuesFile = valuesSchema.extend({
  // A Linux binary may have come with an image of its own kind. A Mac's tells nothing of the nodes.
  architecture: z
    .string()
    .default(process.platform === "linux" ? ARCHITECTURE : DEFAULTS.architecture),
  config: z.unknown().optional(),
});

export function define(command: Command): void {
  const { image, replicas, envoy } = DEFAULTS;
  command
    .option("-f, --values <file>", "the chart's values, which the other flags outrank")
    .option(
      "--config <file>",
      "the config file to install. The install sets namespace, listen and leaderElection",
    )
    .option("-n, --namespace <name>", "default: the config file's namespace")
    .option("--image <image>", `davit's image (default: ${image})`)
    .option("--pull-secret <name...>", "Secrets in that namespace to pull images with")
    .option(
      "--object-store-claim <name>",
      "a PersistentVolumeClaim to mount at /var/lib/davit. It is the object store, unless the config names one",
    )
    .option("--replicas <count>", `of davit (default: ${replicas})`, count)
    .option(
      "--router-replicas <count>",
      "route in a Deployment of its own, with read-only rights",
      count,
    )
    .option("--envoy", "add Envoy in front of the routers")
    .option("--envoy-image <image>", `Envoy's image (default: ${envoy.image})`)
    .option("--envoy-replicas <count>", `of Envoy (default: ${envoy.replicas})`, count)
    .option(
      "--uninstall",
      "print what to give `kubectl delete --ignore-not-found -f -`: all but the CRDs and the namespace",
    )
    .action(printManifests);
}

async function readValues(options: Options): Promise<{ values: Values; document?: Document }> {
  const file = await readConfigDocument(options.values);
  const parsed = validate(valuesFile, file?.value ?? {});
  if (!parsed.ok)
    throw new FileError(parsed.problems.map((it) => file?.describe(it) ?? it.message));
  const { config, ...given } = parsed.value;
  const values = {
    ...given,
    image: options.image ?? given.image,
    imagePullSecrets: options.pullSecret?.map((name) => ({ name })) ?? given.imagePullSecrets,
    objectStoreClaim: options.objectStoreClaim ?? given.objectStoreClaim,
    replicas: options.replicas ?? given.replicas,
    routerReplicas: options.routerReplicas ?? given.routerReplicas,
    envoy: {
      ...given.envoy,
      enabled: options.envoy ?? given.envoy.enabled,
      image: options.envoyImage ?? given.envoy.image,
      replicas: options.envoyReplicas ?? given.envoy.replicas,
    },
  };
  if (options.config || !file)
    return { values, document: await readConfigDocument(options.config) };
  const describe: Document["describe"] = ({ path, message }) =>
    file.describe({ path: ["config", ...path], message });
  return { values, document: { value: config, describe } };
}

function checkValues(values: Values, config: Config): void {
  const sandbox = config.settings.sandbox as SandboxSettings;
  const { routerReplicas, envoy, ingress, httpRoute } = values;
  const hasHosts = ingress.enabled || httpRoute.enabled;
  const hasSandboxes = config.controllers.includes(routerPart.name);
  if (!hasSandboxes && (routerReplicas > 0 || envoy.enabled))
    throw new UserError("routers and Envoy need the sandbox part, which the config file turns off");
  if (envoy.enabled && sandbox.tls.extProc)
    throw new UserError(
      "the installed Envoy speaks no TLS to ExtProc; run your own with `davit envoy-config --ca-file`",
    );
  if (hasHosts && !(hasSandboxes && sandbox.domain))
    throw new UserError("ingress and httpRoute need the sandbox part, and config.sandbox.domain");
  if (httpRoute.enabled && httpRoute.parentRefs.length === 0)
    throw new UserError("httpRoute.parentRefs must name a Gateway");
}

async function printManifests(options: Options): Promise<void> {
  const { values, document } = await readValues(options);
  const config = parseConfig(parts, document, ".");
  const given = (document?.value ?? {}) as { sandbox?: Partial<SandboxSettings> | null };
  const sandbox = config.settings.sandbox as SandboxSettings;
  const namespace = options.namespace ?? config.namespace;
  const hasRouters = values.routerReplicas > 0;
  if (!dnsLabel.safeParse(namespace).success)
    throw new UserError(`"${namespace}" is not the name of a namespace`);
  checkValues(values, config);

  const installed = installedConfig(OPERATORS, values, given);
  const envoyConfigText = toYaml(installedEnvoyConfig(namespace, values.envoy.listenHost));
  const inputs = {
    ...OPERATORS,
    values,
    namespace,
    agentImage: given.sandbox?.agentImage ?? values.image,
    domain: sandbox.domain?.replace(/:.*/, "") ?? "",
    configText: toYaml(installed),
    configDigest: hashOf(installed),
    routerAddresses: JSON.stringify([
      ...sandbox.routers,
      ...(hasRouters ? [routerAddress(namespace)] : []),
    ]),
    envoyConfigText,
    envoyConfigDigest: hashOf(envoyConfigText),
    rights: rightsFor(parts, config),
    routerRights: rightsOf(routerPart, sandbox),
  };
  const groups = installObjects(inputs, parts);
  const isOn: Record<keyof typeof groups, boolean> = {
    always: true,
    roles: values.aggregateRoles,
    sandbox: config.controllers.includes(routerPart.name),
    routers: hasRouters,
    envoy: values.envoy.enabled,
    ingress: values.ingress.enabled,
    httpRoute: values.httpRoute.enabled,
    serviceMonitor: values.serviceMonitor.enabled,
  };
  // kubectl fails on a kind that the cluster does not serve, even when told to ignore what is absent.
  const isRemoved = (name: string) =>
    options.uninstall && name !== "httpRoute" && name !== "serviceMonitor";
  const objects = Object.entries(groups).flatMap(([name, members]) =>
    isOn[name as keyof typeof groups] || isRemoved(name) ? members : [],
  );
  for (const served of config.namespaces ?? [undefined]) {
    objects.unshift(...servingRights("davit", inputs, served));
    if (hasRouters || options.uninstall)
      objects.unshift(...servingRights("davit-router", inputs, served));
  }
  if (options.uninstall) return print(toYaml(...objects));
  const kinds = values.installCrds ? parts.flatMap((part) => part.kinds) : [];
  const home = { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } };
  await print(toYaml(...kinds.map((kind) => crdOf(kind)), home, ...objects));
}

function count(text: string): number {
  if (!/^[0-9]{1,3}$/.test(text))
    throw new InvalidArgumentError("It must be a whole number below 1000.");
  return Number(text);
}
