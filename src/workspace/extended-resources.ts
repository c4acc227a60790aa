// GPUs and other extended resources, which a class can ask for and a workload registry cannot.

import { type Deployment, Deployments } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Draft } from "../kube/resource.ts";
import type { Owner } from "../runtime/ownership/marks.ts";
import { nameOf, sortedEntries } from "../workloads/names.ts";
import { type Manifest, manifest, workloadOf } from "../workloads/observed.ts";
import { WorkloadCaches } from "../workloads/rollout/caches.ts";
import type { Workload } from "../workloads/spec/schema.ts";

type Counts = Readonly<Record<string, number>>;

export interface OwnerWithResources extends Owner {
  /** By workload id. */
  readonly extendedResources?: Readonly<Record<string, Counts>> | undefined;
}

/** Tells the workload what it has, which also makes a change of that a new revision. */
export function resourceVariables(counts: Counts | undefined): Workload["environment"] {
  const value = sortedEntries(counts)
    .map((entry) => entry.join("="))
    .join(",");
  return value ? { DAVIT_EXTENDED_RESOURCES: { kind: "literal", value } } : undefined;
}

/** Adds an owner's extended resources to its Deployments as they are written. */
export class ExtendingCaches extends WorkloadCaches {
  override apply(kube: KubeClient, item: Manifest, owner: OwnerWithResources): Promise<void> {
    const [, counts] =
      sortedEntries(owner.extendedResources).find(
        ([id]) => item.resource === Deployments && nameOf(id) === workloadOf(item.draft),
      ) ?? [];
    return super.apply(kube, counts ? extended(item.draft, counts) : item, owner);
  }
}

function extended(draft: Draft<Deployment>, counts: Counts): Manifest {
  const copy = structuredClone(draft);
  const [container] = copy.spec?.template.spec?.containers ?? [];
  const amounts = Object.fromEntries(sortedEntries(counts).map(([name, n]) => [name, String(n)]));
  if (copy.spec && container && Object.keys(amounts).length > 0) {
    const { requests, limits } = container.resources ?? {};
    container.resources = {
      requests: { ...requests, ...amounts },
      limits: { ...limits, ...amounts },
    };
    // A new Pod could wait for ever for the device that the old one holds.
    copy.spec.strategy = { type: "Recreate" };
  }
  return manifest(Deployments, copy);
}
