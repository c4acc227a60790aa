// Pools whose Pods no node runs. The API server is real, and this writes their status as a kubelet would.

import { type Pod, Pods } from "../../src/kube/builtin.ts";
import { watch } from "../../src/kube/watch.ts";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { kube } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import { createPool } from "../../test/support/sandbox.ts";
import { loopbackAddress } from "../router/workload.ts";

const FILL_MS = 900_000;

const POOL = {
  agent: "None",
  recycle: "InPlace",
  template: { spec: { schedulerName: "none", containers: [{ name: "main", image: "none" }] } },
};

function markRunning({ metadata }: Pod, podIP: string): Promise<unknown> {
  const running = {
    name: "main",
    image: "none",
    imageID: "",
    containerID: "none://1",
    ready: true,
  };
  const status = {
    phase: "Running",
    podIP,
    conditions: [{ type: "Ready", status: "True" }],
    containerStatuses: [{ ...running, restartCount: 0, state: { running: {} } }],
  };
  return kube.patch(Pods, metadata, { status }, { subresource: "status" });
}

export async function untilIdle(namespace: string, name: string, count: number): Promise<void> {
  const isFull = async () =>
    (await kube.get(SandboxPools, { namespace, name }))?.status?.idleReplicas === count;
  await eventually(isFull, { timeoutMs: FILL_MS, everyMs: 200 });
}

export async function fill(
  namespace: string,
  name: string,
  size: number,
): Promise<Pod["metadata"][]> {
  const made: Pod["metadata"][] = [];
  const over = new AbortController();
  const options = {
    namespace,
    resourceVersion: "0",
    timeoutSeconds: FILL_MS / 1000,
    labelSelector: `davit.dev/sandbox-pool=${name}`,
  };
  const watching = watch(
    kube.within({ signal: over.signal }),
    Pods,
    options,
    ({ type, object }) => {
      if (type !== "ADDED") return;
      const ip = loopbackAddress(made.length);
      made.push(object.metadata);
      markRunning(object, ip).catch(console.error);
    },
  ).catch((error) => over.signal.aborted || Promise.reject(error));
  await createPool(namespace, name, { ...POOL, warm: size, maxReplicas: size });
  await Promise.race([watching, untilIdle(namespace, name, size)]).finally(() => over.abort());
  return made;
}
