// What a Pod's status says, for every part that runs Pods.
import type { ContainerStatus, Pod } from "./builtin.ts";

export interface StartObstacle {
  readonly cause: "image" | "container" | "scheduling";
  /** Kubernetes' word for it, such as ImagePullBackOff. */
  readonly reason: string;
  readonly message: string;
  readonly container?: ContainerStatus;
}

const NORMAL_WAITS = ["ContainerCreating", "PodInitializing"];

export function podCondition({ status }: Pod, type: string) {
  return status?.conditions?.find((condition) => condition.type === type);
}

export function isPodReady(pod: Pod): boolean {
  return podCondition(pod, "Ready")?.status === "True";
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === "Failed" || status?.phase === "Succeeded";
}

export function containerStatus(pod: Pod, name: string | undefined): ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find((status) => status.name === name);
}

/** What keeps the Pod's containers from running, in the order in which they start. */
export function startObstacles(pod: Pod): StartObstacle[] {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const {
    status,
    reason = "Unschedulable",
    message = "",
  } = podCondition(pod, "PodScheduled") ?? {};
  if (status === "False") return [{ cause: "scheduling", reason, message }];
  return [...initContainerStatuses, ...containerStatuses].flatMap((container) => {
    const { reason, message = "" } = container.state?.waiting ?? {};
    if (!reason || NORMAL_WAITS.includes(reason)) return [];
    return {
      cause: reason.includes("Image") ? "image" : "container",
      // The kubelet alternates between the two, which would rewrite a status each time.
      reason: reason === "ErrImagePull" ? "ImagePullBackOff" : reason,
      message,
      container,
    };
  });
}
