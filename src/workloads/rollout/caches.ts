// One cluster's caches of workload objects, and the writes that keep them in shape.

import {
  ConfigMaps,
  type Deployment,
  Deployments,
  type PersistentVolumeClaim,
  PersistentVolumeClaims,
  type Pod,
  Pods,
  type Secret,
  Secrets,
  Services,
} from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { Draft, KubeObject, Resource } from "../../kube/resource.ts";
import { SecretCache } from "../../kube/secret-cache.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import {
  identityOf,
  isOwnedBy,
  MANAGED,
  OWNER_ANNOTATION,
  type Owner,
} from "../../runtime/ownership/marks.ts";
import { Jobs } from "../jobs.ts";
import { WORKLOAD_LABEL } from "../names.ts";
import { type Manifest, Observed, type WorkloadLocation, workloadOf } from "../observed.ts";
import { createClaim } from "./claims.ts";

/** What every registry renders to. A stack adds its routes. */
export const WORKLOAD_KINDS: readonly Resource[] = [
  Deployments,
  Services,
  ConfigMaps,
  Secrets,
  PersistentVolumeClaims,
];

/** Selects what a `WorkloadCaches` needs. Other parts' Pods may be many, and have caches of their own. */
export function workloadSelector(resource: Resource): string {
  return resource === Pods ? `${MANAGED},${WORKLOAD_LABEL}` : MANAGED;
}

interface Cache {
  readonly informer: Informer<KubeObject>;
  ownedBy(identity: string): KubeObject[];
}

export class WorkloadCaches {
  readonly #caches = new Map<string, Cache>();
  readonly #secrets: SecretCache;
  /** The version that satisfied each manifest. It spares a digest when a manifest is used again. */
  readonly #applied = new WeakMap<Manifest, string>();

  /** `watch` gives an informer of at least davit's own objects; for Secrets, of their metadata. */
  constructor(
    readonly watch: (resource: Resource) => Informer<KubeObject>,
    readonly signal: AbortSignal,
  ) {
    for (const resource of [...WORKLOAD_KINDS, Pods]) this.add(resource);
    this.#secrets = new SecretCache(this.#cache(Secrets.kind).informer as Informer<Secret>);
  }

  get informers(): Informer<KubeObject>[] {
    return [...this.#caches.values()].map(({ informer }) => informer);
  }

  has({ kind }: Resource): boolean {
    return this.#caches.has(kind);
  }

  add(resource: Resource): Informer<KubeObject> {
    const informer = this.watch(resource);
    const ownersOf = (object: KubeObject) =>
      workloadOf(object) ? [object.metadata.annotations?.[OWNER_ANNOTATION] ?? ""] : [];
    this.#caches.set(resource.kind, { informer, ownedBy: informer.index(ownersOf, this.signal) });
    return informer;
  }

  /** From the caches alone: the workloads' own Secrets come without their values. */
  cached(location: WorkloadLocation): Observed {
    const { objects, pods } = this.#owned(location);
    return new Observed(objects, pods);
  }

  async observe(
    kube: KubeClient,
    location: WorkloadLocation,
    secrets: ReadonlyMap<string, Secret>,
  ): Promise<Observed> {
    const own = this.#owned(location).objects.filter(({ kind }) => kind === Secrets.kind);
    const names = own.map(({ metadata }) => metadata.name);
    const read = await this.#secrets.readAll(kube, location.namespace, names);
    const { objects, pods } = this.#owned(location);
    const others = objects.filter(({ kind }) => kind !== Secrets.kind);
    return new Observed([...others, ...read.values()], pods, secrets);
  }

  async apply(kube: KubeClient, manifest: Manifest, owner: Owner): Promise<void> {
    const { resource, draft } = manifest;
    const cache = this.#cache(resource.kind).informer;
    const present = cache.get(draft.metadata)?.metadata.resourceVersion;
    if (present && present === this.#applied.get(manifest)) return;
    const applied = await applyOwned(kube, resource, draft, { owner, cache, ownsLists: true });
    this.#applied.set(manifest, applied.metadata.resourceVersion);
  }

  async createClaim(
    kube: KubeClient,
    draft: Draft<PersistentVolumeClaim>,
    owner: Owner,
  ): Promise<PersistentVolumeClaim> {
    const claim = await createClaim(kube, draft, owner);
    this.#cache(PersistentVolumeClaims.kind).informer.absorb(claim);
    return claim;
  }

  async stop(kube: KubeClient, { metadata }: Deployment): Promise<void> {
    const patch = { metadata: { uid: metadata.uid }, spec: { replicas: 0 } };
    this.#cache(Deployments.kind).informer.absorb(await kube.patch(Deployments, metadata, patch));
  }

  async delete(kube: KubeClient, object: KubeObject): Promise<void> {
    // A Job that has succeeded since it was cached must stay, or it would run again.
    const ifUnchanged = object.kind === Jobs.kind;
    await kube.delete(this.#cache(object.kind).informer.resource, object, { ifUnchanged });
  }

  #owned({ owner, namespace }: WorkloadLocation): { objects: KubeObject[]; pods: Pod[] } {
    const identity = identityOf(owner);
    const all = [...this.#caches.values()]
      .flatMap((cache) => cache.ownedBy(identity))
      .filter((object) => object.metadata.namespace === namespace && isOwnedBy(object, owner));
    return {
      objects: all.filter(({ kind }) => kind !== Pods.kind),
      pods: all.filter(({ kind }) => kind === Pods.kind) as Pod[],
    };
  }

  #cache(kind: string): Cache {
    const cache = this.#caches.get(kind);
    if (cache) return cache;
    throw new Stall("KindNotServed", `The cluster does not serve ${kind}. Install its CRD.`);
  }
}
