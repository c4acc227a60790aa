// The order in which workloads start.
import { sortedEntries } from "../names.ts";
import { declaresDependency, dependenciesOf } from "./references.ts";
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

/**
 * Edges to ids that do not exist are left out. Outputs are known in advance, so workloads that read
 * each other's need no order among them: only declared dependencies make a cycle.
 */
export function graphOf(workloads: Registry): Graph {
  const all = new Map(sortedEntries(workloads));
  const strict = ordered(all, dependenciesOf);
  if (strict.cycles.length === 0) return strict;
  const rings = ringsOf(new Map(strict.nodes.map((it) => [it.workload.id, it.dependencies])));
  return ordered(all, (workload) =>
    dependenciesOf(workload).filter(
      (id) => declaresDependency(workload, id) || rings.get(id) !== rings.get(workload.id),
    ),
  );
}

/** Gives the ids that can all reach each other one number, by Tarjan's algorithm. */
function ringsOf(edges: ReadonlyMap<string, readonly string[]>): Map<string, number> {
  const rings = new Map<string, number>();
  const places = new Map<string, number>();
  const open: string[] = [];
  function visit(id: string): number {
    if (rings.has(id)) return Number.POSITIVE_INFINITY;
    const known = places.get(id);
    if (known !== undefined) return known;
    const place = places.size;
    places.set(id, place);
    const depth = open.push(id) - 1;
    const lowest = Math.min(place, ...(edges.get(id) ?? []).map(visit));
    if (lowest === place) for (const member of open.splice(depth)) rings.set(member, place);
    return lowest;
  }
  for (const id of edges.keys()) visit(id);
  return rings;
}

function ordered(
  all: ReadonlyMap<string, Workload>,
  edgesOf: (workload: Workload) => string[],
): Graph {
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
    const dependencies = edgesOf(workload).filter((other) => all.has(other));
    const stage = 1 + Math.max(-1, ...dependencies.map(visit));
    trail.delete(id);
    done.set(id, { workload, dependencies, stage });
    return stage;
  }

  for (const id of all.keys()) visit(id);
  const nodes = [...all.keys()].flatMap((id) => done.get(id) ?? []);
  return { nodes: nodes.sort((a, b) => a.stage - b.stage), cycles };
}
