// Brings an installed davit's API and gateway to this machine's loopback.

import type { Command } from "commander";
import { Pods, Services } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import {
  type ClusterFlags,
  openCluster,
  withClusterOptions,
  withDavitNamespace,
} from "../cluster-options.ts";
import { openForward } from "../local-ports.ts";
import { print, printError } from "../output.ts";

const FORWARDS = [
  { variable: "E2B_API_URL", service: "davit", portName: "api", local: 8080 },
  { variable: "E2B_SANDBOX_URL", service: "davit-gateway", portName: "gateway", local: 8000 },
] as const;

export function defineForward(command: Command): void {
  withDavitNamespace(withClusterOptions(command.command("forward")))
    .description("Bring the API and the gateway to this machine, and print their URLs")
    .action(async (options: ClusterFlags & { davitNamespace: string }) => {
      const { kube } = openCluster(options);
      const opened = await Promise.all(
        FORWARDS.map((it) => forward(kube, options.davitNamespace, it)),
      );
      const urls = [...opened, { ...opened[0], variable: "E2B_VOLUME_API_URL" }];
      await print(
        urls.map(({ variable, address }) => `export ${variable}=http://${address}`).join("\n"),
      );
      printError("Press Ctrl-C to stop.");
      await Promise.all(opened.map(({ closed }) => closed));
    });
}

async function forward(
  kube: KubeClient,
  namespace: string,
  { variable, service: name, portName, local }: (typeof FORWARDS)[number],
) {
  const { selector = {}, ports = [] } = (await kube.get(Services, { namespace, name }))?.spec ?? {};
  const port = ports.find((it) => it.name === portName)?.port;
  if (!port)
    throw new UserError(
      `there is no Service ${name} with a port ${portName} in ${namespace}: install davit, or pass --davit-namespace`,
    );
  const labelSelector = Object.entries(selector)
    .map((pair) => pair.join("="))
    .join();
  const findPods = () => kube.list(Pods, { namespace, labelSelector });
  return { variable, ...(await openForward(kube, { id: name, port, local }, findPods)) };
}
