// The next step for a group of Sentinels. What they monitor is each failover set's business.
import { type Health, ready, reconciling } from "../../runtime/controller/conditions.ts";
import type { ReplyFields } from "../protocol/replies.ts";
import type { Member } from "../servers/member.ts";
import { describeRollout, type RolloutStep, replaceStuck } from "../steps/rollout.ts";

export interface Sentinel extends Member {
  readonly monitors: readonly ReplyFields[];
}

export function planSentinels(
  sentinels: readonly Sentinel[],
  size: number,
): { health: Health; step?: RolloutStep } {
  const take = (step: RolloutStep) => ({ health: describeRollout(step), step });
  const stuck = replaceStuck(sentinels);
  if (stuck) return take(stuck);
  const kept = sentinels.filter(({ ordinal }) => ordinal < size);
  const late = kept.find(({ server, ready, terminating }) => !server || !ready || terminating);
  if (late) {
    const why = late.silence ? `does not answer: ${late.silence}` : "is not ready yet";
    return { health: reconciling("WaitingForPod", `${late.pod} ${why}.`) };
  }
  if (sentinels.some(({ ordinal, terminating }) => ordinal >= size && !terminating))
    return take({ kind: "shrink", shard: 0, size });
  const outdated = kept.find((sentinel) => sentinel.outdated);
  if (!outdated) return { health: ready(`${size} Sentinels are running.`) };

  // A new Pod knows nothing, so the next goes only when the last has learnt what the rest know.
  const names = new Set(kept.flatMap(({ monitors }) => monitors.map(({ name }) => name)));
  const isTaught = ({ monitors }: Sentinel): boolean =>
    monitors.length === names.size &&
    monitors.every((it) => Number(it["num-other-sentinels"]) >= size - 1);
  if (kept.every(isTaught)) return take({ kind: "restart", pod: outdated.pod });
  return { health: reconciling("Syncing", "Waiting for every Sentinel to know every monitor.") };
}
