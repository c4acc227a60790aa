// How many Pods a pool makes and which it deletes.
//
// The plan follows from the Pods alone, in a total order, so a new leader comes to the same one.
// Only idle Pods are ever removed, and each delete is conditional on the version that was seen: a
// claim that takes the Pod first wins.

import type { Pod } from "../../kube/builtin.ts";
import { hasEnded, isPodReady, podCondition } from "../../kube/pod-status.ts";
import {
  type Health,
  ready,
  reconciling,
  resting,
  stalled,
} from "../../runtime/controller/conditions.ts";
import type { SandboxPool } from "../kinds.ts";
import {
  isClaimable,
  isFrozen,
  isIdle,
  mainStatus,
  obstacleOf,
  phaseOf,
  poolRevisionOf,
} from "../store/pods.ts";

/** A Pod that fails at once keeps its place this long, so that it is not remade in a tight loop. */
const FAILED_HOLD_MS = 10_000;
const UNREADY_LIMIT_MS = 60_000;
/** Past its grace period, a Pod that will not go (its node is lost) no longer counts. */
const STUCK_MS = 10_000;

export interface PoolView {
  readonly spec: Pick<
    SandboxPool["spec"],
    "warm" | "maxReplicas" | "autoscaling" | "suspend" | "startupTimeout"
  >;
  readonly pods: readonly Pod[];
  readonly revision: string;
  /** Claims that wait for a Pod, on all replicas. */
  readonly waiting: number;
  /** Claims within the autoscaling window. */
  readonly recentClaims: number;
  readonly startupTimeoutMs: number;
  readonly now: number;
}

export interface PoolPlan {
  readonly create: number;
  readonly remove: readonly Pod[];
  readonly health: Health;
  readonly warmTarget: number;
  /** Whether time alone may change the plan. */
  readonly recheck: boolean;
}

export function planPool(view: PoolView): PoolPlan {
  const { spec, revision, now } = view;
  const pods = view.pods.filter(
    ({ metadata }) => !(now - Date.parse(metadata.deletionTimestamp ?? "") > STUCK_MS),
  );
  const idle = pods.filter(isIdle);
  const broken = idle.filter((pod) => isBroken(pod, view));
  const usable = idle.filter((pod) => !broken.includes(pod)).sort(byWorth);
  const current = usable.filter((pod) => poolRevisionOf(pod) === revision);
  const outdated = usable.filter((pod) => poolRevisionOf(pod) !== revision);

  const warmTarget = warmTargetOf(view);
  const claimed = pods.filter((pod) => !isIdle(pod) && !pod.metadata.deletionTimestamp).length;
  const wanted = spec.suspend
    ? 0
    : Math.max(0, Math.min(warmTarget + view.waiting, spec.maxReplicas - claimed));
  const kept = current.slice(0, wanted);
  const readyCount = kept.filter(isClaimable).length;
  // Outdated Pods stand in until new ones are ready, so a broken template does not empty the pool.
  // At the cap, one of them makes room.
  const room = Math.max(
    0,
    spec.maxReplicas - claimed - Math.min(wanted, Math.max(kept.length, readyCount + 1)),
  );
  const standIns = outdated.filter(isClaimable).slice(0, Math.min(wanted - readyCount, room));

  const create = Math.max(0, Math.min(wanted - kept.length, spec.maxReplicas - pods.length));
  const remove = [
    ...broken,
    ...current.slice(wanted),
    ...outdated.filter((pod) => !standIns.includes(pod)),
  ];
  const health = healthOf(view, {
    kept,
    warm: Math.min(wanted, warmTarget),
    readyCount,
    standIns: standIns.length,
  });
  const isSettled =
    pods.every((pod) => isClaimable(pod) || phaseOf(pod) === "running") && warmTarget <= spec.warm;
  return { create, remove, health, warmTarget, recheck: !isSettled || view.waiting > 0 };
}

export function countPods(pods: readonly Pod[]) {
  const failed = pods.filter((pod) => hasEnded(pod) && !pod.metadata.deletionTimestamp).length;
  const inPhase = (phase: string): number => pods.filter((pod) => phaseOf(pod) === phase).length;
  const idleReplicas = pods.filter(isClaimable).length;
  const pausedReplicas = pods.filter(isFrozen).length;
  return {
    replicas: pods.length,
    idleReplicas,
    unavailableIdleReplicas: inPhase("idle") - idleReplicas,
    startingReplicas: inPhase("starting"),
    runningReplicas: inPhase("running") - pausedReplicas,
    pausedReplicas,
    stoppingReplicas: inPhase("stopping") - failed,
    failedReplicas: failed,
  };
}

function warmTargetOf({ spec, recentClaims }: PoolView): number {
  if (spec.suspend) return 0;
  return Math.min(
    spec.maxReplicas,
    Math.max(spec.warm, Math.min(recentClaims, spec.autoscaling?.maxWarm ?? 0)),
  );
}

/** A Pod that is still pulling its image or waiting for a node would fare no better if remade. */
function isBroken(pod: Pod, { now, startupTimeoutMs }: PoolView): boolean {
  if (hasEnded(pod)) return now - Date.parse(pod.metadata.creationTimestamp) >= FAILED_HOLD_MS;
  const unready = isPodReady(pod) ? undefined : podCondition(pod, "Ready");
  const startedAt = Date.parse(mainStatus(pod)?.state?.running?.startedAt ?? "") || 0;
  const isRestarting = pod.status?.containerStatuses?.some(({ restartCount }) => restartCount > 0);
  const since = Math.max(
    Date.parse(unready?.lastTransitionTime ?? ""),
    isRestarting ? 0 : startedAt,
  );
  return (
    pod.status?.phase === "Running" && now - since > Math.max(UNREADY_LIMIT_MS, startupTimeoutMs)
  );
}

/** Ready before unready, then old before new. The order is total, so two passes agree on it. */
function byWorth(a: Pod, b: Pod): number {
  const [left, right] = [a.metadata, b.metadata];
  return (
    Number(isClaimable(b)) - Number(isClaimable(a)) ||
    Date.parse(left.creationTimestamp) - Date.parse(right.creationTimestamp) ||
    (left.name < right.name ? -1 : 1)
  );
}

function healthOf(
  { spec }: PoolView,
  {
    kept,
    warm,
    readyCount,
    standIns,
  }: { kept: readonly Pod[]; warm: number; readyCount: number; standIns: number },
): Health {
  if (spec.suspend)
    return resting(
      "Suspended",
      "spec.suspend is true: no Pod is kept warm, and claims are refused.",
    );
  if (readyCount >= warm) {
    if (warm >= spec.warm) return ready("The warm Pods are ready.");
    return ready(
      "The pool is at spec.maxReplicas, so fewer Pods are warm than spec.warm asks for.",
      "AtCapacity",
    );
  }
  for (const pod of kept) {
    const obstacle = hasEnded(pod)
      ? { reason: "PodFailed", message: pod.status?.message ?? "it ended" }
      : obstacleOf(pod);
    if (!obstacle) continue;
    const report = obstacle.reason === "Unschedulable" ? reconciling : stalled;
    return report(
      obstacle.reason,
      `The Pod ${pod.metadata.name} cannot start: ${obstacle.message}`,
    );
  }
  if (standIns > 0)
    return reconciling("RollingOut", "Idle Pods are being replaced with ones of the new template.");
  return reconciling("WarmingUp", "Idle Pods are starting.");
}
