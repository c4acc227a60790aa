// Whether each shard has room for the slots that it is to get.
//
// A snapshot says how much a shard holds, but not in which slots: one hash tag can have it all. So
// the plan names the shards that the worst case would overfill, and only their sources are weighed.

import { type Health, stalled } from "../../runtime/controller/conditions.ts";
import type { Move } from "../slots/rebalance.ts";
import { listSlots, type SlotRange } from "../slots/slot-set.ts";
import { mebibytes } from "../steps/room.ts";
import type { ClusterInput, Intake } from "./step.ts";
import type { ClusterTopology } from "./topology.ts";

/** The part of a shard's data that is in each slot, by slot. They add up to 1, or to 0 if it is empty. */
export type SlotShares = Float64Array;

export function tightIntakes(
  moves: readonly Move[],
  { shards }: ClusterTopology,
  input: ClusterInput,
): Intake[] {
  return shards.flatMap(({ index, primary }) => {
    if (!primary?.server.maxMemory) return [];
    const { maxMemory, usedMemory, evicts } = primary.server;
    const sources = moves.flatMap(({ from = -1, to, ranges }) => {
      const source = shards[from]?.primary;
      // A cache fills whatever it is given, so a check would stop its scale-out halfway.
      const isSpreadingCache = evicts && !input.slots && from < input.shards;
      if (to !== index || !source?.server.keys || isSpreadingCache) return [];
      return [{ pod: source.pod, ranges, dataMemory: source.server.dataMemory }];
    });
    const atWorst = sources.reduce((sum, { dataMemory }) => sum + dataMemory, 0);
    const isTight = atWorst > 0 && usedMemory + atWorst > maxMemory;
    return isTight ? [{ shard: index, maxMemory, usedMemory, sources }] : [];
  });
}

export async function wouldNotFit(
  intakes: readonly Intake[],
  sharesOf: (pod: string) => Promise<SlotShares>,
): Promise<Health | undefined> {
  for (const { shard, maxMemory, usedMemory, sources } of intakes) {
    let incoming = 0;
    for (const { pod, ranges, dataMemory } of sources)
      incoming += dataMemory * shareOf(ranges, await sharesOf(pod));
    if (incoming > 0 && usedMemory + incoming > maxMemory) {
      const message = `Shard ${shard} would get about ${mebibytes(incoming)} and pass its maxmemory of ${mebibytes(maxMemory)}. Raise that, or give it fewer slots.`;
      return stalled("InsufficientMemory", message);
    }
  }
  return undefined;
}

function shareOf(ranges: readonly SlotRange[], shares: SlotShares): number {
  return listSlots(ranges).reduce((sum, slot) => sum + (shares[slot] ?? 0), 0);
}
