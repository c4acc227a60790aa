// What a pool's Pod says of itself, whether it is claimed or not.

import { z } from "zod";
import type { Container, ContainerStatus, Pod, PodSpec } from "../../kube/builtin.ts";
import {
  containerStatus,
  hasEnded,
  isPodReady,
  podCondition,
  startObstacles,
} from "../../kube/pod-status.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import type { NamespacedObject } from "../../kube/resource.ts";
import { refOf } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { intern } from "../../lib/intern.ts";
import { mapOf } from "../../lib/validation.ts";
import type { Phase } from "../../router/protocol.ts";
import { ownerKeys, REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import type { EgressRules, Size } from "../model/sandbox.ts";
import { ANNOTATION, LABEL, VOLUME_PREFIX } from "./marks.ts";

export const textMap = mapOf(z.string(), z.string());

const ownerPools = ownerKeys("SandboxPool");

/** Anyone can write another namespace's pool on a Pod, and must not get that pool's claims. */
export function poolKeys(object: NamespacedObject): string[] {
  return ownerPools(object).filter((key) => refOf(key).namespace === object.metadata.namespace);
}

/** By its label, unless the Pod is on its way out. */
export function phaseOf(pod: Pod): Phase {
  const label = pod.metadata.labels?.[LABEL.phase];
  if (pod.metadata.deletionTimestamp || hasEnded(pod)) return "stopping";
  return label === "idle" || label === "starting" || label === "running" ? label : "stopping";
}

/** Nobody has it, whether it works or not. */
export function isIdle({ metadata }: Pod): boolean {
  return metadata.labels?.[LABEL.phase] === "idle" && !metadata.deletionTimestamp;
}

export function isClaimable(pod: Pod): boolean {
  return isIdleAndUp(pod) && !lacksPreload(pod);
}

function isIdleAndUp(pod: Pod): boolean {
  const isUp = isPodReady(pod) && !!pod.status?.podIP && !!mainStatus(pod)?.state?.running;
  return phaseOf(pod) === "idle" && isUp;
}

const preload = z.object({ template: z.string(), snapshot: z.string(), pool: z.string() });

/** `pool` is the one that the template was built in. */
export type Preload = z.output<typeof preload>;

export function preloadOf({ metadata }: Pod): Preload | undefined {
  return readJson(preload, metadata.annotations?.[ANNOTATION.preload]);
}

function lacksPreload(pod: Pod): boolean {
  const { [ANNOTATION.preload]: wanted, [ANNOTATION.preloaded]: holder } =
    pod.metadata.annotations ?? {};
  return wanted !== undefined && holder !== mainStatus(pod)?.containerID;
}

export function preloadProblemOf({ metadata }: Pod): string | undefined {
  return metadata.annotations?.[ANNOTATION.preloadProblem];
}

export function awaitsPreload(pod: Pod): boolean {
  return lacksPreload(pod) && isIdleAndUp(pod) && !preloadProblemOf(pod);
}

/** A kubelet gives a reason when it calls a Pod unready. The node controller gives none, or its own. */
export function isNodeLost(pod: Pod): boolean {
  const { status, reason = "NodeNotReady" } = podCondition(pod, "Ready") ?? {};
  return status === "False" && reason === "NodeNotReady" && !!mainStatus(pod)?.ready;
}

/** It was made for a claim with volumes, which has not been written. */
export function isReserved(pod: Pod): boolean {
  const names = Object.keys(pod.metadata.labels ?? {});
  const hasVolumes = names.some((name) => name.startsWith(VOLUME_PREFIX));
  return hasVolumes && phaseOf(pod) === "starting" && !names.includes(LABEL.id);
}

export function isFrozen(pod: Pod): boolean {
  return phaseOf(pod) === "running" && !!pod.metadata.labels?.[LABEL.paused];
}

export function isUnused({ metadata }: Pod): boolean {
  return metadata.annotations?.[ANNOTATION.unused] !== undefined;
}

/** A container's writable emptyDir mounts. */
export function scratchMounts({ volumes = [] }: PodSpec, { volumeMounts = [] }: Container) {
  return volumeMounts.filter(
    ({ name, readOnly }) => !readOnly && volumes.some((it) => it.name === name && it.emptyDir),
  );
}

export function poolRevisionOf(pod: Pod | undefined): string | undefined {
  return pod?.metadata.annotations?.[REVISION_ANNOTATION];
}

/** By name, since a webhook may put its own container first. The first release's Pods give none. */
export function mainContainer({ metadata, spec: { containers } }: Pod): Container | undefined {
  const recorded = metadata.annotations?.[ANNOTATION.container];
  return containers.find(({ name }) => name === recorded) ?? containers[0];
}

export function mainStatus(pod: Pod): ContainerStatus | undefined {
  return containerStatus(pod, mainContainer(pod)?.name);
}

export function imageIdOf(pod: Pod): string | undefined {
  return mainStatus(pod)?.imageID?.replace(/^[\w-]+:\/\//, "") || undefined;
}

export function imagesOf(pod: Pod): Record<string, string> {
  return Object.fromEntries(pod.spec.containers.map(({ name, image = "" }) => [name, image]));
}

/** One of the annotations that hold a map as JSON. */
export function mapIn({ metadata }: Pod, annotation: string): Record<string, string> {
  return readJson(textMap, metadata.annotations?.[annotation]) ?? {};
}

/**
 * Neither Ready, the observed generation nor the reported image name shows that a swap is over:
 * only a new container that runs and is ready does. None comes if a webhook has turned the image
 * that was asked for into the one in `before`.
 */
export function isSwapDone(pod: Pod, before: Record<string, string> = {}): boolean {
  const images = imagesOf(pod);
  return Object.entries(mapIn(pod, ANNOTATION.swap)).every(([name, oldId]) => {
    const status = containerStatus(pod, name);
    const isCurrent = status?.containerID !== oldId || images[name] === before[name];
    return !!status?.state?.running && status.ready && isCurrent;
  });
}

export function obstacleOf(pod: Pod): { reason: string; message: string } | undefined {
  const problem = preloadProblemOf(pod);
  if (problem) return { reason: "PreloadFailed", message: problem };
  const [{ reason, message, container } = {}] = startObstacles(pod);
  const where = container ? `container ${container.name}: ` : "";
  return reason ? { reason, message: `${where}${message}` } : undefined;
}

export function readJson<T>(schema: z.ZodType<T>, json: string | undefined): T | undefined {
  try {
    return json === undefined ? undefined : schema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

/** Only what the sandbox part reads, as a pool may have thousands of Pods. */
export function trimPod({ apiVersion, kind, metadata, spec, status = {} }: Pod): Pod {
  const slim = ({
    name,
    containerID,
    imageID,
    ready,
    restartCount,
    state,
    lastState,
  }: ContainerStatus) =>
    ({
      name,
      containerID,
      imageID,
      ready,
      restartCount,
      state: intern(state),
      lastState: intern(lastState),
    }) as ContainerStatus;
  const { phase, podIP, reason, message, conditions } = status;
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, ownerReferences: intern(metadata.ownerReferences) },
    spec: {
      nodeName: spec.nodeName,
      containers: intern(
        spec.containers.map((container) => {
          const { name, image, ports, resources } = container;
          return { name, image, ports, resources, volumeMounts: scratchMounts(spec, container) };
        }),
      ),
      volumes: intern(spec.volumes?.filter(({ emptyDir, image }) => emptyDir ?? image)),
    },
    status: {
      phase,
      podIP,
      reason,
      message,
      conditions: intern(
        conditions?.filter(({ type }) => /^(Ready|PodScheduled|DisruptionTarget)$/.test(type)),
      ),
      containerStatuses: status.containerStatuses?.map(slim),
      initContainerStatuses: status.initContainerStatuses
        ?.filter(({ state }) => state?.waiting)
        .map(slim),
    },
  };
}

/** Selects the Pods whose sandbox may reach the internet. */
export const WITH_INTERNET = { [LABEL.internet]: "true" };

export function sizeOfContainer(container: Pick<Container, "resources"> | undefined): Size {
  const { requests, limits } = container?.resources ?? {};
  const amount = (name: string): number =>
    parseQuantity(limits?.[name] ?? requests?.[name] ?? 0) ?? 0;
  return { cpus: amount("cpu"), memory: amount("memory"), disk: amount("ephemeral-storage") };
}

/** Selects the Pods whose sandbox has these rules. */
export function withEgress({ allow, deny }: EgressRules): Record<string, string> {
  return { [LABEL.egress]: hashOf([allow, deny], 20) };
}

export function hasEgress({ metadata }: NamespacedObject): boolean {
  return metadata.labels?.[LABEL.egress] !== undefined;
}
