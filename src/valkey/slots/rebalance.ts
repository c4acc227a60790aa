// Which slots go where.
import { SLOT_COUNT, type SlotRange, SlotSet } from "./slot-set.ts";

export interface Move {
  /** Undefined for slots that no shard has. */
  readonly from: number | undefined;
  readonly to: number;
  readonly ranges: readonly SlotRange[];
}

/**
 * An even layout over the first `shards` shards that moves as few slots as possible.
 * `current` has each shard's slots, with those of shards that are leaving at its end.
 */
export function evenLayout(current: readonly SlotSet[], shards: number): SlotSet[] {
  const own = Array.from({ length: shards }, (_, i) => current[i] ?? new SlotSet());
  const share = Math.floor(SLOT_COUNT / shards);
  // The odd slots cost no move where a shard has more than its share already.
  const hasSpare = own.map((slots) => Number(slots.size > share));
  const favoured = new Set(
    [...own.keys()]
      .sort((a, b) => (hasSpare[b] ?? 0) - (hasSpare[a] ?? 0))
      .slice(0, SLOT_COUNT % shards),
  );
  const quota = (shard: number): number => share + Number(favoured.has(shard));
  const kept = own.map((slots, shard) => slots.lowest(quota(shard)));
  let free = kept.reduce((rest, slots) => rest.minus(slots), SlotSet.all());
  return kept.map((slots, shard) => {
    const gained = free.lowest(quota(shard) - slots.size);
    free = free.minus(gained);
    return slots.union(gained);
  });
}

export function movesBetween(current: readonly SlotSet[], target: readonly SlotSet[]): Move[] {
  const moves: Move[] = [];
  for (const [to, wanted] of target.entries()) {
    let missing = wanted.minus(current[to] ?? new SlotSet());
    for (const [from, slots] of missing.size > 0 ? current.entries() : []) {
      const ranges = missing.intersect(slots).ranges();
      if (ranges.length > 0) moves.push({ from, to, ranges });
      missing = missing.minus(slots);
    }
    if (missing.size > 0) moves.push({ from: undefined, to, ranges: missing.ranges() });
  }
  return moves;
}
