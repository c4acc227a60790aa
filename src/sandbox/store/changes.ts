// The writes that move a Pod between phases, as plain data.

import type { Pod } from "../../kube/builtin.ts";
import { containerStatus } from "../../kube/pod-status.ts";
import { instant } from "../../lib/clock.ts";
import type { Ending, LifetimeChange, Sandbox, SandboxTerms } from "../model/sandbox.ts";
import { ANNOTATION, DO_NOT_EVICT, LABEL, TERMINAL_PREFIX } from "./marks.ts";
import { imagesOf, mainContainer, mainStatus, mapIn } from "./pods.ts";
import type { ClaimedPod, ClaimRecord } from "./record.ts";
import { RECORD_VERSION } from "./record.ts";
import type { Origin } from "./signer.ts";

/** `null` removes a key. */
export interface PodChange {
  readonly labels?: Record<string, string | null>;
  readonly annotations?: Record<string, string | null>;
  /** By container name. */
  readonly images?: Record<string, string>;
}

export interface ClaimStamp {
  readonly ticket: string;
  readonly startBy: number;
  readonly owner: string | undefined;
  /** Stands for the claim's Idempotency-Key. */
  readonly requestId: string | undefined;
}

/** What a new Pod of a pool is marked with. */
export function idleMarks(facts: { container: string; agentKey?: string; realImage?: string }) {
  const { container, agentKey, realImage } = facts;
  return {
    labels: { [LABEL.phase]: "idle" },
    /** These are part of its revision. */
    annotations: {
      ...(agentKey && { [ANNOTATION.agentKey]: agentKey }),
      ...(realImage && { [ANNOTATION.images]: JSON.stringify({ [container]: realImage }) }),
    },
    notes: { [ANNOTATION.container]: container, [ANNOTATION.unused]: "true" },
  };
}

/** A merge patch, strategic if it has images, that holds only if the Pod is still as it was read. */
export function patchOf(pod: Pod, { labels, annotations, images = {} }: PodChange): object {
  const containers = Object.entries(images).map(([name, image]) => ({ name, image }));
  const metadata = { resourceVersion: pod.metadata.resourceVersion, labels, annotations };
  if (containers.length === 0) return { metadata };
  // Without the order, the server moves the containers that a patch names to the front.
  const order = pod.spec.containers.map(({ name }) => ({ name }));
  return { metadata, spec: { containers, "$setElementOrder/containers": order } };
}

export function claimChange(
  pod: Pod,
  terms: SandboxTerms,
  stamp: ClaimStamp & { id: string; mac: string; now: number; origin?: Origin | undefined },
): PodChange {
  const { id, mac, ticket, now, startBy, owner, requestId, origin } = stamp;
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
    origin,
    isFirstUse: pod.metadata.annotations?.[ANNOTATION.unused] !== undefined,
    claimedAt: now,
    startBy,
    access: terms.access,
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
      [LABEL.phase]: swap ? "starting" : "running",
      [LABEL.key]: owner ?? null,
      [LABEL.request]: requestId ?? null,
      [LABEL.internet]: terms.internet ? "true" : null,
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

/** After a swap. The time that it took counts toward neither the deadline nor the idle timeout. */
export function runningChange({ pod, record, sandbox }: ClaimedPod, now: number): PodChange {
  const { deadline, createdAt } = sandbox;
  return {
    labels: { [LABEL.phase]: "running" },
    annotations: {
      [ANNOTATION.claim]: JSON.stringify({ ...record, containerId: mainStatus(pod)?.containerID }),
      [ANNOTATION.swap]: null,
      [ANNOTATION.lastActive]: instant(now),
      [ANNOTATION.deadline]: deadline === undefined ? null : instant(deadline + now - createdAt),
    },
  };
}

export function releaseChange(ending: Ending, now: number): PodChange {
  return {
    labels: { [LABEL.phase]: "stopping", [LABEL.internet]: null },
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
      ...removed([...record.labels, LABEL.id, LABEL.key, LABEL.request, LABEL.internet]),
      [LABEL.phase]: "idle",
    },
    annotations: removed([...record.annotations, ...terminals, ...Object.values(ofClaim)]),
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
