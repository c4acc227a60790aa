// davit as Pods, in a namespace that enforces the restricted level.
import { Namespaces, Pods, Services } from "../../src/kube/builtin.ts";
import { formatAddress } from "../../src/lib/address.ts";
import { kube, kubectl } from "./cluster.ts";
import { eventually } from "./eventually.ts";

export async function restrict(name: string): Promise<void> {
  await kube.apply(Namespaces, {
    metadata: { name, labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
}

export async function addressOf(namespace: string, name: string): Promise<string> {
  const { spec } = await kube.get(Services, { namespace, name });
  return formatAddress({ host: spec.clusterIP, port: spec.ports[0].port });
}

export async function rolledOut(namespace: string): Promise<void> {
  await kubectl(["rollout", "status", "-n", namespace, "deployment", "--timeout=240s"]);
  await eventually(async () =>
    (await kube.list(Pods, { namespace })).every(({ metadata }) => !metadata.deletionTimestamp),
  );
}

export function untilEmpty(namespace: string): Promise<unknown> {
  return eventually(async () => (await kube.list(Pods, { namespace })).length === 0);
}

export function logsOf(namespace: string): Promise<string> {
  return kubectl(["logs", "-n", namespace, "-l", "app.kubernetes.io/part-of=davit", "--tail=-1"]);
}
