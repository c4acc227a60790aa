// Where a sandbox is, given all the Pods and snapshots that carry its id.
//
// It changes places in steps, and a replica may die after any of them, so the answer follows from
// what is written alone. A Pod that is still being restored into, or has handed its files over,
// does not have the sandbox. A whole snapshot does, unless a Pod has it at the same turn or later.

import { ENDINGS } from "../model/sandbox.ts";
import { type ClaimedPod, movesOf } from "./record.ts";
import type { StoredSandbox } from "./stored.ts";

export function whereabouts(
  pods: readonly ClaimedPod[],
  stored: readonly StoredSandbox[],
): ClaimedPod | StoredSandbox | undefined {
  const [pod] = pods.filter(hasSandbox).sort((a, b) => movesOf(b) - movesOf(a));
  const [snapshot] = stored
    .filter(({ snapshot }) => snapshot.spec.sha256)
    .sort((a, b) => b.sandbox.turn - a.sandbox.turn);
  if (!pod || !snapshot) return pod ?? snapshot;
  return isOutdatedBy(pod, snapshot) ||
    (pod.sandbox.turn === snapshot.sandbox.turn && !pod.sandbox.ending)
    ? pod
    : snapshot;
}

/** For good: the sandbox has run since, or was ended on purpose. A frozen Pod that is lost is neither. */
export function isOutdatedBy(pod: ClaimedPod, { sandbox: stored }: StoredSandbox): boolean {
  const { turn, ending } = pod.sandbox;
  const isEnded = turn === stored.turn && !!ending && ending.status !== "Failed";
  return hasSandbox(pod) && (turn > stored.turn || isEnded);
}

/** Pods and snapshots come by two watches. True if one shows a step that the other has yet to. */
export function isBetweenWatches(
  before: ClaimedPod | StoredSandbox,
  pods: readonly ClaimedPod[],
  stored: readonly StoredSandbox[],
): boolean {
  if (!("pod" in before))
    return pods.some(
      ({ pod, sandbox }) => pod.metadata.uid === before.snapshot.spec.resumedIn && !sandbox.ending,
    );
  return pods.some(isStored) && stored.some(({ sandbox }) => sandbox.turn === before.sandbox.turn);
}

export function isStored({ sandbox }: ClaimedPod): boolean {
  return sandbox.ending?.reason === ENDINGS.stored.reason;
}

export function isResuming({ record }: ClaimedPod): boolean {
  return !!record.isRestoring && !!record.origin;
}

function hasSandbox(pod: ClaimedPod): boolean {
  return !isResuming(pod) && !isStored(pod);
}
