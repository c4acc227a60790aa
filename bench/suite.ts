// What a suite is, and how it compares two things. A suite is a file in bench/suites/ that exports
// `measure`.

export interface SuiteOptions {
  /** The short form, which CI runs. Rows with no gate limit may be left out of it. */
  readonly gate: boolean;
}

export type Measure = (options: SuiteOptions) => Promise<Row[]>;

export type Bound = { readonly atLeast: number } | { readonly atMost: number };

export interface Series {
  readonly label: string;
  /** One figure for each round. */
  readonly values: readonly number[];
}

export interface Comparison {
  readonly name: string;
  readonly unit: string;
  /** The ratio is `of / to`, round by round. */
  readonly of: Series;
  readonly to: Series;
  readonly target?: Bound;
  /** Where the gate fails. Leave wide room for noise: a false alarm blocks every change. */
  readonly gate?: Bound;
}

export interface Row extends Comparison {
  readonly ratio: { readonly median: number; readonly min: number; readonly max: number };
}

export function compare(comparison: Comparison): Row {
  const { name, of, to } = comparison;
  const ratios = of.values.map((value, round) => value / (to.values[round] ?? Number.NaN));
  if (ratios.length === 0 || ratios.length !== to.values.length || ratios.some(Number.isNaN)) {
    throw new Error(`${name}: both sides need one figure for each round`);
  }
  const ratio = { median: median(ratios), min: Math.min(...ratios), max: Math.max(...ratios) };
  return { ...comparison, ratio };
}

/** A stated budget, such as a memory target, as the other side of a comparison. */
export function budget(value: number, rounds: number): Series {
  return { label: "budget", values: Array.from({ length: rounds }, () => value) };
}

/** Runs the contenders in turn, in an order that rotates, so that drift falls on all alike. */
export async function interleave<Name extends string, Result>(
  rounds: number,
  contenders: Record<Name, () => Result | Promise<Result>>,
): Promise<Record<Name, Result[]>> {
  const entries = Object.entries<() => Result | Promise<Result>>(contenders);
  const turns = entries.map(([name, run]) => ({ name, run, results: [] as Result[] }));
  for (let round = 0; round < rounds; round++) {
    const first = round % turns.length;
    for (const turn of [...turns.slice(first), ...turns.slice(0, first)]) {
      turn.results.push(await turn.run());
    }
  }
  const results = Object.fromEntries(turns.map((turn) => [turn.name, turn.results]));
  return results as Record<Name, Result[]>;
}

export function isWithin(value: number, bound: Bound): boolean {
  return "atLeast" in bound ? value >= bound.atLeast : value <= bound.atMost;
}

export function failsGate({ ratio, gate }: Row): boolean {
  return gate !== undefined && !isWithin(ratio.median, gate);
}

/**
 * For rows that stand close to their gate. A process can be slow for all its life, by what was
 * compiled when, so each attempt must start fresh ones. A real loss shows in all three.
 */
export async function untilPassed<Rows extends Row | Row[]>(
  attempt: () => Promise<Rows>,
): Promise<Rows> {
  for (let left = 3; ; left--) {
    const rows = await attempt();
    if (![rows].flat().some(failsGate) || left === 1) return rows;
  }
}

/** `fraction` is from 0 to 1. Interpolates between neighbours. */
export function percentile(values: readonly number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  const position = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(position)] ?? Number.NaN;
  const above = sorted[Math.ceil(position)] ?? Number.NaN;
  return below === above ? below : below + (above - below) * (position % 1);
}

export function median(values: readonly number[]): number {
  return percentile(values, 0.5);
}
