// A paused sandbox with no Pod: its record, which a SandboxSnapshot holds beside the key to its files.

import { z } from "zod";
import type { SandboxSnapshot } from "../kinds.ts";
import { type Sandbox, type SandboxTerms, totalUsage, type Usage } from "../model/sandbox.ts";
import type { Past } from "./changes.ts";
import { ANNOTATION } from "./marks.ts";
import { readJson, textMap } from "./pods.ts";
import type { ClaimedPod } from "./record.ts";
import {
  claimOf,
  egressRecord,
  movesOf,
  optionsRecord,
  originRecord,
  pauseRecord,
  policyRecord,
  usageRecord,
} from "./record.ts";
import { keyVersionOf, type Origin, type Signer } from "./signer.ts";

/** Like a claim's, it only ever gains optional fields. */
const pausedRecord = z.looseObject({
  /** As its next Pod is to have it. */
  origin: originRecord,
  owner: z.string().optional(),
  ticket: z.string(),
  turn: z.int(),
  pause: pauseRecord,
  policy: policyRecord,
  access: z.enum(["public", "private"]),
  internet: z.boolean(),
  egress: egressRecord.optional(),
  metadata: textMap,
  createdAt: z.number(),
  lastActive: z.number(),
  size: z.object({ cpus: z.number(), memory: z.number(), disk: z.number() }),
  options: optionsRecord.optional(),
  ranMs: z.number().optional(),
  usedBefore: usageRecord.optional(),
  /** What its claim asked of its Pod. */
  labels: textMap,
  annotations: textMap,
  containerImages: textMap,
});

export type PausedRecord = z.output<typeof pausedRecord>;

export interface StoredSandbox {
  readonly snapshot: SandboxSnapshot;
  readonly record: PausedRecord;
  readonly sandbox: Sandbox;
}

const bySandbox = new WeakMap<Sandbox, StoredSandbox>();

export function readPaused(spec: SandboxSnapshot["spec"]): PausedRecord | undefined {
  return readJson(pausedRecord, spec.record);
}

/** Of a snapshot whose MAC holds. */
export function readStored(snapshot: SandboxSnapshot, signer: Signer): StoredSandbox | undefined {
  const { metadata, spec } = snapshot;
  const record = readPaused(spec);
  const tokens = record && signer.tokens(spec.sandbox, record.origin);
  if (!tokens) return undefined;
  const { owner, ticket, turn, policy, access, internet, createdAt, lastActive, size } = record;
  const sandbox: Sandbox = {
    ...{ id: spec.sandbox, namespace: metadata.namespace, pool: spec.pool, tokens },
    ...{ owner, ticket, turn, policy, access, internet, createdAt, lastActive, size },
    metadata: record.metadata,
    egress: record.egress,
    options: record.options ?? {},
    ranMs: record.ranMs ?? 0,
    runningSince: record.pause.at,
    usedBefore: record.usedBefore,
    state: "paused",
    pause: { ...record.pause, hasMemory: false, problem: undefined },
    ...{ ending: undefined, deadline: undefined, idleTimeout: undefined, placement: undefined },
  };
  const stored = { snapshot, record, sandbox };
  bySandbox.set(sandbox, stored);
  return stored;
}

/** Undefined if this view of the sandbox was read from a Pod. */
export function storedOf(sandbox: Sandbox): StoredSandbox | undefined {
  return bySandbox.get(sandbox);
}

/** The record of a frozen sandbox, as its snapshot is to hold it. */
export function pausedRecordOf(frozen: Sandbox, inThisPod?: Usage): string {
  const { owner, ticket, turn, pause, policy, access, internet, egress } = frozen;
  const { metadata, createdAt, lastActive, size, options, ranMs } = frozen;
  const own = {
    ...{ owner, ticket, turn, pause, policy, access, internet, egress },
    ...{ metadata, createdAt, lastActive, size, options, ranMs },
    usedBefore: totalUsage(frozen.usedBefore, inThisPod),
  };
  return JSON.stringify({ ...own, ...podTermsOf(frozen), origin: nextOrigin(claimOf(frozen)) });
}

export function podTermsOf(
  sandbox: Sandbox,
): Pick<SandboxTerms, "labels" | "annotations" | "containerImages"> {
  const stored = storedOf(sandbox)?.record;
  if (stored)
    return {
      labels: stored.labels,
      annotations: stored.annotations,
      containerImages: stored.containerImages,
    };
  const {
    pod,
    record,
    sandbox: { placement },
  } = claimOf(sandbox);
  const pick = (map: Record<string, string> = {}, keep: (key: string) => boolean) =>
    Object.fromEntries(Object.entries(map).filter(([key]) => keep(key)));
  const isSwapped = (name: string) =>
    name !== placement.container &&
    name in record.idleImages &&
    record.idleImages[name] !== placement.images[name];
  return {
    labels: pick(pod.metadata.labels, (key) => record.labels.includes(key)),
    annotations: pick(pod.metadata.annotations, (key) => record.annotations.includes(key)),
    containerImages: pick(placement.images, isSwapped),
  };
}

export function pastOf(moving: Sandbox): Past {
  const origin = storedOf(moving)?.record.origin ?? nextOrigin(claimOf(moving));
  const { createdAt, ranMs, usedBefore } = moving;
  return { origin, createdAt, ranMs, usedBefore, turn: moving.turn + 1 };
}

function nextOrigin(claimed: ClaimedPod): Origin {
  const { uid, annotations } = claimed.pod.metadata;
  const first = claimed.record.origin ?? {
    uid,
    keyVersion: keyVersionOf(annotations?.[ANNOTATION.mac]),
  };
  return { ...first, moves: movesOf(claimed) + 1 };
}
