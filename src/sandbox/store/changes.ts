// The writes that move a Pod between phases, as plain data.

import type { Pod } from "../../kube/builtin.ts";
import { containerStatus } from "../../kube/pod-status.ts";
import type { OwnerReference } from "../../kube/resource.ts";
import { instant } from "../../lib/clock.ts";
import type { ResumeTerms } from "../model/pause.ts";
import { timeoutsAfter } from "../model/pause.ts";
import type {
  Ending,
  LifetimeChange,
  Network,
  Pause,
  Sandbox,
  SandboxTerms,
} from "../model/sandbox.ts";
import { runningMs } from "../model/sandbox.ts";
import { ANNOTATION, DO_NOT_EVICT, LABEL, TERMINAL_PREFIX, VOLUME_PREFIX } from "./marks.ts";
import { ownersWhileIdle } from "./owners.ts";
import {
  imagesOf,
  isUnused,
  mainContainer,
  mainStatus,
  mapIn,
  type Preload,
  phaseOf,
  withEgress,
} from "./pods.ts";
import type { ClaimedPod, ClaimRecord } from "./record.ts";
import { RECORD_VERSION } from "./record.ts";

/** `null` removes a key. */
export interface PodChange {
  readonly labels?: Record<string, string | null>;
  readonly annotations?: Record<string, string | null>;
  /** By container name. */
  readonly images?: Record<string, string>;
  readonly ownerReferences?: OwnerReference[];
}

export interface ClaimStamp {
  readonly ticket: string;
  readonly startBy: number;
  readonly owner: string | undefined;
  /** Stands for the claim's Idempotency-Key. */
  readonly requestId: string | undefined;
  /** It stays `starting`, and unrouted, until its files are in place. */
  readonly isRestoring?: boolean;
}

/** What a sandbox takes with it to its next Pod. */
export type Past = Pick<ClaimRecord, "origin" | "createdAt" | "turn" | "ranMs" | "usedBefore">;

/** What a new Pod of a pool is marked with. */
export function idleMarks(facts: {
  container: string;
  agentKey?: string;
  realImage?: string;
  preload?: Preload;
}) {
  const { container, agentKey, realImage, preload } = facts;
  return {
    labels: { [LABEL.phase]: "idle" },
    /** These are part of its revision. */
    annotations: {
      ...(agentKey && { [ANNOTATION.agentKey]: agentKey }),
      ...(realImage && { [ANNOTATION.images]: JSON.stringify({ [container]: realImage }) }),
      ...(preload && { [ANNOTATION.preload]: JSON.stringify(preload) }),
    },
    notes: { [ANNOTATION.container]: container, [ANNOTATION.unused]: "true" },
  };
}

/** For a Pod that is made for one claim, which then waits for it as for a swap. */
export function reservedMarks(container: string, claimNames: readonly string[]) {
  const volumes = Object.fromEntries(claimNames.map((name) => [VOLUME_PREFIX + name, "true"]));
  return {
    volumes,
    labels: { ...volumes, [LABEL.phase]: "starting" },
    annotations: { [ANNOTATION.swap]: JSON.stringify({ [container]: "" }) },
  };
}

export function preloadedChange(pod: Pod, problem: string | undefined): Record<string, string> {
  if (problem) return { [ANNOTATION.preloadProblem]: problem.slice(0, 1000) };
  return { [ANNOTATION.preloaded]: mainStatus(pod)?.containerID ?? "" };
}

/** A merge patch, strategic if it has images, that holds only if the Pod is still as it was read. */
export function patchOf(pod: Pod, { images = {}, ...marks }: PodChange): object {
  const containers = Object.entries(images).map(([name, image]) => ({ name, image }));
  const metadata = { resourceVersion: pod.metadata.resourceVersion, ...marks };
  if (containers.length === 0) return { metadata };
  // Without the order, the server moves the containers that a patch names to the front.
  const order = pod.spec.containers.map(({ name }) => ({ name }));
  return { metadata, spec: { containers, "$setElementOrder/containers": order } };
}

export function claimChange(
  pod: Pod,
  terms: SandboxTerms,
  stamp: ClaimStamp & { id: string; mac: string; now: number; past?: Past | undefined },
): PodChange {
  const { id, mac, ticket, now, startBy, owner, requestId, past, isRestoring } = stamp;
  const wanted = {
    ...mapIn(pod, ANNOTATION.images),
    ...(terms.image && { [mainContainer(pod)?.name ?? ""]: terms.image }),
    ...terms.containerImages,
  };
  const swap = swapChange(pod, wanted);
  const marks = Object.entries(DO_NOT_EVICT).filter(
    ([key]) => pod.metadata.annotations?.[key] === undefined,
  );
  const annotations = { ...Object.fromEntries(marks), ...terms.annotations };
  const claim: ClaimRecord = {
    version: RECORD_VERSION,
    ...past,
    isRestoring,
    policy: { lifetimeMs: terms.lifetimeMs, ...terms.policy },
    isFirstUse: isUnused(pod),
    claimedAt: now,
    startBy,
    access: terms.access,
    egress: terms.egress,
    options: terms.options as ClaimRecord["options"],
    ticket,
    containerId: swap ? undefined : mainStatus(pod)?.containerID,
    metadata: terms.metadata ?? {},
    idleImages: swap ? imagesOf(pod) : {},
    labels: Object.keys(terms.labels ?? {}),
    annotations: Object.keys(annotations),
  };
  return {
    images: swap?.images,
    labels: {
      ...terms.labels,
      [LABEL.id]: id,
      [LABEL.phase]: swap || isRestoring || phaseOf(pod) === "starting" ? "starting" : "running",
      [LABEL.key]: owner ?? null,
      [LABEL.request]: requestId ?? null,
      ...networkLabels(terms),
    },
    annotations: {
      ...annotations,
      ...swap?.annotations,
      [ANNOTATION.claim]: JSON.stringify(claim),
      [ANNOTATION.mac]: mac,
      [ANNOTATION.unused]: null,
      [ANNOTATION.idleTimeout]: terms.idleTimeout ?? null,
      [ANNOTATION.deadline]:
        terms.lifetimeMs === undefined ? null : instant(now + terms.lifetimeMs),
    },
  };
}

