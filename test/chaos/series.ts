// Which steps a seed stands for.

const KINDS = [
  ...["shards", "shards", "shards", "replicas", "replicas", "restart"],
  ...["handover", "handover", "handover", "eviction", "eviction", "crash"],
] as const;
const KILL_SHARE = 0.25;
const KILL_WITHIN_MS = 3000;

export interface Step {
  /** `shards` and `replicas` add one, or take away the one that was added. Only a crash is unplanned. */
  readonly kind: (typeof KINDS)[number];
  /** From 0 to 1: which shard or Pod. */
  readonly pick: number;
  /** When davit is killed, from the step's start. */
  readonly killAfterMs: number | undefined;
}

export function seriesOf(seed: string, length: number, isCluster: boolean): Step[] {
  let count = 0;
  const random = () => Bun.hash.xxHash32(`${seed} ${count++}`) / 2 ** 32;
  const kinds = KINDS.filter((kind) => isCluster || kind !== "shards");
  return Array.from({ length }, () => ({
    kind: choose(kinds, random()),
    pick: random(),
    killAfterMs: random() < KILL_SHARE ? Math.floor(random() * KILL_WITHIN_MS) : undefined,
  }));
}

export function choose<T>(from: readonly T[], pick: number): T {
  const chosen = from[Math.floor(pick * from.length)];
  if (chosen === undefined) throw new Error("there is nothing to choose from");
  return chosen;
}
