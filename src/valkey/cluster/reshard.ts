// The steps that move slots.

import { reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { OpenSlot } from "../protocol/cluster-nodes.ts";
import { compareVersions } from "../protocol/info.ts";
import { evenLayout, type Move, movesBetween } from "../slots/rebalance.ts";
import { countSlots, type SlotRange, SlotSet } from "../slots/slot-set.ts";
import { mebibytes } from "../steps/room.ts";
import type { ClusterDecision, ClusterInput } from "./step.ts";
import { type ClusterNode, type ClusterTopology, hasSlots, isPrimary } from "./topology.ts";

/** Keeps a step short, so that a failure elsewhere is not kept waiting. */
const LEGACY_SLOTS_PER_STEP = 1024;
const RANGES_PER_STEP = 512;

export function plannedMoves({ shards }: ClusterTopology, input: ClusterInput): Move[] {
  const current = shards.map(({ slots }) => slots);
  return movesBetween(current, input.slots?.map(SlotSet.of) ?? evenLayout(current, input.shards));
}

/** Keys may be on both sides of an open slot, so it is finished forwards and never rolled back. */
export function finishOpenSlots(
  topology: ClusterTopology,
  input: ClusterInput,
): ClusterDecision | undefined {
  const node = topology.nodes.find((it) => isPrimary(it) && it.myself.open.length > 0);
  if (!node) return undefined;
  const health = reconciling("Resharding", "Finishing slots that were left half moved.");
  const routes = node.myself.open.map((mark) => routeOf(node, mark, topology, input));
  const { from, to } = routes[0] ?? {};
  if (!from || !to || !topology.agreed) return { health };
  // In a shard with no slots yet, a silent Pod may be the one that has the keys moved so far.
  if (!hasSlots(to) && topology.shards[to.shard]?.members.some(({ server }) => !server))
    return { health };
  const slots = routes.filter((it) => it.from === from && it.to === to).map(({ slot }) => slot);
  if (from === to) return { health, step: { kind: "close", pod: node.pod, slots } };
  const ranges = SlotSet.of(slots.map((slot): SlotRange => [slot, slot])).ranges();
  return { health, step: { kind: "move", from: from.pod, to: to.pod, ranges, atomic: false } };
}

function routeOf(
  node: ClusterNode,
  { slot, direction, peer }: OpenSlot,
  topology: ClusterTopology,
  input: ClusterInput,
) {
  const owner = topology.shards.find(({ slots }) => slots.has(slot))?.primary;
  if (direction === "importing") return { slot, from: owner, to: node };
  if (owner !== node) return { slot, from: owner, to: owner };
  // The peer may have failed over since, and an older server's marks do not follow that.
  const importer = topology.nodes.find((it) =>
    it.myself.open.some((mark) => mark.slot === slot && mark.direction === "importing"),
  );
  const shard = importer?.shard ?? topology.byId.get(peer)?.shard ?? input.movingTo ?? node.shard;
  return { slot, from: node, to: topology.shards[shard]?.primary };
}

export function oneStepByKey(ranges: readonly SlotRange[]): SlotRange[] {
  return SlotSet.of(ranges).lowest(LEGACY_SLOTS_PER_STEP).ranges();
}

export function nextMove(
  moves: readonly Move[],
  topology: ClusterTopology,
  input: ClusterInput,
): ClusterDecision | undefined {
  const [move] = moves;
  const from = topology.shards[move?.from ?? -1]?.primary;
  const to = topology.shards[move?.to ?? -1]?.primary;
  if (!move || !from || !to) return undefined;
  const tooFull = wouldNotFit(moves, topology, input);
  if (tooFull) return { health: stalled("InsufficientMemory", tooFull) };
  if (compareVersions(from.server.version, to.server.version) !== 0) {
    const message = `Slots cannot move while ${from.pod} and ${to.pod} run different versions.`;
    return { health: reconciling("MixedVersions", message) };
  }
  // During an atomic move, Valkey 9.1 replays writes into the last database that it sent.
  const hasDatabases = input.hasDatabases || from.server.databases.some((index) => index > 0);
  const atomic = !hasDatabases && compareVersions(from.server.version, "9.0") >= 0;
  const ranges = atomic ? move.ranges : oneStepByKey(move.ranges);
  const failure = from.migrationFailure ? ` The last attempt failed: ${from.migrationFailure}` : "";
  return {
    health: reconciling(
      "Resharding",
      `Moving slots from shard ${move.from} to ${move.to}.${failure}`,
    ),
    step: {
      kind: "move",
      from: from.pod,
      to: to.pod,
      ranges: ranges.slice(0, RANGES_PER_STEP),
      atomic,
    },
  };
}

/** Takes a leaving shard's data to be spread evenly over its slots. */
function wouldNotFit(
  moves: readonly Move[],
  { shards }: ClusterTopology,
  input: ClusterInput,
): string | undefined {
  const bytesOf = ({ from = -1, ranges }: Move): number => {
    const source = from >= input.shards ? shards[from] : undefined;
    if (!source?.primary?.server.keys) return 0;
    return (source.primary.server.dataMemory * countSlots(ranges)) / source.slots.size;
  };
  for (const { index, primary } of shards) {
    const incoming = moves.reduce((sum, move) => sum + (move.to === index ? bytesOf(move) : 0), 0);
    const { usedMemory = 0, maxMemory = 0 } = primary?.server ?? {};
    if (incoming > 0 && maxMemory > 0 && usedMemory + incoming > maxMemory)
      return `The data would not fit in ${input.shards} shards: shard ${index} would pass its maxmemory of ${mebibytes(maxMemory)}. Raise that, or keep more shards.`;
  }
  return undefined;
}