/** Undefined if the Pod has these images already. */
export function swapChange(pod: Pod, wanted: Record<string, string>): PodChange | undefined {
  const present = imagesOf(pod);
  const changed = Object.entries(wanted).filter(([name, image]) => present[name] !== image);
  if (changed.length === 0) return undefined;
  const replaced = changed.map(([name]) => [name, containerStatus(pod, name)?.containerID ?? ""]);
  return {
    images: Object.fromEntries(changed),
    annotations: { [ANNOTATION.swap]: JSON.stringify(Object.fromEntries(replaced)) },
  };
}

/** After a swap or a restore. The time that it took counts toward neither the deadline nor the idle timeout. */
export function runningChange({ pod, record, sandbox }: ClaimedPod, now: number): PodChange {
  const { deadline } = sandbox;
  const started = { ...record, containerId: mainStatus(pod)?.containerID, isRestoring: undefined };
  return {
    labels: { [LABEL.phase]: "running" },
    annotations: {
      [ANNOTATION.claim]: JSON.stringify(started),
      [ANNOTATION.swap]: null,
      [ANNOTATION.lastActive]: instant(now),
      [ANNOTATION.deadline]:
        deadline === undefined ? null : instant(deadline + now - record.claimedAt),
    },
  };
}

export function recordChange({ record }: ClaimedPod, fields: Partial<ClaimRecord>): PodChange {
  return { annotations: { [ANNOTATION.claim]: JSON.stringify({ ...record, ...fields }) } };
}

export function networkChange(claimed: ClaimedPod, network: Network): PodChange {
  return { ...recordChange(claimed, { egress: network.egress }), labels: networkLabels(network) };
}

function networkLabels({ internet, egress }: Network): Record<string, string | null> {
  return {
    [LABEL.internet]: internet ? "true" : null,
    [LABEL.egress]: null,
    ...(egress && withEgress(egress)),
  };
}

/** The timeouts come off the Pod, or a leader of the first release would end it by them. */
export function pauseChange(claimed: ClaimedPod, pause: Pause): PodChange {
  const { sandbox } = claimed;
  const fields = {
    pause: { ...pause },
    turn: sandbox.turn + 1,
    isFresh: !pause.hasMemory,
    ranMs: runningMs(sandbox, pause.at),
  };
  return {
    labels: { [LABEL.paused]: "true" },
    annotations: {
      ...recordChange(claimed, fields).annotations,
      [ANNOTATION.deadline]: null,
      [ANNOTATION.idleTimeout]: null,
    },
  };
}

export function resumeChange(claimed: ClaimedPod, asked: ResumeTerms, now: number): PodChange {
  const { sandbox } = claimed;
  const { lifetimeMs, idleTimeout } = timeoutsAfter(sandbox, asked);
  const isFresh = asked.fresh || !sandbox.pause?.hasMemory;
  return {
    labels: { [LABEL.paused]: null },
    annotations: {
      ...recordChange(claimed, {
        pause: undefined,
        turn: sandbox.turn + 1,
        isFresh,
        resumedAt: now,
      }).annotations,
      [ANNOTATION.lastActive]: instant(now),
      [ANNOTATION.deadline]: lifetimeMs === undefined ? null : instant(now + lifetimeMs),
      [ANNOTATION.idleTimeout]: idleTimeout ?? null,
    },
  };
}

export function releaseChange(ending: Ending, now: number): PodChange {
  return {
    labels: { [LABEL.phase]: "stopping", ...networkLabels({ internet: false }) },
    annotations: { [ANNOTATION.ending]: JSON.stringify({ ...ending, at: now }) },
  };
}

/** The id goes in the same write that makes the Pod idle. */
export function idleChange({ pod, record }: ClaimedPod): PodChange {
  const removed = (keys: string[]) => Object.fromEntries(keys.map((key) => [key, null]));
  const terminals = Object.keys(pod.metadata.annotations ?? {}).filter((key) =>
    key.startsWith(TERMINAL_PREFIX),
  );
  const { container: _, images: __, agentKey: ___, ...ofClaim } = ANNOTATION;
  return {
    labels: {
      ...removed([
        ...record.labels,
        LABEL.id,
        LABEL.key,
        LABEL.request,
        LABEL.internet,
        LABEL.egress,
        LABEL.paused,
      ]),
      [LABEL.phase]: "idle",
    },
    annotations: removed([...record.annotations, ...terminals, ...Object.values(ofClaim)]),
    ownerReferences: ownersWhileIdle(pod),
  };
}

/** The time of last use only moves forwards. Undefined if there is nothing to write. */
export function lifetimeChange(sandbox: Sandbox, change: LifetimeChange): PodChange | undefined {
  const { deadline, idleTimeout, lastActive = 0 } = change;
  const annotations = {
    ...(deadline !== undefined && {
      [ANNOTATION.deadline]: deadline === null ? null : instant(deadline),
    }),
    ...(idleTimeout !== undefined && { [ANNOTATION.idleTimeout]: idleTimeout }),
    ...(lastActive > sandbox.lastActive && { [ANNOTATION.lastActive]: instant(lastActive) }),
  };
  return Object.keys(annotations).length > 0 ? { annotations } : undefined;
}
