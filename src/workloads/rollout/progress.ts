// How far a rollout is, and the real reason if it is stuck.

import type { ContainerStatus, Deployment, Pod } from "../../kube/builtin.ts";
import { containerStatus, isPodReady, startObstacles } from "../../kube/pod-status.ts";
import { REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import { workloadOf } from "../observed.ts";
import type { WorkloadStatus } from "../spec/schema.ts";

export type Progress = Pick<WorkloadStatus, "state" | "reason" | "message">;

const START_FAULTS = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

export function revisionOf(object: Deployment | Pod | undefined): string | undefined {
  return object?.metadata.annotations?.[REVISION_ANNOTATION];
}

/** Pods of an older revision count for nothing, so they cannot hide a broken rollout. */
export function currentPods(pods: readonly Pod[], revision: string): Pod[] {
  return pods.filter((pod) => revisionOf(pod) === revision && !pod.metadata.deletionTimestamp);
}

/** Of the workload's own container: a mesh's proxy may start long before it. */
export function hasStarted(pod: Pod): boolean {
  const { state, restartCount = 0 } = containerStatus(pod, workloadOf(pod)) ?? {};
  return Boolean(state?.running || state?.terminated || restartCount > 0);
}

export function progressOf(
  wanted: { revision: string; replicas: number },
  live: Deployment | undefined,
  allPods: readonly Pod[],
): Progress {
  const { revision, replicas } = wanted;
  const status = live?.status ?? {};
  const isSeen =
    revisionOf(live) === revision &&
    live?.spec?.replicas === replicas &&
    status.observedGeneration === live.metadata.generation;
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  const pods = currentPods(allPods, revision);
  const isUp = pods.filter(isPodReady).length >= replicas;
  if (isSeen && isUp && counts.every((count) => count === replicas)) return { state: "Ready" };

  const fault = pods.flatMap((pod) => faultOf(pod) ?? [])[0];
  const refusal = status.conditions?.find((it) => it.type === "ReplicaFailure");
  if (fault) return fault;
  if (isSeen && refusal?.status === "True")
    return failed("PodRefused", `Its Pods are refused: ${refusal.message}`);
  const wait = waitOf(pods);
  const isLate = status.conditions?.some((it) => it.reason === "ProgressDeadlineExceeded");
  return isSeen && isLate ? { ...wait, state: "Failed" } : wait;
}

export function failed(reason: string, message: string): Progress {
  return { state: "Failed", reason, message };
}

export function waitOf(pods: readonly Pod[]): Progress {
  const starting = (reason: string, message: string): Progress => ({
    state: "Starting",
    reason,
    message,
  });
  const pod = pods.find((it) => !isPodReady(it));
  const unplaced = pod && startObstacles(pod).find(({ reason }) => reason === "Unschedulable");
  if (unplaced) return starting("Unschedulable", `No node takes its Pod: ${unplaced.message}`);
  const isChecked = pod?.spec.containers.some((container) => container.readinessProbe);
  if (isChecked && pod?.status?.containerStatuses?.some((it) => it.state?.running && !it.ready))
    return starting("NotHealthy", "It runs, but does not pass its health check yet.");
  return starting("RollingOut", "Its Pods are starting.");
}

export function faultOf(pod: Pod): Progress | undefined {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const obstacles = startObstacles(pod);
  for (const status of [...initContainerStatuses, ...containerStatuses]) {
    const { cause, reason = "", message } = obstacles.find((it) => it.container === status) ?? {};
    if (cause === "image") {
      const advice = "Check its name and podDefaults.imagePullSecrets.";
      return failed(reason, `The image ${status.image} cannot be pulled. ${advice}`);
    }
    if (START_FAULTS.includes(reason) && !status.lastState?.terminated)
      return failed(reason, `Its container cannot start: ${message}`);
    const crash = crashOf(pod, status, initContainerStatuses.includes(status));
    if (crash) return crash;
  }
  return undefined;
}

function crashOf(
  { metadata }: Pod,
  status: ContainerStatus,
  isSeed: boolean,
): Progress | undefined {
  const end = status.state?.terminated ?? status.lastState?.terminated;
  const isLooping = status.restartCount > 0 && !status.ready && !status.state?.running;
  if (!end || !isLooping) return undefined;
  const neverRan = end.reason === "StartError";
  if (isSeed) {
    const cure = neverRan ? " If the image has no /bin/sh, set podDefaults.seedShellImage." : "";
    return failed(
      "SeedFailed",
      `A volume cannot be seeded: ${end.message?.trim().slice(-300)}.${cure}`,
    );
  }
  if (neverRan) return failed("RunContainerError", `Its command cannot start: ${end.message}`);
  // What the process wrote is left out: it may hold a secret value.
  const how = end.reason === "OOMKilled" ? "runs out of memory" : `exits with code ${end.exitCode}`;
  const logs = `kubectl logs -n ${metadata.namespace} ${metadata.name}`;
  const hint = end.exitCode === 0 ? " If it should run once, make it a job." : "";
  return failed("CrashLoopBackOff", `Its process ${how}.${hint} See: ${logs}`);
}
