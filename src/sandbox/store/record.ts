// Reads a sandbox from the Pod that holds its record.
//
// Replicas of two versions run side by side during an upgrade, so a record only ever gains optional
// fields, and fields that this version does not know are kept. A record that it cannot read is still
// a claim: its Pod is never handed out, recycled or deleted.

import { posix } from "node:path";
import { z } from "zod";
import type { ContainerStatus, Pod } from "../../kube/builtin.ts";
import { hasEnded, isPodReady, podCondition } from "../../kube/pod-status.ts";
import type { KubeObject, NamespacedObject } from "../../kube/resource.ts";
import { intern } from "../../lib/intern.ts";
import { sandboxNotFound } from "../model/errors.ts";
import type { Ending, PlacedSandbox, Placement, Sandbox } from "../model/sandbox.ts";
import { ENDINGS, HOST_MASK } from "../model/sandbox.ts";
import { ANNOTATION, LABEL } from "./marks.ts";
import {
  imageIdOf,
  imagesOf,
  isNodeLost,
  isSwapDone,
  mainContainer,
  mainStatus,
  obstacleOf,
  preloadOf,
  readJson,
  scratchMounts,
  sizeOfContainer,
  textMap,
} from "./pods.ts";
import type { Signer } from "./signer.ts";

export const RECORD_VERSION = 1;

export const originRecord = z.object({ uid: z.string(), keyVersion: z.string(), moves: z.int() });

export const pauseRecord = z.looseObject({
  at: z.number(),
  hasMemory: z.boolean(),
  expiresAt: z.number().optional(),
  hadDeadline: z.boolean(),
  idleTimeout: z.string().optional(),
  problem: z.string().optional(),
});

export const policyRecord = z.looseObject({
  autoPause: z.enum(["memory", "files"]).optional(),
  autoResume: z.boolean().optional(),
  retentionMs: z.number().optional(),
  lifetimeMs: z.number().optional(),
});

export const egressRecord = z.object({ allow: z.array(z.string()), deny: z.array(z.string()) });

export const optionsRecord = z.looseObject({
  template: z.string().optional(),
  size: z.object({ cpus: z.number().optional(), memory: z.number().optional() }).optional(),
  ingress: z
    .object({
      host: z.string().regex(HOST_MASK).optional(),
      httpsPorts: z.array(z.int()).optional(),
    })
    .optional(),
  volumes: z.array(z.object({ name: z.string(), path: z.string() })).optional(),
});

const amount = z.number().min(0).max(Number.MAX_SAFE_INTEGER);
export const usageRecord = z.object({ cpuSeconds: amount, peakMemory: amount, oomKills: amount });

const claimRecord = z.looseObject({
  version: z.literal(RECORD_VERSION).optional(),
  claimedAt: z.number(),
  /** The leader releases a sandbox that is not up by then. */
  startBy: z.number(),
  access: z.enum(["public", "private"]),
  /** Lets the leader see that a waiting claim was served. */
  ticket: z.string(),
  /** The container's id once it runs the sandbox. Another id means that it restarted. */
  containerId: z.string().optional(),
  metadata: textMap,
  /** What a return to idle must undo: the images before the claim, and the keys it added. */
  idleImages: textMap,
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  /** Nobody had this Pod before. */
  isFirstUse: z.boolean().optional(),
  /** Only on a sandbox's later Pods. On its first, the Pod's UID and the MAC say the same. */
  origin: originRecord.optional(),
  /** Likewise: when it was claimed on its first. */
  createdAt: z.number().optional(),
  /** Until stored files are in place and the sandbox has begun to run on them. */
  isRestoring: z.boolean().optional(),
  turn: z.int().optional(),
  /** The present turn ends the processes that came before it. */
  isFresh: z.boolean().optional(),
  pause: pauseRecord.optional(),
  policy: policyRecord.optional(),
  egress: egressRecord.optional(),
  options: optionsRecord.optional(),
  ranMs: z.number().optional(),
  resumedAt: z.number().optional(),
  usedBefore: usageRecord.optional(),
});

