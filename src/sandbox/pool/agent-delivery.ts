// Whether a pool's Pods mount the agent as an image volume, or copy it.
//
// No API says that image volumes work. The API server may drop or refuse one, which a dry run shows,
// and a node's kubelet or runtime may lack them, which only a Pod shows. Both kinds of Pod have the
// same revision, so a change of mind replaces none that works.

import { type Pod, Pods } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { podCondition, startObstacles } from "../../kube/pod-status.ts";
import type { Draft } from "../../kube/resource.ts";
import { isRefusal } from "../../kube/transport.ts";
import type { Clock } from "../../lib/clock.ts";
import { isIdle, mainStatus } from "../store/pods.ts";
import { type AgentDelivery, mountsAgent } from "./pod-template.ts";

const DRY_RUN_HOLDS_MS = 60_000;
const FAILURE_HOLDS_MS = 3_600_000;

export class AgentDeliveries {
  readonly #chosen = new Map<string, { delivery: AgentDelivery; until: number }>();

  constructor(readonly clock: Clock) {}

  /** `sample` is one of the pool's Pods as it would be with an image volume. */
  async choose(kube: KubeClient, pool: string, sample: Draft<Pod>): Promise<AgentDelivery> {
    if (!mountsAgent(sample)) return "copy";
    const chosen = this.#chosen.get(pool);
    if (chosen && this.clock.now() < chosen.until) return chosen.delivery;
    const delivery = (await isAdmitted(kube, sample)) ? "mount" : "copy";
    this.#chosen.set(pool, { delivery, until: this.clock.now() + DRY_RUN_HOLDS_MS });
    return delivery;
  }

  fallBack(pool: string): void {
    this.#chosen.set(pool, { delivery: "copy", until: this.clock.now() + FAILURE_HOLDS_MS });
  }

  forget(pool: string): void {
    this.#chosen.delete(pool);
  }
}

/** A runtime without image volumes fails the container. A kubelet without them waits for ever. */
export function failedToMount(pod: Pod, now: number, startupTimeoutMs: number): boolean {
  if (!isIdle(pod) || !mountsAgent(pod)) return false;
  const { containerID, state, lastState } = mainStatus(pod) ?? {};
  const { reason } = state?.terminated ?? lastState?.terminated ?? {};
  if (reason === "StartError" || state?.waiting?.reason === "CreateContainerError") return true;
  if (containerID || startObstacles(pod).length > 0) return false;
  const scheduledAt = Date.parse(podCondition(pod, "PodScheduled")?.lastTransitionTime ?? "");
  return now - scheduledAt > startupTimeoutMs;
}

async function isAdmitted(kube: KubeClient, sample: Draft<Pod>): Promise<boolean> {
  try {
    return mountsAgent(await kube.create(Pods, sample, { dryRun: true }));
  } catch (error) {
    if (isRefusal(error)) return false;
    throw error;
  }
}
