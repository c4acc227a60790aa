// Restarts and scale-in for a primary and its replicas, be they a shard or a failover set.

import { type Health, reconciling } from "../../runtime/controller/conditions.ts";
import { compareVersions } from "../protocol/info.ts";
import type { LiveMember, Member } from "../servers/member.ts";
import { isEmptyPrimary } from "../servers/member.ts";

/** A sync forks the primary, and writes can then double its memory. These are shares of its limit. */
const FORK_SAFE = 0.45;
/** Lower, so that the extra replica does not come and go with the memory in use. */
const FORK_SAFE_AGAIN = 0.35;

export interface Group {
  readonly shard: number;
  readonly primary: LiveMember;
  /** Every Pod, with the primary and those that are silent. */
  readonly members: readonly Member[];
  readonly inSync: readonly LiveMember[];
  /** The number of Pods that it should have. */
  readonly size: number;
}

export type RolloutStep =
  | { readonly kind: "restart"; readonly pod: string }
  | { readonly kind: "handover"; readonly from: string; readonly to: string }
  | { readonly kind: "shrink"; readonly shard: number; readonly size: number };

export function mayNotFork({ server, memoryLimit = Infinity }: Member, share = FORK_SAFE): boolean {
  return (server?.usedMemory ?? 0) > memoryLimit * share;
}

/** Whether a restart with no handover would lose nothing that the server holds. */
function outlivesRestart(member: Member, durable: boolean): boolean {
  return (durable && !member.isLosingVolume) || isEmptyPrimary(member);
}

/**
 * A restart gets one more replica for the length of it, if it would otherwise leave the data with
 * no copy, or with one that may not survive feeding the next.
 */
export function wantedSize(members: readonly Member[], replicas: number, durable: boolean): number {
  const size = replicas + 1;
  const kept = members.filter(({ ordinal }) => ordinal < size);
  const dropsCopy = kept.some((m) => m.outdated && m.running && !outlivesRestart(m, durable));
  if (!dropsCopy || replicas > 1) return size;
  const share = members.length > size ? FORK_SAFE_AGAIN : FORK_SAFE;
  return replicas === 0 || members.some((m) => mayNotFork(m, share)) ? size + 1 : size;
}

/** A Pod that cannot start on an old template holds nothing, and would block the mended one. */
export function replaceStuck(members: readonly Member[]): RolloutStep | undefined {
  const stuck = members.find((m) => m.outdated && !m.running && !m.server && !m.terminating);
  return stuck && { kind: "restart", pod: stuck.pod };
}

/** The replicas that can take over, best first. An older server may not read a newer one's data. */
export function successors({ primary, inSync, size }: Group): LiveMember[] {
  const rank = (m: LiveMember): number => Number(m.ordinal >= size) * 2 + Number(m.outdated);
  return inSync
    .filter((m) => !m.terminating && compareVersions(m.server.version, primary.server.version) >= 0)
    .sort((a, b) => rank(a) - rank(b) || b.server.offset - a.server.offset);
}

export function handover({ primary }: Group, to: Member | undefined): RolloutStep | undefined {
  return to && { kind: "handover", from: primary.pod, to: to.pod };
}

/** Why the group cannot spare a Pod now. */
export function lagging(group: Group, members = group.members): Health | undefined {
  const { primary, inSync, size } = group;
  for (const { pod, terminating, server, silence, ready } of members) {
    if (terminating) return reconciling("WaitingForPod", `${pod} is stopping.`);
    if (!server) return reconciling("WaitingForPod", `${pod} does not answer: ${silence}.`);
    if (pod !== primary.pod && !inSync.some((replica) => replica.pod === pod))
      return reconciling("Syncing", `${pod} is not yet in sync with ${primary.pod}.`);
    // A shard with no slots is never ready, and has nothing to lose.
    if (!ready && primary.server.cluster?.myself.slots.length !== 0)
      return reconciling("WaitingForPod", `${pod} is not ready yet.`);
  }
  return members.length < size ? reconciling("WaitingForPod", "Adding Pods.") : undefined;
}

/** Drops the Pods beyond the group's size, which need not be healthy, if the rest are. */
export function shrink(group: Group): RolloutStep | undefined {
  const { shard, primary, members, size } = group;
  const kept = members.filter(({ ordinal }) => ordinal < size);
  const hasSurplus = members.some((m) => m.ordinal >= size && !m.terminating);
  if (!hasSurplus || primary.ordinal >= size || lagging(group, kept)) return undefined;
  return { kind: "shrink", shard, size };
}

/** The replicas of all groups go first, and each primary after a handover. No group may lag. */
export function nextRestart(groups: readonly Group[], durable: boolean): RolloutStep | undefined {
  const replica = groups.flatMap(({ inSync }) => inSync).find(({ outdated }) => outdated);
  if (replica) return { kind: "restart", pod: replica.pod };
  const group = groups.find(({ primary, size }) => primary.outdated || primary.ordinal >= size);
  if (!group) return undefined;
  const { primary, members } = group;
  const needsNoHeir = members.length === 1 || (primary.outdated && isEmptyPrimary(primary));
  if (needsNoHeir && outlivesRestart(primary, durable))
    return { kind: "restart", pod: primary.pod };
  return handover(group, successors(group)[0]);
}

export function describeRollout(step: RolloutStep): Health {
  if (step.kind === "restart") return reconciling("Restarting", `Restarting ${step.pod}.`);
  if (step.kind === "shrink") return reconciling("ScalingIn", "Removing Pods that are not needed.");
  return reconciling("HandingOver", `Handing over from ${step.from} to ${step.to}.`);
}