const endingRecord = z.object({
  status: z.enum(["Completed", "Released", "Canceled", "Failed"]),
  reason: z.string(),
  message: z.string(),
  exitCode: z.number().optional(),
  at: z.number().optional(),
});

export type ClaimRecord = z.output<typeof claimRecord>;

export interface ClaimedPod {
  readonly pod: Pod;
  readonly record: ClaimRecord;
  readonly sandbox: PlacedSandbox;
  /** Its end is written down. An `ending` alone may only have been read from the Pod's status. */
  readonly isReleased: boolean;
}

const NO_OPTIONS = {};
const byPod = new WeakMap<Pod, ClaimedPod>();
const bySandbox = new WeakMap<Sandbox, ClaimedPod>();

export function sandboxIdOf(pod: KubeObject | undefined): string | undefined {
  return pod?.metadata.labels?.[LABEL.id];
}

/** Whether or not its record can be read. */
export function isClaimed(pod: KubeObject): boolean {
  return !!sandboxIdOf(pod) && pod.metadata.annotations?.[ANNOTATION.claim] !== undefined;
}

/** From the metadata alone. Undefined if the Pod is not claimed, or its record cannot be read. */
export function readRecord({ metadata }: NamespacedObject) {
  const { namespace, uid, labels = {}, annotations = {} } = metadata;
  const [id, phase] = [labels[LABEL.id], labels[LABEL.phase]];
  const record = readJson(claimRecord, annotations[ANNOTATION.claim]);
  const ending = readJson(endingRecord, annotations[ANNOTATION.ending]);
  const isKnownPhase = phase === "starting" || phase === "running" || phase === "stopping";
  if (!id || !record || !isKnownPhase || (ANNOTATION.ending in annotations && !ending))
    return undefined;
  record.labels = intern(record.labels);
  record.annotations = intern(record.annotations);
  record.idleImages = intern(record.idleImages);
  record.policy = intern(record.policy);
  const identity = { id, namespace, uid, access: record.access, origin: record.origin };
  return { record, ending, phase, identity, mac: annotations[ANNOTATION.mac] };
}

/** The MAC is not checked here, so the sandbox has no tokens. */
export function readClaim(pod: Pod): ClaimedPod | undefined {
  const stored = byPod.has(pod) ? undefined : readRecord(pod);
  if (!stored) return byPod.get(pod);
  const { record, phase, identity } = stored;
  const { namespace, labels = {}, annotations = {} } = pod.metadata;
  const isReleased = phase === "stopping";
  const ending =
    stored.ending ??
    failureOf(pod, record.containerId) ??
    (isReleased ? ENDINGS.podDeleted : undefined);
  const sandbox: PlacedSandbox = {
    id: identity.id,
    namespace,
    pool: labels[LABEL.pool] ?? "",
    owner: labels[LABEL.key],
    ticket: record.ticket,
    state: ending ? "ended" : stateOf(phase, record),
    turn: record.turn ?? 0,
    pause: record.pause,
    policy: record.policy ?? {},
    ending,
    access: record.access,
    metadata: record.metadata,
    createdAt: record.createdAt ?? record.claimedAt,
    lastActive: Math.max(
      record.claimedAt,
      Date.parse(annotations[ANNOTATION.lastActive] ?? "") || 0,
    ),
    deadline: Date.parse(annotations[ANNOTATION.deadline] ?? "") || undefined,
    idleTimeout: annotations[ANNOTATION.idleTimeout],
    tokens: undefined,
    internet: LABEL.internet in labels,
    egress: record.egress,
    size: intern(sizeOfContainer(mainContainer(pod))),
    options: record.options ?? NO_OPTIONS,
    ranMs: record.ranMs ?? 0,
    runningSince: record.resumedAt ?? record.claimedAt,
    usedBefore: record.usedBefore,
    placement: placementOf(pod, record),
  };
  const claimed = linked({ pod, record, sandbox, isReleased });
  byPod.set(pod, claimed);
  return claimed;
}

