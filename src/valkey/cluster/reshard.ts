// The steps that move slots.

import { reconciling } from "../../runtime/controller/conditions.ts";
import type { OpenSlot } from "../protocol/cluster-nodes.ts";
import { compareVersions } from "../protocol/info.ts";
import { evenLayout, type Move, movesBetween } from "../slots/rebalance.ts";
import { type SlotRange, SlotSet } from "../slots/slot-set.ts";
import { tightIntakes } from "./intake.ts";
import type { ClusterDecision, ClusterInput } from "./step.ts";
import { type ClusterNode, type ClusterTopology, hasSlots, isPrimary } from "./topology.ts";

/** Keeps a step short, so that a failure elsewhere is not kept waiting. */
export const LEGACY_SLOTS_PER_STEP = 1024;
const RANGES_PER_STEP = 512;
const ATOMIC_ATTEMPTS = 3;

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
  if (input.slotsHeld)
    return { health: reconciling("WaitingForBackup", "Slots move once the backup is taken.") };
  if (compareVersions(from.server.version, to.server.version) !== 0) {
    const message = `Slots cannot move while ${from.pod} and ${to.pod} run different versions.`;
    return { health: reconciling("MixedVersions", message) };
  }
  // During an atomic move, Valkey 9.1 replays writes into the last database that it sent.
  const hasDatabases = input.hasDatabases || from.server.databases.some((index) => index > 0);
  const keepsFailing = from.failedMoves?.to === to.id && from.failedMoves.count >= ATOMIC_ATTEMPTS;
  const atomic = !hasDatabases && !keepsFailing && compareVersions(from.server.version, "9.0") >= 0;
  const ranges = atomic ? move.ranges : oneStepByKey(move.ranges);
  const failure =
    atomic && from.failedMoves ? ` The last attempt failed: ${from.failedMoves.message}` : "";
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
      tight: tightIntakes(moves, topology, input),
    },
  };
}
