// One term as leader: the sweep always, and the controllers once there is a class or a workspace.

import { Namespaces } from "../kube/builtin.ts";
import { durationMs } from "../lib/duration.ts";
import type { Kind } from "../runtime/kinds/kind.ts";
import { type Leader, whenUsed } from "../runtime/part.ts";
import { UsedClusters } from "./clusters/used.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "./kinds.ts";
import { GatewayProvider } from "./routing/gateway.ts";
import { NodePortProvider } from "./routing/node-port.ts";
import type { WorkspaceSettings } from "./settings.ts";
import { isActiveIn, Sweeper } from "./sweep.ts";

export async function leadWorkspaces(
  leader: Leader,
  settings: WorkspaceSettings,
  serviceKinds: readonly Kind[],
): Promise<void> {
  const installation = settings.installation ?? (await clusterId(leader));
  const provider =
    settings.provider === "gateway"
      ? new GatewayProvider(settings, installation)
      : new NodePortProvider(settings, installation);
  const used = new UsedClusters(leader.config.namespace);
  const sweeper = new Sweeper(provider, installation, leader.log);
  whenUsed(leader, "workspace", [WorkspaceClasses, WorkspaceDeployments], async (own) => {
    const { startWorkspaces } = await import("./controller.ts");
    startWorkspaces(own, { settings, installation, provider, sweeper, used, serviceKinds });
  });
  while (!leader.signal.aborted) {
    await sweeper
      .sweepOrphans({
        management: leader.kube,
        isActiveWorkspace: isActiveIn(leader.kube),
        kubeconfigs: async () => [...settings.sweepClusters, ...(await used.list(leader.kube))],
      })
      .catch(
        (err: unknown) =>
          leader.signal.aborted || leader.log.warn({ err }, "A sweep was cut short"),
      );
    await leader.clock.sleep(durationMs(settings.sweepInterval), leader.signal);
  }
}

async function clusterId({ kube }: Leader): Promise<string> {
  const namespace = await kube.get(Namespaces, { name: "kube-system" });
  if (!namespace) throw new Error("there is no kube-system namespace; set workspace.installation");
  return namespace.metadata.uid;
}
