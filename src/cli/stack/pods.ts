// A stack's Pods, for the commands that follow them.
import { type Pod, Pods } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import { isOwnedBy, ownerSelector } from "../../runtime/ownership/marks.ts";
import type { Stack } from "../../stack/kind.ts";
import type { Workload } from "../../workloads/spec/schema.ts";

export function podQuery(stack: Stack) {
  const labels = Object.entries(ownerSelector(stack)).map((pair) => pair.join("="));
  return { namespace: stack.metadata.namespace, labelSelector: labels.join(",") };
}

export async function podsOf(kube: KubeClient, stack: Stack): Promise<Pod[]> {
  return (await kube.list(Pods, podQuery(stack))).filter((pod) => isOwnedBy(pod, stack));
}

export function workloadIn({ metadata, spec }: Stack, id: string): Workload {
  const workload = Object.values(spec.workloads).find((it) => it.id === id);
  if (workload) return workload;
  const ids = Object.keys(spec.workloads).slice(0, 20).join(", ");
  throw new UserError(`the stack ${metadata.name} has no workload "${id}"; it has: ${ids}`);
}