/** Like `readClaim`, with the sandbox's tokens. Undefined unless the MAC holds. */
export function verifyClaim(pod: Pod, signer: Signer | undefined): ClaimedPod | undefined {
  const claimed = readClaim(pod);
  if (!claimed) return undefined;
  const { id, namespace, access, placement } = claimed.sandbox;
  const identity = { id, namespace, access, uid: placement.uid, origin: claimed.record.origin };
  const tokens = signer?.verify(identity, pod.metadata.annotations?.[ANNOTATION.mac]);
  return tokens && linked({ ...claimed, sandbox: { ...claimed.sandbox, tokens } });
}

/** The Pod as it was when this view of the sandbox was read, which a write is conditional on. */
export function claimOf(sandbox: Sandbox): ClaimedPod {
  const claimed = bySandbox.get(sandbox);
  if (!claimed) throw sandboxNotFound(sandbox.id, sandbox.ending);
  return claimed;
}

/** Of two Pods with one sandbox's record, the one with more moves has the sandbox. */
export function movesOf({ record }: ClaimedPod): number {
  return record.origin?.moves ?? 0;
}

function stateOf(phase: string, { pause }: ClaimRecord): Sandbox["state"] {
  if (phase === "starting") return phase;
  return pause ? "paused" : "running";
}

function linked(claimed: ClaimedPod): ClaimedPod {
  bySandbox.set(claimed.sandbox, claimed);
  return claimed;
}

/** With no `record`, of an idle Pod. */
export function placementOf(pod: Pod, record?: ClaimRecord): Placement {
  const { metadata, spec, status } = pod;
  const main = mainContainer(pod);
  const obstacle = obstacleOf(pod);
  return {
    name: metadata.name,
    uid: metadata.uid,
    node: spec.nodeName,
    address: status?.podIP,
    container: main?.name ?? "",
    images: intern(imagesOf(pod)),
    ports: intern(
      spec.containers
        .flatMap(({ ports = [] }) => ports)
        .map(({ name, containerPort }) => ({ name, port: containerPort })),
    ),
    imageId: imageIdOf(pod),
    scratch: main
      ? scratchMounts(spec, main).map(({ mountPath }) => posix.resolve("/", mountPath))
      : [],
    agentKey: metadata.annotations?.[ANNOTATION.agentKey],
    basePool: preloadOf(pod)?.pool,
    hasStarted: isSwapDone(
      pod,
      metadata.annotations?.[ANNOTATION.ending] ? {} : record?.idleImages,
    ),
    isReady: isPodReady(pod),
    isNodeLost: isNodeLost(pod),
    obstacle: obstacle && `${obstacle.reason}, ${obstacle.message}`,
    logsFrom: !record || record.isFirstUse ? 0 : record.claimedAt,
  };
}

/** Why a sandbox ended though nobody released it. */
function failureOf(pod: Pod, containerId: string | undefined): Ending | undefined {
  const { status, metadata } = pod;
  const disruption = podCondition(pod, "DisruptionTarget");
  const isDisrupted =
    disruption?.status === "True" && (metadata.deletionTimestamp || hasEnded(pod));
  if (status?.reason === "Evicted" || isDisrupted) {
    const message = `Its Pod was evicted: ${status?.message ?? disruption?.message}`;
    return { status: "Failed", reason: "Evicted", message };
  }
  if (metadata.deletionTimestamp) return ENDINGS.podDeleted;
  const exit = containerId ? exitOf(mainStatus(pod), containerId) : undefined;
  if (exit || !hasEnded(pod)) return exit;
  const { reason = "PodEnded", message = "Its Pod ended." } = status ?? {};
  return { status: "Failed", reason, message };
}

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
