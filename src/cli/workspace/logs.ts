// Prints a workspace's logs, with no more rights than `edit` in the team's namespace.

import { type Pod, Pods, Secrets } from "../../kube/builtin.ts";
import { KubeClient } from "../../kube/client.ts";
import { findLogin } from "../../kube/credentials.ts";
import { pathOf } from "../../kube/resource.ts";
import { hasStatus, Transport } from "../../kube/transport.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { LineSplitter } from "../../lib/streams.ts";
import { ownerReference } from "../../runtime/ownership/marks.ts";
import { nameOf, WORKLOAD_LABEL } from "../../workloads/names.ts";
import { workloadOf } from "../../workloads/observed.ts";
import { KUBECONFIG_SUFFIX, loginFrom } from "../../workspace/clusters/kubeconfig.ts";
import type { Workspace } from "../../workspace/kinds.ts";
import { namespaceOf } from "../../workspace/namespace.ts";
import { logReaderOf } from "../../workspace/tenancy/log-reader.ts";
import { ServiceAccounts } from "../../workspace/tenancy/resources.ts";
import type { ClusterFlags } from "../cluster-options.ts";
import { print, printError } from "../output.ts";
import { assertRunning, findWorkspace } from "./find.ts";

/** The least that Kubernetes gives. A stream that is open outlasts it. */
const TOKEN_SECONDS = 600;
const MAX_LINE = 1024 * 1024;

interface Options extends ClusterFlags {
  readonly follow?: boolean;
  readonly tail?: number;
}

export async function showLogs(
  name: string,
  workload: string | undefined,
  options: Options,
): Promise<void> {
  const { kube: own, workspace } = await findWorkspace(name, options);
  assertRunning(workspace);
  const ids = workspace.status?.workloads?.map(({ id }) => id) ?? [];
  if (ids.length === 0) throw new UserError(`the class of ${name} runs no workloads of its own`);
  if (workload !== undefined && !ids.includes(workload))
    throw new UserError(`${name} has no workload ${workload}; it has ${ids.join(", ")}`);
  const { kube, pods: all } = await findPods(own, workspace, options);
  const pods = all.filter((pod) => workload === undefined || workloadOf(pod) === nameOf(workload));
  if (pods.length === 0) throw new UserError(`${workload ?? name} has no Pod yet`);
  await Promise.all(
    pods.map((pod) =>
      printLog(kube, pod, pods.length > 1 ? `${pod.metadata.name} | ` : "", options).catch(
        (error: unknown) => {
          printError(`davit: ${pod.metadata.name}: ${messageOf(error)}`);
          process.exitCode = 1;
        },
      ),
    ),
  );
}

export async function findPods(own: KubeClient, workspace: Workspace, options: Options) {
  const selection = { namespace: namespaceOf(workspace), labelSelector: WORKLOAD_LABEL };
  const listWith = async (kube: KubeClient) => ({ kube, pods: await kube.list(Pods, selection) });
  const { clusterRef } = workspace.spec;
  if (clusterRef) return listWith(await remoteClient(own, workspace, clusterRef.name));
  try {
    return await listWith(own);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
  }
  return listWith(await readerClient(own, workspace, options)).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    throw new UserError(
      `your namespace has no right to the logs in ${selection.namespace}; a workspace from an earlier release gets it once it is stopped and started`,
    );
  });
}

async function remoteClient(own: KubeClient, { metadata }: Workspace, cluster: string) {
  const name = cluster + KUBECONFIG_SUFFIX;
  const secret = await own.get(Secrets, { namespace: metadata.namespace, name });
  if (!secret)
    throw new UserError(`the Secret ${name}, which leads to its cluster, does not exist`);
  return new KubeClient(new Transport(loginFrom(secret)));
}

async function readerClient(own: KubeClient, workspace: Workspace, options: Options) {
  const ref = logReaderOf(workspace);
  const metadata = { ...ref, ownerReferences: [ownerReference(workspace)] };
  await own.create(ServiceAccounts, { metadata }).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
  });
  const reply = await own.send({
    method: "POST",
    path: pathOf(ServiceAccounts, ref, "token"),
    body: { spec: { expirationSeconds: TOKEN_SECONDS } },
  });
  const { token } = ((await reply.json()) as { status: { token: string } }).status;
  return new KubeClient(new Transport({ ...findLogin(options), user: { token } }));
}

async function printLog(kube: KubeClient, pod: Pod, prefix: string, { follow, tail }: Options) {
  const { body } = await kube.send({
    path: pathOf(Pods, pod.metadata, "log"),
    query: { container: workloadOf(pod), follow, tailLines: tail },
    timeoutMs: false,
  });
  const splitter = new LineSplitter(MAX_LINE);
  const show = async (chunk: Uint8Array) => {
    const lines = splitter.push(chunk).map((line) => prefix + line.replace(/\r$/, ""));
    if (lines.length > 0) await print(lines.join("\n"));
  };
  for await (const chunk of body ?? []) await show(chunk);
  await show(Buffer.from("\n"));
}
