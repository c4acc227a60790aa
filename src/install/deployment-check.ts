// Whether the install's Pods run, and if not, the cluster's own word on why.

import { type Deployment, Deployments, type Pod, Pods } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { isPodReady, startObstacles } from "../kube/pod-status.ts";
import { pathOf } from "../kube/resource.ts";
import { hasStatus } from "../kube/transport.ts";
import type { Finding } from "../runtime/part.ts";
import type { Checkup } from "./checkup.ts";
import { COMPONENT_LABEL, PORTS } from "./inputs.ts";

const NAMES = ["davit", "davit-router", "davit-envoy"];
const READYZ_TIMEOUT_MS = 5000;

export async function checkDeployments({ kube, config }: Checkup): Promise<Finding[]> {
  const { namespace } = config;
  const found = await Promise.all(NAMES.map((name) => kube.get(Deployments, { namespace, name })));
  return Promise.all(found.flatMap((it) => (it ? checkDeployment(kube, it) : [])));
}

async function checkDeployment(kube: KubeClient, deployment: Deployment): Promise<Finding> {
  const { metadata, spec, status = {} } = deployment;
  const { namespace, name } = metadata;
  const { readyReplicas: ready = 0, updatedReplicas: updated = 0, replicas = 0 } = status;
  const wanted = spec?.replicas ?? 1;
  const subject = "Install";
  const count = `The Deployment ${name} has ${ready} of ${wanted} Pods ready.`;
  if (wanted === 0) return { subject, verdict: "failed", message: `${count} Scale it up.` };
  if ([ready, updated, replicas].every((it) => it === wanted))
    return { subject, verdict: "ok", message: count };

  // Once the newest Pods exist, the condition is about an earlier ReplicaSet.
  const refusal = updated < wanted && status.conditions?.find((it) => it.type === "ReplicaFailure");
  const pods = await kube.list(Pods, { namespace, labelSelector: `${COMPONENT_LABEL}=${name}` });
  const pod = pods.find((it) => !isPodReady(it) && !it.metadata.deletionTimestamp);
  const cause = refusal
    ? `Its Pods are refused: ${refusal.message}. Give the install the values that this asks for, such as resources or podLabels.`
    : pod && (await whyNotReady(kube, pod));
  return {
    subject,
    verdict: ready === 0 || refusal ? "failed" : "warning",
    message: `${count} ${cause ?? "It is rolling out."}`,
  };
}

async function whyNotReady(kube: KubeClient, pod: Pod): Promise<string> {
  const { namespace, name } = pod.metadata;
  const [obstacle] = startObstacles(pod);
  const see = `See: kubectl -n ${namespace} ${obstacle?.container?.restartCount ? "logs" : "describe pod"} ${name}`;
  if (obstacle) return `${name}: ${obstacle.reason}, ${obstacle.message}. ${see}`;
  const said = await kube
    .send({
      path: `${pathOf(Pods, pod.metadata)}:${PORTS.admin}/proxy/readyz`,
      timeoutMs: READYZ_TIMEOUT_MS,
    })
    .then(
      () => undefined,
      (error: unknown) => (hasStatus(error, 503) ? error.message : undefined),
    );
  return `${name} is not ready${said ? `: ${said.replace(/^the API server answered 503 /, "")}` : ""}. ${see}`;
}
