// The order in which workloads start.
import { sortedEntries } from "../names.ts";
import { dependenciesOf } from "./references.ts";
import type { Registry, Workload } from "./schema.ts";

export interface GraphNode {
  readonly workload: Workload;
  readonly dependencies: readonly string[];
  /** 0 with no dependencies, and otherwise one more than the highest among them. */
  readonly stage: number;
}

export interface Graph {
  /** By stage, then by id. */
  readonly nodes: readonly GraphNode[];
  /** Each starts and ends with the same id. */
  readonly cycles: readonly (readonly string[])[];
}

/** Enough to act on, where a dense graph would have a cycle for nearly every edge. */
const MAX_CYCLES = 20;

/** Edges to ids that do not exist are left out. */
export function graphOf(workloads: Registry): Graph {
  const all = new Map(sortedEntries(workloads));
  const done = new Map<string, GraphNode>();
  const trail = new Set<string>();
  const cycles: string[][] = [];

  function visit(id: string): number {
    const workload = all.get(id);
    const known = done.get(id);
    if (!workload || known) return known?.stage ?? -1;
    if (trail.has(id)) {
      if (cycles.length < MAX_CYCLES)
        cycles.push([...[...trail].slice([...trail].indexOf(id)), id]);
      return -1;
    }
    trail.add(id);
    const dependencies = dependenciesOf(workload).filter((other) => all.has(other));
    const stage = 1 + Math.max(-1, ...dependencies.map(visit));
    trail.delete(id);
    done.set(id, { workload, dependencies, stage });
    return stage;
  }

  for (const id of all.keys()) visit(id);
  const nodes = [...all.keys()].flatMap((id) => done.get(id) ?? []);
  return { nodes: nodes.sort((a, b) => a.stage - b.stage), cycles };
}
