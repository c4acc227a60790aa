import { type Command, Option } from "commander";
import {
  type Checkup,
  checkCrds,
  checkLeader,
  checkRights,
  checkStorage,
} from "../../install/checkup.ts";
import { checkDeployments } from "../../install/deployment-check.ts";
import { checkObjectStore, objectStoreProblem } from "../../install/object-store.ts";
import { canReach, checkPodNetwork } from "../../install/pod-network.ts";
import { checkSandbox, lookFromInside } from "../../install/sandbox-check.ts";
import { parseAddress } from "../../lib/address.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { parts } from "../../parts.ts";
import type { Finding } from "../../runtime/part.ts";
import { type ConfigOptions, configOf, withConfigOptions } from "../cluster-config.ts";
import {
  type ClusterFlags,
  openCluster,
  withLoginOptions,
  withOutputOption,
} from "../cluster-options.ts";
import { print, printAs, table } from "../output.ts";
import { SandboxApi } from "../sandbox/api-client.ts";

export function define(command: Command): void {
  withOutputOption(withConfigOptions(withLoginOptions(command)))
    .option("--pool <namespace/name>", "the pool to claim from; default: one with an idle Pod")
    .option("--no-claim", "do not claim a sandbox")
    // How the doctor asks what can be reached from davit's own Pod, or from a sandbox.
    .addOption(new Option("--from-sandbox <host:port>").hideHelp())
    .addOption(new Option("--reach <host:port>").hideHelp())
    .addOption(new Option("--object-store").hideHelp())
    .action(examine);
}

interface Options extends ClusterFlags, ConfigOptions {
  readonly pool?: string;
  readonly claim: boolean;
  readonly reach?: string;
  readonly fromSandbox?: string;
  readonly objectStore?: boolean;
}

async function examine(options: Options): Promise<void> {
  if (options.fromSandbox) {
    await print(JSON.stringify(await lookFromInside(parseAddress(options.fromSandbox))));
    // A lookup that got no answer is still under way.
    process.exit(0);
  }
  if (options.reach) {
    process.exitCode = (await canReach(parseAddress(options.reach))) ? 0 : 1;
    return;
  }
  const { kube } = openCluster(options);
  const config = await configOf(kube, options);
  if (options.objectStore) {
    const problem = await objectStoreProblem({
      kube,
      config: { ...config, namespace: options.davitNamespace },
    });
    if (problem) throw new UserError(problem);
    return;
  }
  const running = parts.filter(({ name }) => config.controllers.includes(name));
  const checkup: Checkup = {
    kube: kube.within({ namespaces: config.namespaces }),
    config,
    parts: running,
  };
  const claims = options.claim && config.controllers.includes("sandbox");
  const openApi = () => SandboxApi.ofCluster(kube, config);
  const checks: [string, () => Promise<Finding | Finding[]>][] = [
    ["Install", () => checkDeployments(checkup)],
    ["CRDs", () => checkCrds(checkup)],
    ["Rights", () => checkRights(checkup)],
    ["Leader", () => checkLeader(checkup)],
    ["Storage", () => checkStorage(checkup)],
    ["Object store", () => checkObjectStore(checkup)],
    ["Pod network", () => checkPodNetwork(checkup)],
    ["Sandbox", async () => (claims ? checkSandbox(checkup, openApi, options.pool) : [])],
    ...running.map((part): (typeof checks)[number] => [
      part.name,
      async () => part.examine?.(kube, config.settings[part.name]) ?? [],
    ]),
  ];
  const unchecked = (subject: string, error: unknown): Finding => ({
    subject,
    verdict: "failed",
    message: `Could not be checked: ${messageOf(error)}`,
  });
  const findings = (
    await Promise.all(
      checks.map(([subject, check]) => check().catch((error) => unchecked(subject, error))),
    )
  ).flat();
  await printAs(options.output, { findings }, () =>
    table(
      findings.map(({ verdict, subject, message }) => [
        verdict === "ok" ? "ok" : verdict.toUpperCase(),
        subject,
        message,
      ]),
    ),
  );
  if (findings.some(({ verdict }) => verdict === "failed")) process.exitCode = 1;
}
