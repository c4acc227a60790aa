import { type Command, InvalidArgumentError } from "commander";
import { DEFAULTS, installedEnvoyConfig } from "../../install/defaults.ts";
import { installObjects, routerAddress, storeVolume } from "../../install/objects.ts";
import { rightsFor, rightsOf } from "../../install/rights.ts";
import { ARCHITECTURE } from "../../lib/architecture.ts";
import { hashOf } from "../../lib/digest.ts";
import { UserError } from "../../lib/errors.ts";
import { parts } from "../../parts.ts";
import { parseConfig, readConfigDocument } from "../../runtime/config/load.ts";
import { crdOf } from "../../runtime/kinds/crd.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import { routerPart } from "../../sandbox/part.ts";
import type { SandboxSettings } from "../../sandbox/settings.ts";
import { print, toYaml } from "../output.ts";

interface Options {
  config?: string;
  namespace?: string;
  image: string;
  pullSecret?: string[];
  objectStoreClaim?: string;
  replicas: number;
  routerReplicas: number;
  envoy?: boolean;
  envoyImage: string;
  envoyReplicas: number;
  uninstall?: boolean;
}

export function define(command: Command): void {
  command
    .option(
      "--config <file>",
      "the config file to install. The install sets namespace, listen and leaderElection",
    )
    .option("-n, --namespace <name>", "default: the config file's namespace")
    .option("--image <image>", "davit's image", DEFAULTS.image)
    .option("--pull-secret <name...>", "Secrets in that namespace to pull images with")
    .option(
      "--object-store-claim <name>",
      "a PersistentVolumeClaim to mount at /var/lib/davit, for objectStore.directory",
    )
    .option("--replicas <count>", "of davit", count, DEFAULTS.replicas)
    .option(
      "--router-replicas <count>",
      "route in a Deployment of its own, with read-only rights",
      count,
      0,
    )
    .option("--envoy", "add Envoy in front of the routers")
    .option("--envoy-image <image>", "Envoy's image", DEFAULTS.envoyImage)
    .option("--envoy-replicas <count>", "of Envoy", count, DEFAULTS.envoyReplicas)
    .option(
      "--uninstall",
      "print what to give `kubectl delete --ignore-not-found -f -`: all but the CRDs and the namespace",
    )
    .action(printManifests);
}

async function printManifests(options: Options): Promise<void> {
  const document = await readConfigDocument(options.config);
  const config = parseConfig(parts, document, ".");
  const given = (document?.value ?? {}) as { sandbox?: Partial<SandboxSettings> | null };
  const sandbox = config.settings.sandbox as SandboxSettings;
  const namespace = options.namespace ?? config.namespace;
  const hasSandboxes = config.controllers.includes(routerPart.name);
  const hasRouters = options.routerReplicas > 0;
  if (!dnsLabel.safeParse(namespace).success)
    throw new UserError(`"${namespace}" is not the name of a namespace`);
  if (!hasSandboxes && (hasRouters || options.envoy))
    throw new UserError("routers and Envoy need the sandbox part, which the config file turns off");
  if (options.envoy && sandbox.tls.extProc)
    throw new UserError(
      "the installed Envoy speaks no TLS to ExtProc; run your own with `davit envoy-config --ca-file`",
    );

  const [configText, envoyConfigText] = [toYaml(given), toYaml(installedEnvoyConfig(namespace))];
  const groups = installObjects({
    ...options,
    namespace,
    agentImage: given.sandbox?.agentImage ?? options.image,
    architecture: ARCHITECTURE,
    pullSecrets: (options.pullSecret ?? []).map((name) => ({ name })),
    configText,
    configDigest: hashOf(given),
    storeVolume: storeVolume(options.objectStoreClaim),
    routerAddresses: JSON.stringify([
      ...sandbox.routers,
      ...(hasRouters ? [routerAddress(namespace)] : []),
    ]),
    routerName: hasRouters ? "davit-router" : "davit",
    envoyConfigText,
    envoyConfigDigest: hashOf(envoyConfigText),
    rights: rightsFor(parts, config),
    routerRights: rightsOf(routerPart, sandbox),
  });
  if (options.uninstall) return print(toYaml(...Object.values(groups).flat()));
  await print(
    toYaml(
      ...parts.flatMap((part) => part.kinds).map((kind) => crdOf(kind)),
      { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
      ...groups.always,
      ...(hasSandboxes ? groups.sandbox : []),
      ...(hasRouters ? groups.routers : []),
      ...(options.envoy ? groups.envoy : []),
    ),
  );
}

function count(text: string): number {
  if (!/^[0-9]{1,3}$/.test(text))
    throw new InvalidArgumentError("It must be a whole number below 1000.");
  return Number(text);
}
