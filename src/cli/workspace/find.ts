// Finds a workspace, and reads its state.

import { UserError } from "../../lib/errors.ts";
import { type Health, healthOf, reconciling } from "../../runtime/controller/conditions.ts";
import { type Workspace, WorkspaceDeployments } from "../../workspace/kinds.ts";
import { isAsleep } from "../../workspace/login/marks.ts";
import { type ClusterFlags, openCluster } from "../cluster-options.ts";

export async function findWorkspace(name: string, options: ClusterFlags) {
  const { kube, namespace } = openCluster(options);
  const workspace = await kube.get(WorkspaceDeployments, { namespace, name });
  if (!workspace)
    throw new UserError(`there is no workspace ${name} in the namespace ${namespace}`);
  return { kube, workspace };
}

export function isSeen({ metadata, status }: Workspace): boolean {
  return status?.observedGeneration === metadata.generation;
}

export function currentHealth(workspace: Workspace): Health {
  const health = isSeen(workspace) && healthOf(workspace.status?.conditions);
  return health || reconciling("Pending", "davit has not seen this spec yet. Is it running?");
}

/** A workspace stops also while its class or its routes have a problem. */
export function isStopped(workspace: Workspace): boolean {
  const { spec, status } = workspace;
  if (!(spec.suspend || isAsleep(workspace)) || !isSeen(workspace)) return false;
  if (currentHealth(workspace).reason === "Stopping") return false;
  return status?.workloads?.every(({ state }) => state === "Stopped") ?? true;
}

/** For the commands that need it running. */
export function assertRunning(workspace: Workspace): void {
  const { name } = workspace.metadata;
  if (workspace.spec.suspend || isAsleep(workspace))
    throw new UserError(`the workspace ${name} is stopped; run: davit workspace start ${name}`);
  if (!workspace.status?.namespace)
    throw new UserError(
      `the workspace ${name} has not started: ${currentHealth(workspace).message}`,
    );
}
