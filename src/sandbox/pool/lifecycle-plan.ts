// The next step for a claimed Pod.

import { hasEnded } from "../../kube/pod-status.ts";
import type { Ending } from "../model/sandbox.ts";
import { ENDINGS, exhaustedAt, startupTimeout } from "../model/sandbox.ts";
import { type PodChange, swapChange } from "../store/changes.ts";
import { mainStatus } from "../store/pods.ts";
import type { ClaimedPod } from "../store/record.ts";

/** Lets the replica that holds the claim give up first, with a better message. */
const START_GRACE_MS = 3000;
const RECYCLE_LIMIT_MS = 60_000;

export type LifecycleStep =
  | { readonly kind: "wait"; readonly until?: number | undefined }
  | { readonly kind: "release"; readonly ending: Ending }
  /** Ask the agent whether the replica that claimed it lived to hand over the token. */
  | { readonly kind: "checkAgent" }
  | { readonly kind: "pause" }
  /** Freeze or thaw it, in case the replica that wrote its last turn did not live to. */
  | { readonly kind: "alignAgent" }
  | { readonly kind: "delete" }
  | { readonly kind: "swapBack"; readonly change: PodChange }
  | { readonly kind: "makeIdle"; readonly resetAgent: boolean };

export interface Circumstances {
  readonly now: number;
  readonly recyclesInPlace: boolean;
  readonly maxLifetime?: string | undefined;
  readonly isAgentChecked: boolean;
  /** The last pause or resume that its agent is known to have heard of. */
  readonly alignedTurn?: number | undefined;
  /** Its sandbox runs in a later Pod. */
  readonly hasMovedOn: boolean;
}

export function nextStep(claimed: ClaimedPod, circumstances: Circumstances): LifecycleStep {
  const { maxLifetime, now } = circumstances;
  const step = stepWithNoCap(claimed, circumstances);
  if (!maxLifetime || claimed.sandbox.state !== "running") return step;
  const endsAt = exhaustedAt(claimed.sandbox, maxLifetime);
  if (now >= endsAt) return { kind: "release", ending: ENDINGS.maxLifetime };
  return step.kind === "wait" ? { ...step, until: Math.min(endsAt, step.until ?? endsAt) } : step;
}

function stepWithNoCap(claimed: ClaimedPod, circumstances: Circumstances): LifecycleStep {
  const { pod, record, sandbox } = claimed;
  const { state, ending, deadline, placement, pause, policy, turn } = sandbox;
  const { now, isAgentChecked, alignedTurn = 0, hasMovedOn } = circumstances;
  if (pod.metadata.deletionTimestamp) return { kind: "wait" };
  if (claimed.isReleased) return afterRelease(claimed, circumstances);
  if (ending || hasMovedOn) return { kind: "release", ending: ending ?? ENDINGS.moved };
  const startBy = record.startBy + START_GRACE_MS;
  if (state === "starting")
    return now < startBy
      ? { kind: "wait", until: startBy }
      : { kind: "release", ending: startupTimeout(sandbox) };
  if (pause?.expiresAt !== undefined && now >= pause.expiresAt)
    return { kind: "release", ending: ENDINGS.expired };
  if (!pause && deadline !== undefined && now >= deadline)
    return policy.autoPause ? { kind: "pause" } : { kind: "release", ending: ENDINGS.deadline };
  if (turn > alignedTurn) return { kind: "alignAgent" };
  if (pause) return { kind: "wait", until: pause.expiresAt };
  if (!placement.agentKey || isAgentChecked) return { kind: "wait", until: deadline };
  return now < startBy
    ? { kind: "wait", until: Math.min(startBy, deadline ?? startBy) }
    : { kind: "checkAgent" };
}

function afterRelease(
  { pod, record, sandbox }: ClaimedPod,
  { now, recyclesInPlace }: Circumstances,
): LifecycleStep {
  const { ending, placement } = sandbox;
  const giveUpAt = (ending?.at ?? 0) + RECYCLE_LIMIT_MS;
  // A Pod whose sandbox failed or never came up is in a state that nobody knows.
  const endedWell =
    (ending?.status === "Completed" || ending?.status === "Released") && !!record.containerId;
  if (!recyclesInPlace || !endedWell || hasEnded(pod) || now >= giveUpAt) return { kind: "delete" };
  const change = swapChange(pod, record.idleImages);
  if (change) return { kind: "swapBack", change };
  if (!placement.hasStarted) return { kind: "wait", until: giveUpAt };
  const isSameContainer = mainStatus(pod)?.containerID === record.containerId;
  return { kind: "makeIdle", resetAgent: !!placement.agentKey && isSameContainer };
}
