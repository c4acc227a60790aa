// Which server has the most data.
import { isLive, type LiveMember, type Member, tagValues } from "../servers/member.ts";
import type { PrimaryRecord } from "./kind.ts";

function highest(
  members: readonly LiveMember[],
  scores: (member: LiveMember) => number[],
): LiveMember | undefined {
  return members.toSorted((a, b) => {
    const left = scores(a);
    return (
      scores(b)
        .map((score, i) => score - (left[i] ?? 0))
        .find(Boolean) ?? 0
    );
  })[0];
}

/** Of the replicas that were in sync and have not restarted since. Their offsets are comparable. */
export function bestWitness(
  members: readonly Member[],
  record: PrimaryRecord,
): LiveMember | undefined {
  const witnesses = members
    .filter(isLive)
    .filter(({ pod, server }) => record.inSync.includes(pod) && server.upstream?.hasSynced);
  return highest(witnesses, (m) => [m.server.offset, Number(!m.terminating), Number(!m.outdated)]);
}

/** Offsets do not outlive a restart, so the volume that was last a primary's comes first. */
export function bestOfAll(
  members: readonly Member[],
  record: PrimaryRecord | undefined,
): LiveMember | undefined {
  const since = record?.since ?? 0;
  const primaryAt = ({ pod, server, wasPrimarySince }: LiveMember): number => {
    // Its predecessor may have marked its own volume within the same second.
    const onClaim = wasPrimarySince ? wasPrimarySince + 0.5 : 0;
    const noted = Math.max(Number(tagValues(server, "promoted")[0]) || 0, onClaim);
    return Math.max(noted > since ? noted : 0, pod === record?.pod ? since : 0);
  };
  return highest(members.filter(isLive), (member) => [
    Number(member.server.keys > 0),
    primaryAt(member),
    Number(record?.inSync.includes(member.pod) ?? false),
    member.server.offset,
    member.server.keys,
  ]);
}
