// What is known of a cluster when a plan is made.

import type { Pod, Secret } from "../kube/builtin.ts";
import { hasEnded } from "../kube/pod-status.ts";
import type { Draft, KubeObject, OwnerReference, Resource } from "../kube/resource.ts";
import type { Owner } from "../runtime/ownership/marks.ts";
import { DEPENDS_ON_ANNOTATION, WORKLOAD_LABEL } from "./names.ts";

/** Whose the workloads are, and where they run. */
export interface WorkloadLocation {
  readonly owner: Owner;
  readonly namespace: string;
  /** For every object but volumes. Only an owner in the same namespace can give them. */
  readonly ownerReferences?: OwnerReference[] | undefined;
}

/** A Stack's new volumes look empty, and others may scale it. A workspace has neither rule. */
export function isStack({ owner }: Pick<WorkloadLocation, "owner">): boolean {
  return owner.kind === "Stack";
}

export interface Manifest<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  readonly draft: Draft<T>;
}

export function manifest<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>): Manifest {
  return { resource, draft };
}

export function workloadOf({
  metadata,
}: {
  metadata: { labels?: Record<string, string> };
}): string {
  return metadata.labels?.[WORKLOAD_LABEL] ?? "";
}

/** The names of the workloads that a Deployment or Job says it depends on. */
export function dependsOnOf({
  metadata,
}: {
  metadata: { annotations?: Record<string, string> };
}): string[] {
  return metadata.annotations?.[DEPENDS_ON_ANNOTATION]?.split(",").filter(Boolean) ?? [];
}

export class Observed {
  readonly #byName: Map<string, KubeObject>;
  readonly #pods: Map<string, Pod[]>;
  readonly #endedPods: Map<string, Pod[]>;

  constructor(
    /** The objects of one owner's workloads, in their namespace. */
    readonly objects: readonly KubeObject[] = [],
    pods: readonly Pod[] = [],
    /** The Secrets that values refer to, by name. One that is not here does not exist. */
    readonly secrets: ReadonlyMap<string, Secret> = new Map(),
  ) {
    this.#byName = new Map(objects.map((it) => [`${it.kind}/${it.metadata.name}`, it]));
    const running = pods.filter((pod) => !hasEnded(pod));
    this.#pods = Map.groupBy(running, workloadOf);
    this.#endedPods = Map.groupBy(pods.filter(hasEnded), workloadOf);
  }

  get<T extends KubeObject>({ kind }: Resource<T>, name: string): T | undefined {
    return this.#byName.get(`${kind}/${name}`) as T | undefined;
  }

  all<T extends KubeObject>({ kind }: Resource<T>): T[] {
    return this.objects.filter((object) => object.kind === kind) as T[];
  }

  podsOf(name: string): readonly Pod[] {
    return this.#pods.get(name) ?? [];
  }

  podsOfAllBut(names: ReadonlySet<string>): Pod[] {
    return [...this.#pods].flatMap(([name, pods]) => (names.has(name) ? [] : pods));
  }

  endedPodsOf(name: string): readonly Pod[] {
    return this.#endedPods.get(name) ?? [];
  }
}
