// Reads a sandbox's state from its Pod.
import { z } from "zod";
import { type ContainerStatus, isPodReady, type Pod } from "../kube/builtin.ts";
import { durationMs } from "../lib/duration.ts";
import type { Phase } from "../router/protocol.ts";
import { ANNOTATION, LABEL } from "./marks.ts";

const textMap = z.record(z.string(), z.string());

const claimRecord = z.object({
  claimedAt: z.number(),
  /** The leader releases a sandbox that is not up by then. */
  startBy: z.number(),
  access: z.enum(["public", "private"]),
  /** Lets the leader see that a waiting claim was served. */
  ticket: z.string(),
  /** The first container's id once it runs the sandbox. Another id means that it restarted. */
  containerId: z.string().optional(),
  metadata: textMap,
  /** What a return to idle must undo: the images before the claim, and the keys it added. */
  idleImages: textMap,
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
});

const endingRecord = z.object({
  status: z.enum(["Completed", "Released", "Canceled", "Failed"]),
  reason: z.string(),
  message: z.string(),
  exitCode: z.number().optional(),
  at: z.number().optional(),
});

export type Claim = z.output<typeof claimRecord>;
export type Ending = z.output<typeof endingRecord>;

export interface Sandbox {
  readonly id: string;
  readonly pod: Pod;
  readonly namespace: string;
  readonly pool: string;
  readonly claim: Claim;
  /** `stopping` as soon as there is an ending, whatever the label says. */
  readonly phase: Phase;
  readonly ending: Ending | undefined;
  /** In epoch milliseconds, like `deadline`. */
  readonly lastActive: number;
  readonly deadline: number | undefined;
  readonly idleTimeoutMs: number | undefined;
}

/** Undefined if the Pod is not claimed. The claim's MAC is not checked here. */
export function sandboxOf(pod: Pod): Sandbox | undefined {
  const { namespace, labels = {}, annotations = {} } = pod.metadata;
  const id = labels[LABEL.id];
  const claim = readJson(claimRecord, annotations[ANNOTATION.claim]);
  if (!id || !claim) return undefined;
  const ending =
    readJson(endingRecord, annotations[ANNOTATION.ending]) ?? failureOf(pod, claim.containerId);
  return {
    id,
    pod,
    namespace,
    pool: labels[LABEL.pool] ?? "",
    claim,
    phase: ending ? "stopping" : phaseOf(pod),
    ending,
    lastActive: Math.max(
      claim.claimedAt,
      Date.parse(annotations[ANNOTATION.lastActive] ?? "") || 0,
    ),
    deadline: Date.parse(annotations[ANNOTATION.deadline] ?? "") || undefined,
    idleTimeoutMs: durationMs(annotations[ANNOTATION.idleTimeout] ?? "") || undefined,
  };
}

/** By its label, unless the Pod is on its way out. */
export function phaseOf(pod: Pod): Phase {
  const label = pod.metadata.labels?.[LABEL.phase];
  if (pod.metadata.deletionTimestamp || hasEnded(pod)) return "stopping";
  return label === "idle" || label === "starting" || label === "running" ? label : "stopping";
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === "Failed" || status?.phase === "Succeeded";
}

export function isClaimable(pod: Pod): boolean {
  return (
    phaseOf(pod) === "idle" &&
    isPodReady(pod) &&
    !!pod.status?.podIP &&
    !!mainStatus(pod)?.state?.running
  );
}

export function mainStatus(pod: Pod): ContainerStatus | undefined {
  return statusOf(pod, pod.spec.containers[0]?.name);
}

export function statusOf(pod: Pod, container: string | undefined): ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find(({ name }) => name === container);
}

export function imagesOf(pod: Pod): Record<string, string> {
  return Object.fromEntries(pod.spec.containers.map(({ name, image = "" }) => [name, image]));
}

export function readTextMap(json: string | undefined): Record<string, string> | undefined {
  return readJson(textMap, json);
}

/**
 * Neither Ready, the observed generation nor the reported image name shows that a swap is over:
 * only a new container that runs and is ready does.
 */
