import { Secrets, secretData } from "../../../src/kube/builtin.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../../src/workspace/kinds.ts";
import { kube, kubeconfigOf, kubectl } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { registryOf } from "../../support/workloads.ts";

export const endpoint = (name: string, protocol: string, more = {}) => ({
  name,
  protocol,
  port: 8080,
  serviceName: "app",
  ...more,
});

export function putClass(
  name: string,
  workloads: Record<string, object>,
  accessEndpoints: object[],
  more = {},
) {
  const spec = {
    workloads: registryOf(workloads),
    accessEndpoints,
    podDefaults: { terminationGracePeriodSeconds: 1 },
    ...more,
  };
  return kube.apply(WorkspaceClasses, { metadata: { name }, spec });
}

export async function putWorkspace(
  namespace: string,
  name: string,
  workspaceClassRef: string,
  more = {},
) {
  const metadata = { namespace, name };
  await kube.apply(WorkspaceDeployments, { metadata, spec: { workspaceClassRef, ...more } });
  return metadata;
}

export async function deleteWorkspace(ref): Promise<void> {
  await kube.delete(WorkspaceDeployments, await kube.get(WorkspaceDeployments, ref));
  await eventually(async () => !(await kube.get(WorkspaceDeployments, ref)));
}

export async function inlineKubeconfig(cluster: string) {
  return JSON.parse(
    await kubectl([
      "config",
      "view",
      "--kubeconfig",
      kubeconfigOf(cluster),
      "--flatten",
      "-o",
      "json",
    ]),
  );
}

export function putKubeconfig(
  namespace: string,
  name: string,
  config: unknown,
  gatewayCluster?: string,
) {
  const annotations = gatewayCluster ? { "davit.dev/gateway-cluster": gatewayCluster } : undefined;
  return kube.apply(Secrets, {
    metadata: { namespace, name: `${name}-kubeconfig`, annotations },
    data: secretData({ value: JSON.stringify(config) }),
  });
}
