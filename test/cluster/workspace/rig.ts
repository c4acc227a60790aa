import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { Secrets, secretData } from "../../../src/kube/builtin.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../../src/workspace/kinds.ts";
import { apply, kube, kubeconfigOf, kubectl, STATE } from "../../support/cluster.ts";
import { DAVIT, output } from "../../support/command.ts";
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

/** A kubeconfig with only `edit` in the team's namespace, as an install extends that role. */
export async function developerIn(team: string, name = "dev"): Promise<string> {
  const install = parseAllDocuments(await output([DAVIT, "manifests"])).map((it) => it.toJS());
  await apply(team, ...install.filter((it) => /^davit-(view|edit)\./.test(it.metadata.name)));
  const create = (...args) => kubectl(["create", "-n", team, ...args]);
  await create("serviceaccount", name);
  await create("rolebinding", name, "--clusterrole=edit", `--serviceaccount=${team}:${name}`);
  const config = await inlineKubeconfig("main");
  config.users[0].user = { token: (await create("token", name)).trim() };
  config.contexts[0].context.namespace = team;
  const file = join(STATE, `${team}-${name}.kubeconfig`);
  writeFileSync(file, JSON.stringify(config));
  // Each of the two roles joins `edit` in its own time.
  for (const verb of ["create", "watch"])
    await eventually(() => kubectl(["--kubeconfig", file, "auth", "can-i", verb, "wsd"]));
  return file;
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
