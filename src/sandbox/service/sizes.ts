// A sandbox's CPUs and memory: at least its pool's own limits, and at most the pool's `maxSize`.

import { parseQuantity } from "../../kube/quantity.ts";
import type { PoolTemplate, SandboxPool } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import type { WantedSize } from "../model/sandbox.ts";

type Bounds = Record<keyof WantedSize, { readonly min: number; readonly max: number }>;

/** What has no limit in the template has no bounds: Kubernetes cannot give a running Pod one. */
function boundsOf({ spec }: SandboxPool, template: PoolTemplate | undefined): Bounds {
  const limits = template?.template.spec.containers[0]?.resources?.limits;
  const between = (name: "cpu" | "memory") => {
    const min = parseQuantity(limits?.[name] ?? 0) ?? 0;
    return { min, max: min && Math.max(min, parseQuantity(spec.maxSize?.[name] ?? 0) ?? 0) };
  };
  return { cpus: between("cpu"), memory: between("memory") };
}

/** As near as the pool allows. Undefined if that is the pool's own size. */
export function nearestSize(
  asked: WantedSize | undefined,
  pool: SandboxPool,
  template: PoolTemplate | undefined,
): WantedSize | undefined {
  const bounds = boundsOf(pool, template);
  const [cpus, memory] = (["cpus", "memory"] as const).map((name) => {
    const amount = Math.min(asked?.[name] ?? 0, bounds[name].max);
    return amount > bounds[name].min ? amount : undefined;
  });
  return cpus || memory ? { cpus, memory } : undefined;
}

export function requireWithinBounds(
  asked: WantedSize | undefined,
  pool: SandboxPool,
  template: PoolTemplate | undefined,
): void {
  const { cpus, memory } = boundsOf(pool, template);
  const refuse = (most: string): never => {
    throw new SandboxError(
      "INVALID_REQUEST",
      `The pool ${pool.metadata.name} gives at most ${most}: see its spec.maxSize.`,
    );
  };
  if (cpus.max && (asked?.cpus ?? 0) > cpus.max) refuse(`${cpus.max} CPUs`);
  if (memory.max && (asked?.memory ?? 0) > memory.max) refuse(`${memory.max / 2 ** 20} MiB`);
}
