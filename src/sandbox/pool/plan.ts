// How many Pods a pool makes and which it deletes.
//
// The plan follows from the Pods alone, in a total order, so a new leader comes to the same one.
// Only unclaimed Pods are ever removed, and each delete is conditional on the version that was seen: a
// claim that takes the Pod first wins.

import type { Pod } from "../../kube/builtin.ts";
import { hasEnded, isPodReady, podCondition } from "../../kube/pod-status.ts";
import { byAge } from "../../kube/resource.ts";
import {
  type Health,
  ready,
  reconciling,
  resting,
  stalled,
} from "../../runtime/controller/conditions.ts";
import type { SandboxPool } from "../kinds.ts";
import type { Census } from "../store/census.ts";
import {
  isIdle,
  isReserved,
  mainStatus,
  obstacleOf,
  poolRevisionOf,
  preloadProblemOf,
} from "../store/pods.ts";
import { failedToMount } from "./agent-delivery.ts";

/** A Pod that fails at once keeps its place this long, so that it is not remade in a tight loop. */
const FAILED_HOLD_MS = 10_000;
const UNREADY_LIMIT_MS = 60_000;
/** Past its grace period, a Pod that will not go (its node is lost) no longer counts. */
const STUCK_MS = 10_000;
const ROLLOUT_SHARE = 0.1;
/** Of each kind in one pass, so that pools take turns and a change of spec is soon seen. */
export const MAX_WRITES = 32;

export interface PoolView {
  readonly spec: Pick<
    SandboxPool["spec"],
    "warm" | "maxReplicas" | "autoscaling" | "suspend" | "startupTimeout"
  >;
  readonly census: Census;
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
  const { spec, census, revision, now } = view;
  const unsettled = [...census.unsettled].filter(
    ({ metadata }) => !(now - Date.parse(metadata.deletionTimestamp ?? "") > STUCK_MS),
  );
  const { idleReplicas, runningReplicas, pausedReplicas } = census.counts;
  const total = idleReplicas + runningReplicas + pausedReplicas + unsettled.length;
  const claimed =
    runningReplicas +
    pausedReplicas +
    unsettled.filter((pod) => !isIdle(pod) && !pod.metadata.deletionTimestamp).length;
  const { useless = [], coming = [] } = Object.groupBy(unsettled.filter(isIdle), (pod) =>
    isBroken(pod, view) || poolRevisionOf(pod) !== revision ? "useless" : "coming",
  );
  const current = census.ready.get(revision) ?? [];

  const warmTarget = warmTargetOf(view);
  const wanted = spec.suspend
    ? 0
    : Math.max(0, Math.min(warmTarget + view.waiting, spec.maxReplicas - claimed));
  const readyCount = Math.min(current.length, wanted);
  const awaited = coming.sort(byAge).slice(0, wanted - readyCount);
  const kept = readyCount + awaited.length;
  // Outdated Pods stand in until new ones are ready, so a broken template does not empty the pool.
  // At the cap, a share of them makes room.
  const replacing = Math.max(awaited.length, Math.ceil(wanted * ROLLOUT_SHARE));
  const room = Math.max(0, spec.maxReplicas - claimed - Math.min(wanted, readyCount + replacing));
  const standIns = Math.min(idleReplicas - current.length, wanted - readyCount, room);

  const remove = [
    ...useless,
    ...unsettled.filter((pod) => isAbandoned(pod, now)),
    ...coming.slice(awaited.length),
    ...current.slice(Math.max(wanted, current.length - MAX_WRITES)),
    ...outdatedBeyond(standIns, view),
  ].slice(0, MAX_WRITES);
  return {
    create: Math.max(0, Math.min(wanted - kept, spec.maxReplicas - total, MAX_WRITES)),
    remove,
    health: healthOf(view, { awaited, warm: Math.min(wanted, warmTarget), readyCount, standIns }),
    warmTarget,
    recheck: unsettled.length > 0 || warmTarget > spec.warm || view.waiting > 0,
  };
}

function outdatedBeyond(standIns: number, { census, revision }: PoolView): Pod[] {
  let spared = standIns;
  return [...census.ready]
    .filter(([other]) => other !== revision)
    .sort(([a = ""], [b = ""]) => (a < b ? -1 : 1))
    .flatMap(([, pods]) => {
      const from = Math.min(spared, pods.length);
      spared -= from;
      return pods.slice(Math.max(from, pods.length - MAX_WRITES));
    });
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
  if (failedToMount(pod, now, startupTimeoutMs)) return true;
  if (hasEnded(pod) || preloadProblemOf(pod))
    return now - Date.parse(pod.metadata.creationTimestamp) >= FAILED_HOLD_MS;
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

/** The replica that made it has died. */
function isAbandoned(pod: Pod, now: number): boolean {
  const ageMs = now - Date.parse(pod.metadata.creationTimestamp);
  return isReserved(pod) && ageMs > UNREADY_LIMIT_MS;
}

function healthOf(
  { spec }: PoolView,
  {
    awaited,
    warm,
    readyCount,
    standIns,
  }: { awaited: readonly Pod[]; warm: number; readyCount: number; standIns: number },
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
  for (const pod of awaited) {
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
