import { type Command, Option } from "commander";
import {
  type Checkup,
  checkCrds,
  checkLeader,
  checkRights,
  checkStorage,
} from "../../install/checkup.ts";
import { checkObjectStore, objectStoreProblem } from "../../install/object-store.ts";
import { canReach, checkPodNetwork } from "../../install/pod-network.ts";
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
import { printAs, table } from "../output.ts";

export function define(command: Command): void {
  withOutputOption(withConfigOptions(withLoginOptions(command)))
    // How the doctor asks an installed davit what it can reach from its own Pod.
    .addOption(new Option("--reach <host:port>").hideHelp())
    .addOption(new Option("--object-store").hideHelp())
    .action(examine);
}

async function examine(
  options: ClusterFlags & ConfigOptions & { reach?: string; objectStore?: boolean },
): Promise<void> {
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
  const checkup: Checkup = { kube, config, parts: running };
  const checks: [string, () => Promise<Finding | Finding[]>][] = [
    ["CRDs", () => checkCrds(checkup)],
    ["Rights", () => checkRights(checkup)],
    ["Leader", () => checkLeader(checkup)],
    ["Storage", () => checkStorage(checkup)],
    ["Object store", () => checkObjectStore(checkup)],
    ["Pod network", () => checkPodNetwork(checkup)],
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
