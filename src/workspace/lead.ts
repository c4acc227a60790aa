// One term as leader: the sweep always, and the controllers once there is a class or a workspace.

import { Namespaces } from "../kube/builtin.ts";
import { sleep } from "../lib/backoff.ts";
import { durationMs } from "../lib/duration.ts";
import { type Leader, whenUsed } from "../runtime/part.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "./kinds.ts";
import { GatewayProvider } from "./routing/gateway.ts";
import { NodePortProvider } from "./routing/node-port.ts";
import type { WorkspaceSettings } from "./settings.ts";
import { isActiveIn, Sweeper } from "./sweep.ts";

const RETRY_MS = 5000;

export async function lead(leader: Leader, settings: WorkspaceSettings): Promise<void> {
  const installation = settings.installation ?? (await clusterId(leader));
  const provider =
    settings.provider === "gateway"
      ? new GatewayProvider(settings, installation)
      : new NodePortProvider(settings, installation);
  const sweeper = new Sweeper(provider, installation, leader.log);
  whenUsed(leader, [WorkspaceClasses, WorkspaceDeployments], async () => {
    const { startWorkspaces } = await import("./controller.ts");
    startWorkspaces(leader, { settings, installation, provider, sweeper });
  });
  while (!leader.signal.aborted) {
    await sweeper
      .sweepOrphans({ management: leader.kube, isActiveWorkspace: isActiveIn(leader.kube) })
      .catch(
        (err: unknown) =>
          leader.signal.aborted || leader.log.warn({ err }, "A sweep was cut short"),
      );
    await sleep(Math.min(durationMs(settings.sweepInterval), 2 ** 31 - 1), leader.signal);
  }
}

async function clusterId({ kube, log, signal }: Leader): Promise<string> {
  for (; ; await sleep(RETRY_MS, signal)) {
    try {
      const namespace = await kube.get(Namespaces, { name: "kube-system" });
      if (namespace) return namespace.metadata.uid;
    } catch (err) {
      signal.throwIfAborted();
      log.warn({ err }, "Cannot read the kube-system namespace; will keep trying");
    }
  }
}
