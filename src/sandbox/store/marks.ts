// The labels and annotations on sandbox Pods. They are all the state there is, and outlive davit.

export const LABEL = {
  pool: "davit.dev/sandbox-pool",
  id: "davit.dev/sandbox-id",
  phase: "davit.dev/sandbox-phase",
  /** Which tenant key claimed it. */
  key: "davit.dev/sandbox-key",
  /** A digest of the claim's Idempotency-Key. */
  request: "davit.dev/sandbox-request",
  /** Its phase stays `running`, since the first release would end a Pod in a phase that it does not know. */
  paused: "davit.dev/sandbox-paused",
  /** Selected by the NetworkPolicy that opens the internet. */
  internet: "davit.dev/sandbox-internet",
  /** In its place, a digest of the sandbox's own rules, which their NetworkPolicy has too. */
  egress: "davit.dev/sandbox-egress",
} as const;

export const ANNOTATION = {
  /** The name of the template's first container, which is the sandbox. */
  container: "davit.dev/container",
  /** Until its first claim. Without it, the Pod's log may hold another user's lines. */
  unused: "davit.dev/unused",
  /** The template's images as JSON, by container, when the Pod idles on another. */
  images: "davit.dev/images",
  /** Which version of the signing key the Pod's agent trusts. Absent if it has no agent. */
  agentKey: "davit.dev/agent-key",
  /** As JSON, the built template that is restored into the Pod while it is idle. */
  preload: "davit.dev/preload",
  /** The id of the container that has that template's files, or else why it has not. */
  preloaded: "davit.dev/preloaded",
  preloadProblem: "davit.dev/preload-problem",
  claim: "davit.dev/claim",
  mac: "davit.dev/claim-mac",
  /** As JSON, by name, the ids of the containers that an image swap is to replace. */
  swap: "davit.dev/swap",
  lastActive: "davit.dev/last-active",
  idleTimeout: "davit.dev/idle-timeout",
  deadline: "davit.dev/deadline",
  ending: "davit.dev/ending",
} as const;

/** Followed by the name of a PersistentVolumeClaim that the Pod mounts. */
export const VOLUME_PREFIX = "volume.davit.dev/";

export const SIGNING_SECRET = "davit-signing-key";

/** Followed by a digest of a token that opens the terminal once. */
export const TERMINAL_PREFIX = "terminal.davit.dev/";

/** On a pool, followed by a replica's id: the claims that wait there. */
export const DEMAND_PREFIX = "demand.davit.dev/";

/** The label and annotations of a replica's own Lease. */
export const REPLICA = {
  label: "davit.dev/sandbox-replica",
  question: "davit.dev/question",
  answer: "davit.dev/answer",
} as const;

/** Keeps node autoscalers from evicting a claimed Pod. */
export const DO_NOT_EVICT = {
  "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
  "karpenter.sh/do-not-disrupt": "true",
};

export function isReserved(key: string): boolean {
  return /(^|\.)davit\.dev\//.test(key) || key === "app.kubernetes.io/managed-by";
}
