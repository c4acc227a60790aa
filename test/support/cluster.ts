// The local cluster, as the tests and benchmarks that run inside it see it.
import { join } from "node:path";
import { Namespaces } from "../../src/kube/builtin.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { findLogin } from "../../src/kube/credentials.ts";
import type { Ref, Resource } from "../../src/kube/resource.ts";
import { Transport } from "../../src/kube/transport.ts";
import { type Health, healthOf } from "../../src/runtime/controller/conditions.ts";
import type { AnyCustom } from "../../src/runtime/kinds/kind.ts";
import { DAVIT, output, ROOT } from "./command.ts";
import { eventually } from "./eventually.ts";

// Never the user's own cluster: only `cluster.sh exec` sets STATE.
export const STATE = process.env.STATE ?? "";
if (!STATE) throw new Error("this needs the local cluster: run it under scripts/cluster.sh exec");

export function kubeconfigOf(cluster = "main"): string {
  return join(STATE, `${cluster}.kubeconfig`);
}

export function clientOf(cluster = "main"): KubeClient {
  return new KubeClient(new Transport(findLogin({ kubeconfig: kubeconfigOf(cluster) })));
}

/** An administrator's client for the main cluster. */
export const kube = clientOf();

export function kubectl(args: string[], stdin?: string): Promise<string> {
  return output(["kubectl", ...args], { stdin });
}

/** `kubectl apply` of YAML text or of objects. */
export function apply(namespace: string, ...manifests: (string | object)[]): Promise<string> {
  const texts = manifests.map((item) => (typeof item === "string" ? item : JSON.stringify(item)));
  return kubectl(["apply", "-n", namespace, "-f", "-"], `---\n${texts.join("\n---\n")}`);
}

/** Runs scripts/cluster.sh: stop-node, restart-apiserver and so on. */
export function clusterScript(...args: string[]): Promise<string> {
  return output([join(ROOT, "scripts/cluster.sh"), ...args]);
}

export async function installCrds(): Promise<void> {
  const crds = await output([DAVIT, "crds"]);
  await kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], crds);
  await eventually(() => kubectl(["wait", "--for=condition=Established", "-f", "-"], crds));
}

/** A new namespace, ready for Pods. */
export async function newNamespace(
  prefix: string,
  labels?: Record<string, string>,
): Promise<string> {
  const name = `${prefix}-${crypto.randomUUID().slice(0, 6)}`;
  await kube.create(Namespaces, { metadata: { name, labels } });
  await eventually(() =>
    kube
      .send({ path: `/api/v1/namespaces/${name}/serviceaccounts/default` })
      .then((reply) => reply.json()),
  );
  return name;
}

/** Waits until davit reports this state, and this reason if given, for the current generation. */
export function untilHealth<T extends AnyCustom>(
  kind: Resource<T>,
  ref: Ref,
  { state = "ready", reason, timeoutMs = 120_000 }: Partial<Health> & { timeoutMs?: number } = {},
): Promise<T & { health: Health }> {
  return eventually(
    async () => {
      const object = await kube.get(kind, ref);
      const health = healthOf(object?.status?.conditions);
      const isCurrent = object?.status?.observedGeneration === object?.metadata.generation;
      if (
        object &&
        isCurrent &&
        health?.state === state &&
        (reason ?? health.reason) === health.reason
      ) {
        return { ...object, health };
      }
      throw new Error(
        `${kind.kind} ${ref.name} is not ${state}: ${JSON.stringify(object?.status)}`,
      );
    },
    { timeoutMs },
  );
}
