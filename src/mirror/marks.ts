// Which labels and annotations travel, and what davit notes on a mirror.
import { KUBEMIRROR, REFLECTOR, REPLICATOR } from "../kube/copies.ts";

import type { KubeObject } from "../kube/resource.ts";
import { MANAGED_BY_LABEL } from "../runtime/ownership/marks.ts";
import { isFields } from "./objects.ts";

export const RECORD_ANNOTATION = "davit.dev/mirror-record";

const RESERVED = ["davit.dev/", KUBEMIRROR, REFLECTOR, REPLICATOR];

/** On a copy, these would invite a deployment tool to prune it or claim it. */
const TRACKING =
  /^(([\w.-]+\.)?(argocd\.argoproj\.io|fluxcd\.io|helm\.sh|kapp\.k14s\.io|applyset\.kubernetes\.io)\/|app\.kubernetes\.io\/instance$|config\.k8s\.io\/owning-inventory$)/;

/** Kubernetes writes these for each object by itself. */
const ASSIGNED =
  /^((deployment|pv|volume|volume\.beta|batch)\.kubernetes\.io\/|deprecated\.daemonset\.|(controller-uid|job-name)$|kubectl\.kubernetes\.io\/last-applied-configuration$)/;

export function isReservedKey(key: string): boolean {
  return RESERVED.some((prefix) => key.startsWith(prefix));
}

export function isTrackingKey(key: string): boolean {
  return TRACKING.test(key) || key === MANAGED_BY_LABEL;
}

export function travels(key: string): boolean {
  return !isReservedKey(key) && !isTrackingKey(key) && !ASSIGNED.test(key);
}

export interface MirrorRecord {
  readonly dialect: string;
  readonly pull: boolean;
  /** Of what the source gave this mirror, so that metadata alone shows whether it is behind. */
  readonly hash: string;
  /** The keys that came from the source. Others' keys stay, or two controllers would fight. */
  readonly labels: readonly string[];
  readonly annotations: readonly string[];
}

export function recordOf({ metadata }: KubeObject): MirrorRecord | undefined {
  const text = metadata.annotations?.[RECORD_ANNOTATION];
  try {
    const record: unknown = text && JSON.parse(text);
    const isWhole =
      isFields(record) && Array.isArray(record.labels) && Array.isArray(record.annotations);
    return isWhole ? (record as unknown as MirrorRecord) : undefined;
  } catch {
    // An edited record is as good as none, and the next write replaces it.
    return undefined;
  }
}
