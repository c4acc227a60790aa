// From one snapshot of a cluster to its next step.
//
// Nothing is carried from one step to the next, so davit can be killed anywhere and the spec can
// change on the way. Repairs come first. A planned change starts only once all nodes agree on the
// slots, and no slot moves while a replica lags.

import { ready, reconciling } from "../../runtime/controller/conditions.ts";
import type { Member } from "../servers/member.ts";
import type { Move } from "../slots/rebalance.ts";
import { countSlots, formatRanges, SLOT_COUNT } from "../slots/slot-set.ts";
import {
  describeRollout,
  type Group,
  handover,
  lagging,
  nextRestart,
  type RolloutStep,
  replaceStuck,
  shrink,
  successors,
  wantedSize,
} from "../steps/rollout.ts";
import { attachReplica, dataLost, forgetGhost, meetings, replaceFailed } from "./heal.ts";
import { finishOpenSlots, nextMove, plannedMoves } from "./reshard.ts";
import type { ClusterDecision, ClusterInput, Meeting } from "./step.ts";
import { type ClusterTopology, hasSlots, type Shard, topologyOf } from "./topology.ts";

export type { ClusterInput };

export interface ClusterPlan extends ClusterDecision {
  readonly meetings: readonly Meeting[];
  readonly shards: { index: number; primary: string | undefined; slots: string }[];
  /** Every slot is on a node that answers. */
  readonly covered: boolean;
  readonly slotsToMove: number;
}

export function planCluster(members: readonly Member[], input: ClusterInput): ClusterPlan {
  const topology = topologyOf(members, input.shards);
  const moves = plannedMoves(topology, input);
  const found = meetings(topology);
  return {
    ...(heal(topology, moves, input) ?? change(topology, moves, input, found.length === 0)),
    meetings: found,
    shards: topology.shards
      .filter((shard) => shard.members.length > 0)
      .map(({ index, primary, slots }) => ({
        index,
        primary: primary && hasSlots(primary) ? primary.pod : undefined,
        slots: formatRanges(slots.ranges()),
      })),
    covered: moves.every(({ from }) => from !== undefined),
    slotsToMove: moves.reduce((sum, { ranges }) => sum + countSlots(ranges), 0),
  };
}

function rollout(step: RolloutStep | undefined): ClusterDecision | undefined {
  return step && { health: describeRollout(step), step };
}

function firstOf<T, R>(items: readonly T[], find: (item: T) => R | undefined): R | undefined {
  return items.values().map(find).find(Boolean);
}

/** One shard's trouble does not hold up the repair of another. */
function heal(
  topology: ClusterTopology,
  moves: readonly Move[],
  input: ClusterInput,
): ClusterDecision | undefined {
  const failures = replaceFailed(topology, input);
  const decisions = [
    ...failures,
    rollout(replaceStuck(topology.members)),
    failures.length === 0 ? assignUnowned(topology, moves, input) : undefined,
    firstOf(topology.shards, (shard) => attachReplica(shard, topology, input)),
    forgetGhost(topology, input),
  ].filter((decision) => decision !== undefined);
  return decisions.find(({ step }) => step) ?? decisions[0];
}

function assignUnowned(
  topology: ClusterTopology,
  moves: readonly Move[],
  input: ClusterInput,
): ClusterDecision | undefined {
  const { unowned, members, shards } = topology;
  if (unowned.size === 0) return undefined;
  // A silent Pod may own them.
  const silent = members.find((m) => !m.server && (m.ordinal === 0 || input.durable || m.running));
  if (silent || members.length === 0) {
    const message = silent ? `${silent.pod} does not answer: ${silent.silence}.` : "Adding Pods.";
    return { health: reconciling("WaitingForPod", message) };
  }
  if (input.formed && !input.acceptDataLoss) return dataLost(unowned);
  const free = moves.filter(({ from }) => from === undefined);
  const health = reconciling("AssigningSlots", "Giving out the slots that have no owner.");
  if (free.reduce((sum, { ranges }) => sum + countSlots(ranges), 0) !== unowned.size)
    return { health };
  return (
    firstOf(free, ({ to, ranges }): ClusterDecision | undefined => {
      const pod = shards[to]?.primary?.pod;
      return pod === undefined ? undefined : { health, step: { kind: "assign", pod, ranges } };
    }) ?? { health }
  );
}

function groupOf({ index, primary, members, nodes }: Shard, input: ClusterInput): Group[] {
  if (!primary) return [];
  const inSync = nodes.filter((n) => n.myself.primaryId === primary.id && n.server.upstream?.up);
  const size = wantedSize(members, input.replicas, input.durable);
  return [{ shard: index, primary, members, inSync, size }];
}

/** The planned changes, none of which starts until the nodes agree. */
function change(
  topology: ClusterTopology,
  moves: readonly Move[],
  input: ClusterInput,
  inTouch: boolean,
): ClusterDecision {
  const settling = { health: reconciling("Settling", "Waiting for the nodes to agree.") };
  if (topology.nodes.some(({ migrating }) => migrating))
    return { health: reconciling("Resharding", "Moving slots.") };
  const open = finishOpenSlots(topology, input);
  if (open) return open;
  const owned = topology.shards.reduce((sum, { slots }) => sum + slots.size, 0);
  if (!topology.agreed || !inTouch || owned !== SLOT_COUNT) return settling;

  const isDrained = ({ index, slots }: Shard) => index >= input.shards && slots.size === 0;
  const staying = topology.shards.filter((shard) => !isDrained(shard));
  const groups = staying.flatMap((shard) => groupOf(shard, input));
  const local =
    firstOf(groups, (g) =>
      handover(
        g,
        successors(g).find(({ pod }) => pod === input.handoverTo),
      ),
    ) ?? firstOf(groups, shrink);
  if (local) return { health: describeRollout(local), step: local };

  const lag = firstOf(groups, (group) => lagging(group));
  if (lag) return { health: lag };
  const unstarted = staying.find(({ primary }) => !primary);
  if (unstarted)
    return { health: reconciling("WaitingForPod", `Shard ${unstarted.index} is starting.`) };
  const down = staying.flatMap(({ nodes }) => nodes).find(({ isDown }) => isDown);
  if (down) return { health: reconciling("Settling", `${down.pod} still answers CLUSTERDOWN.`) };
  return (
    rollout(nextRestart(groups, input.durable)) ??
    nextMove(moves, topology, input) ??
    firstOf(topology.shards.filter(isDrained), removeShard) ??
    (topology.absent.size > 0 || topology.members.some(({ outdated }) => outdated)
      ? settling
      : {
          health: ready(
            `All slots are served, by ${input.shards} shard${input.shards > 1 ? "s" : ""}.`,
          ),
        })
  );
}

/** It runs only while every other shard has its replicas in sync, and so a copy of what moved. */
function removeShard({ index, members }: Shard): ClusterDecision | undefined {
  if (members.length === 0) return undefined;
  const step = { kind: "shrink", shard: index, size: 0 } as const;
  const health = describeRollout(step);
  return members.every(({ terminating }) => terminating) ? { health } : { health, step };
}
