// The writes that move a Pod between phases, as plain data.
import type { Pod } from "../kube/builtin.ts";
import type { Access } from "../router/protocol.ts";
import { ANNOTATION, DO_NOT_EVICT, LABEL, TERMINAL_PREFIX } from "./marks.ts";
import {
  type Claim,
  type Ending,
  imagesOf,
  mainStatus,
  readTextMap,
  type Sandbox,
  statusOf,
} from "./sandbox.ts";

/** `null` removes a key. */
export interface PodChange {
  readonly labels?: Record<string, string | null>;
  readonly annotations?: Record<string, string | null>;
  /** By container name. */
  readonly images?: Record<string, string>;
}

export interface ClaimTerms {
  readonly access: Access;
  readonly internet: boolean;
  /** For the first container. `containerImages` outranks it. */
  readonly image?: string | undefined;
  readonly containerImages?: Record<string, string> | undefined;
  readonly labels?: Record<string, string> | undefined;
  readonly annotations?: Record<string, string> | undefined;
  readonly metadata?: Record<string, string> | undefined;
  /** Handed to the agent, and never written to the Pod. */
  readonly envVars?: Record<string, string> | undefined;
  readonly idleTimeout?: string | undefined;
  /** Gives the sandbox a deadline, which replaces the idle timeout. */
  readonly lifetimeMs?: number | undefined;
}

export interface ClaimStamp {
  readonly id: string;
  readonly mac: string;
  readonly ticket: string;
  readonly now: number;
  readonly startBy: number;
  readonly keyId: string | undefined;
  readonly requestId: string | undefined;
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

export function claimChange(pod: Pod, terms: ClaimTerms, stamp: ClaimStamp): PodChange {
  const { id, mac, ticket, now, startBy, keyId, requestId } = stamp;
  const wanted = {
    ...readTextMap(pod.metadata.annotations?.[ANNOTATION.images]),
    ...(terms.image && { [pod.spec.containers[0]?.name ?? ""]: terms.image }),
    ...terms.containerImages,
  };
  const swap = swapChange(pod, wanted);
  const marks = Object.entries(DO_NOT_EVICT).filter(
    ([key]) => pod.metadata.annotations?.[key] === undefined,
  );
  const annotations = { ...Object.fromEntries(marks), ...terms.annotations };
  const claim: Claim = {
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
      [LABEL.key]: keyId ?? null,
      [LABEL.request]: requestId ?? null,
      [LABEL.internet]: terms.internet ? "true" : null,
    },
    annotations: {
      ...annotations,
      ...swap?.annotations,
      [ANNOTATION.claim]: JSON.stringify(claim),
      [ANNOTATION.mac]: mac,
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
  const replaced = changed.map(([name]) => [name, statusOf(pod, name)?.containerID ?? ""]);
  return {
    images: Object.fromEntries(changed),
    annotations: { [ANNOTATION.swap]: JSON.stringify(Object.fromEntries(replaced)) },
  };
}

/** After a swap. The time that it took counts toward neither the deadline nor the idle timeout. */
export function runningChange({ pod, claim, deadline }: Sandbox, now: number): PodChange {
  return {
    labels: { [LABEL.phase]: "running" },
    annotations: {
      [ANNOTATION.claim]: JSON.stringify({ ...claim, containerId: mainStatus(pod)?.containerID }),
      [ANNOTATION.swap]: null,
      [ANNOTATION.lastActive]: instant(now),
      [ANNOTATION.deadline]:
        deadline === undefined ? null : instant(deadline + now - claim.claimedAt),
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
export function idleChange({ pod, claim }: Sandbox): PodChange {
  const removed = (keys: string[]) => Object.fromEntries(keys.map((key) => [key, null]));
  const terminals = Object.keys(pod.metadata.annotations ?? {}).filter((key) =>
    key.startsWith(TERMINAL_PREFIX),
  );
  const { revision: _, images: __, agentKey: ___, ...ofClaim } = ANNOTATION;
  return {
    labels: {
      ...removed([...claim.labels, LABEL.id, LABEL.key, LABEL.request, LABEL.internet]),
      [LABEL.phase]: "idle",
    },
    annotations: removed([...claim.annotations, ...terminals, ...Object.values(ofClaim)]),
  };
}

export function deadlineChange(deadline: number): PodChange {
  return { annotations: { [ANNOTATION.deadline]: instant(deadline) } };
}

/** Forwards only: undefined if the Pod has a later time. */
export function activityChange(sandbox: Sandbox, at: number): PodChange | undefined {
  return at > sandbox.lastActive
    ? { annotations: { [ANNOTATION.lastActive]: instant(at) } }
    : undefined;
}

export function instant(time: number): string {
  return new Date(time).toISOString();
}
