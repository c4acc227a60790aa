// The next step for a claimed Pod.
import { hasAgent } from "../agent-client.ts";
import { ANNOTATION, LABEL } from "../marks.ts";
import { type PodChange, swapChange } from "../pod-changes.ts";
import {
  type Ending,
  hasEnded,
  isSwapDone,
  mainStatus,
  obstacleOf,
  type Sandbox,
} from "../sandbox.ts";

/** Lets the replica that holds the claim give up first, with a better message. */
const START_GRACE_MS = 3000;
const RECYCLE_LIMIT_MS = 60_000;

export type LifecycleStep =
  | { readonly kind: "wait"; readonly until?: number | undefined }
  | { readonly kind: "release"; readonly ending: Ending }
  /** Ask the agent whether the replica that claimed it lived to hand over the token. */
  | { readonly kind: "checkAgent" }
  | { readonly kind: "delete" }
  | { readonly kind: "swapBack"; readonly change: PodChange }
  | { readonly kind: "makeIdle"; readonly resetAgent: boolean };

export interface Circumstances {
  readonly now: number;
  readonly recyclesInPlace: boolean;
  readonly isAgentChecked: boolean;
}

export function nextStep(sandbox: Sandbox, circumstances: Circumstances): LifecycleStep {
  const { pod, claim, phase, ending, deadline } = sandbox;
  const { now, isAgentChecked } = circumstances;
  if (pod.metadata.deletionTimestamp) return { kind: "wait" };
  if (pod.metadata.labels?.[LABEL.phase] === "stopping")
    return afterRelease(sandbox, circumstances);
  if (ending) return { kind: "release", ending };
  const startBy = claim.startBy + START_GRACE_MS;
  if (phase === "starting") {
    return now < startBy
      ? { kind: "wait", until: startBy }
      : { kind: "release", ending: startFailure(sandbox) };
  }
  if (deadline !== undefined && now >= deadline) {
    return {
      kind: "release",
      ending: { status: "Released", reason: "Deadline", message: "Its timeout passed." },
    };
  }
  if (!hasAgent(pod) || isAgentChecked) return { kind: "wait", until: deadline };
  return now < startBy
    ? { kind: "wait", until: Math.min(startBy, deadline ?? startBy) }
    : { kind: "checkAgent" };
}

export function startFailure({ pod }: Pick<Sandbox, "pod">): Ending {
  const obstacle = obstacleOf(pod);
  const cause = obstacle ? `: ${obstacle.reason}, ${obstacle.message}` : ".";
  return {
    status: "Failed",
    reason: "StartupTimeout",
    message: `It did not start in time${cause}`,
  };
}

function afterRelease(
  { pod, claim, ending }: Sandbox,
  { now, recyclesInPlace }: Circumstances,
): LifecycleStep {
  const giveUpAt = (ending?.at ?? 0) + RECYCLE_LIMIT_MS;
  // A Pod whose sandbox failed or never came up is in a state that nobody knows.
  const endedWell =
    (ending?.status === "Completed" || ending?.status === "Released") && !!claim.containerId;
  if (!recyclesInPlace || !endedWell || hasEnded(pod) || now >= giveUpAt) return { kind: "delete" };
  const change = swapChange(pod, claim.idleImages);
  if (change) return { kind: "swapBack", change };
  if (pod.metadata.annotations?.[ANNOTATION.swap] && !isSwapDone(pod))
    return { kind: "wait", until: giveUpAt };
  return {
    kind: "makeIdle",
    resetAgent: hasAgent(pod) && mainStatus(pod)?.containerID === claim.containerId,
  };
}
