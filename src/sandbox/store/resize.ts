// Raises the limits of a sandbox's container while it runs.

import { type Pod, Pods } from "../../kube/builtin.ts";
import { containerStatus, podCondition } from "../../kube/pod-status.ts";
import { hasStatus } from "../../kube/transport.ts";
import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { SandboxError } from "../model/errors.ts";
import type { PlacedSandbox, WantedSize } from "../model/sandbox.ts";
import { mainContainer, sizeOfContainer } from "./pods.ts";
import { claimOf } from "./record.ts";
import type { SandboxStore } from "./store.ts";

/** Resolves once the kubelet has applied them. It never shrinks a sandbox. */
export async function resize(
  { kube, clock, cache }: SandboxStore,
  sandbox: PlacedSandbox,
  { cpus = 0, memory = 0 }: WantedSize,
  signal: AbortSignal,
): Promise<PlacedSandbox> {
  const { pod } = claimOf(sandbox);
  const { size, placement } = sandbox;
  const limits = {
    ...(cpus > size.cpus && { cpu: String(cpus) }),
    ...(memory > size.memory && { memory: String(memory) }),
  };
  if (Object.keys(limits).length === 0) return sandbox;
  const patch = { metadata: { uid: placement.uid }, spec: specWith(pod, limits) };
  let live: Pod | undefined = await kube
    .patch(Pods, pod.metadata, patch, { strategic: true, subresource: "resize" })
    .catch((error: unknown) => {
      throw hasStatus(error, 403, 404, 422) ? notResized(messageOf(error)) : error;
    });
  for (let tries = 0; live?.metadata.uid === placement.uid; tries++) {
    cache.pods.absorb(live);
    const applied = sizeOfContainer(containerStatus(live, placement.container));
    if (applied.cpus >= cpus && applied.memory >= memory)
      return cache.inSamePod(sandbox) ?? sandbox;
    const pending = podCondition(live, "PodResizePending");
    if (pending?.reason === "Infeasible") throw notResized(pending.message ?? "");
    await clock.sleep(backoffMs(tries, 20, 250), signal);
    signal.throwIfAborted();
    live = await kube.get(Pods, pod.metadata);
  }
  throw notResized("its Pod is gone");
}

/** A request that equals its limit follows it, since a Pod's QoS class cannot change. */
function specWith(pod: Pod, limits: Record<string, string>): object {
  const { name, resources } = mainContainer(pod) ?? {};
  const requests = Object.fromEntries(
    Object.entries(limits).filter(([it]) => resources?.requests?.[it] === resources?.limits?.[it]),
  );
  return {
    containers: [{ name, resources: { limits, requests } }],
    "$setElementOrder/containers": pod.spec.containers.map((it) => ({ name: it.name })),
  };
}

function notResized(why: string): SandboxError {
  return new SandboxError("INVALID_REQUEST", `The sandbox cannot have that size: ${why}`);
}
