// Takes one planned step.

import { ApiError } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import type { Instance } from "../instance/instance.ts";
import { isEmptyPrimary } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import { restartPod } from "../workloads/pods.ts";
import { shrinkShard } from "../workloads/stateful-sets.ts";
import type { RolloutStep } from "./rollout.ts";
import { describeRollout } from "./rollout.ts";

/**
 * A server may refuse a step, or go, at any time. That is returned and not thrown, since the next
 * plan starts from what is then true.
 */
export async function tryStep(
  instance: Instance,
  health: Health,
  step: () => Promise<unknown>,
): Promise<Health | undefined> {
  try {
    await step();
    instance.context.leader.events.normal(instance.object, health.reason, health.message);
    return undefined;
  } catch (err) {
    return failureOf(instance, health, err);
  }
}

export function failureOf(instance: Instance, { reason, message }: Health, err: unknown): Health {
  instance.guard();
  if (err instanceof ApiError) throw err;
  instance.pass.log.warn({ err, step: message }, "A step failed; will plan again");
  return reconciling(reason, `${message} The last attempt failed: ${messageOf(err)}`);
}

/** Restarts or removes Pods. `mayRestart` is from `configure`; a Pod that does not run may always go. */
export async function takeRolloutStep(
  { instance, members }: Snapshot,
  step: Exclude<RolloutStep, { kind: "handover" }>,
  mayRestart: boolean,
): Promise<Health | undefined> {
  const health = describeRollout(step);
  if (step.kind === "shrink")
    return tryStep(instance, health, () => shrinkShard(instance, step.shard, step.size));
  const member = members.find(({ pod, running }) => pod === step.pod && (mayRestart || !running));
  if (!member) return undefined;
  // A shard with no slots is never ready, so its budget would never have room.
  const isIdle = members.some((it) => it.shard === member.shard && isEmptyPrimary(it));
  const wait = await restartPod(instance, member, member.ready && !isIdle);
  if (!wait) instance.context.leader.events.normal(instance.object, health.reason, health.message);
  return wait;
}