export function isSwapDone(pod: Pod): boolean {
  const replaced = readTextMap(pod.metadata.annotations?.[ANNOTATION.swap]) ?? {};
  return Object.entries(replaced).every(([name, oldId]) => {
    const status = statusOf(pod, name);
    return !!status?.state?.running && status.ready && status.containerID !== oldId;
  });
}

const NORMAL_WAITS = new Set(["ContainerCreating", "PodInitializing"]);

/** What keeps a Pod from running, in Kubernetes' words. */
export function obstacleOf({ status }: Pod): { reason: string; message: string } | undefined {
  for (const { name, state } of [
    ...(status?.initContainerStatuses ?? []),
    ...(status?.containerStatuses ?? []),
  ]) {
    const { reason, message = "" } = state?.waiting ?? {};
    if (reason && !NORMAL_WAITS.has(reason))
      return { reason, message: `container ${name}: ${message}` };
  }
  const unscheduled = status?.conditions?.find(
    (c) => c.type === "PodScheduled" && c.status === "False",
  );
  return (
    unscheduled && {
      reason: unscheduled.reason ?? "Unschedulable",
      message: unscheduled.message ?? "",
    }
  );
}

/** Why a sandbox ended though nobody released it. */
function failureOf(pod: Pod, containerId: string | undefined): Ending | undefined {
  const { status, metadata } = pod;
  const disruption = status?.conditions?.find(
    (c) => c.type === "DisruptionTarget" && c.status === "True",
  );
  if (
    status?.reason === "Evicted" ||
    (disruption && (metadata.deletionTimestamp || hasEnded(pod)))
  ) {
    return {
      status: "Failed",
      reason: "Evicted",
      message: `Its Pod was evicted: ${status?.message ?? disruption?.message}`,
    };
  }
  if (metadata.deletionTimestamp) return POD_DELETED;
  const exit = containerId ? exitOf(mainStatus(pod), containerId) : undefined;
  if (exit || !hasEnded(pod)) return exit;
  return {
    status: "Failed",
    reason: status?.reason ?? "PodEnded",
    message: status?.message ?? "Its Pod ended.",
  };
}

export const POD_DELETED: Ending = {
  status: "Failed",
  reason: "PodDeleted",
  message: "Its Pod was deleted.",
};

function exitOf(main: ContainerStatus | undefined, containerId: string): Ending | undefined {
  if (!main || (main.state?.running && main.containerID === containerId)) return undefined;
  const { reason, exitCode } = main.state?.terminated ?? main.lastState?.terminated ?? {};
  if (reason === "OOMKilled")
    return { status: "Failed", reason, exitCode, message: "It ran out of memory and was killed." };
  const message =
    exitCode === undefined
      ? "Its container restarted."
      : `Its main process exited with code ${exitCode}.`;
  return { status: "Failed", reason: "Exited", exitCode, message };
}

function readJson<T>(schema: z.ZodType<T>, json: string | undefined): T | undefined {
  try {
    return json === undefined ? undefined : schema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

/** Only what the sandbox part reads, as a pool may have thousands of Pods. */
export function trimPod({ apiVersion, kind, metadata, spec, status = {} }: Pod): Pod {
  const slim = ({ name, containerID, ready, restartCount, state, lastState }: ContainerStatus) =>
    ({ name, containerID, ready, restartCount, state, lastState }) as ContainerStatus;
  const { phase, podIP, reason, message, conditions } = status;
  return {
    apiVersion,
    kind,
    metadata,
    spec: {
      nodeName: spec.nodeName,
      containers: spec.containers.map(({ name, image, ports, resources }) => ({
        name,
        image,
        ports,
        resources,
      })),
    },
    status: {
      phase,
      podIP,
      reason,
      message,
      conditions: conditions?.filter(({ type }) =>
        /^(Ready|PodScheduled|DisruptionTarget)$/.test(type),
      ),
      containerStatuses: status.containerStatuses?.map(slim),
      initContainerStatuses: status.initContainerStatuses
        ?.filter(({ state }) => state?.waiting)
        .map(slim),
    },
  };
}
