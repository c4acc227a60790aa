// One cluster that runs workspaces or has their Gateway. Each kind is watched from its first use.

import { Secrets, Services } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { type Discovery, discover } from "../../kube/discovery.ts";
import type { Informer, InformerOptions } from "../../kube/informer.ts";
import {
  apiVersionOf,
  fullNameOf,
  type KubeObject,
  pathOf,
  type Resource,
} from "../../kube/resource.ts";
import { MANAGED } from "../../runtime/ownership/marks.ts";
import type { Syncing } from "../../runtime/part.ts";
import { type WorkloadCaches, workloadSelector } from "../../workloads/rollout/caches.ts";
import { ExtendingCaches } from "../extended-resources.ts";

const SYNC_WAIT_MS = 10_000;
const DISCOVERY_MAX_AGE_MS = 5000;

export class ClusterUnreachable extends Error {}

export interface ClusterOptions {
  /** Its requests and watches end with this client's signal. */
  readonly kube: KubeClient;
  readonly signal: AbortSignal;
  readonly isLocal: boolean;
  watch<T extends KubeObject>(
    resource: Resource<T>,
    options: InformerOptions<T>,
    until: AbortSignal,
  ): Informer<T>;
  onChange(object: KubeObject, isGone: boolean): void;
}

export class Cluster {
  readonly #informers = new Map<
    string,
    { informer: Informer<KubeObject>; stop: AbortController }
  >();
  #workloadCaches: WorkloadCaches | undefined;
  #discovery: { result: Promise<Discovery>; at: number } | undefined;

  constructor(readonly options: ClusterOptions) {}

  /** Changes whenever one of its watches breaks or mends. */
  get problems(): string {
    return [...this.#informers.values()]
      .map(({ informer }) => (informer.problem ? "!" : ""))
      .join("");
  }

  /** All objects of a kind, current. */
  async cache<T extends KubeObject>(
    resource: Resource<T>,
    options: InformerOptions<T> = {},
  ): Promise<Informer<T>> {
    const informer = this.#watch(resource, options);
    await this.#awaitSync([informer as unknown as Informer<KubeObject>]);
    return informer;
  }

  /** davit's own objects of a kind. A kind has one watch, so do not also ask for all of it. */
  managed<T extends KubeObject>(resource: Resource<T>): Promise<Informer<T>> {
    return this.cache(resource, { labelSelector: MANAGED });
  }

  async workloadCaches(): Promise<WorkloadCaches> {
    const optionsFor = (resource: Resource) => {
      // Routes may lead to Services that are not ours. At home, all parts share one view of Secrets.
      if (resource === Services) return {};
      if (resource !== Secrets) return { labelSelector: workloadSelector(resource) };
      return { metadataOnly: true, labelSelector: this.options.isLocal ? undefined : MANAGED };
    };
    this.#workloadCaches ??= new ExtendingCaches(
      (it) => this.#watch(it, optionsFor(it)),
      this.options.signal,
    );
    await this.#awaitSync(this.#workloadCaches.informers);
    return this.#workloadCaches;
  }

  /** The kind in the version that this cluster prefers. Asked again while it is missing or broken. */
  async served<T extends KubeObject>(resource: Resource<T>): Promise<Resource<T> | undefined> {
    const known = this.#discovery && findKind(await this.#discovery.result, resource);
    const watched = known && this.#informers.get(pathOf(known));
    if (known && !watched?.informer.problem) return known;
    if (!this.#discovery || Date.now() - this.#discovery.at > DISCOVERY_MAX_AGE_MS) {
      const result = discover(this.options.kube);
      this.#discovery = { result, at: Date.now() };
      result.catch(() => {
        this.#discovery = undefined;
      });
    }
    const found = findKind(await this.#discovery.result, resource);
    if (known && found?.version !== known.version) {
      watched?.stop.abort();
      this.#informers.delete(pathOf(known));
    }
    return found;
  }

  #watch<T extends KubeObject>(resource: Resource<T>, options: InformerOptions<T>): Informer<T> {
    const known = this.#informers.get(pathOf(resource));
    if (known) return known.informer as unknown as Informer<T>;
    const stop = new AbortController();
    const until = AbortSignal.any([stop.signal, this.options.signal]);
    const informer = this.options.watch(resource, options, until);
    informer.subscribe((next, previous) => {
      const object = next ?? previous;
      if (object) this.options.onChange(object, !next);
    }, until);
    this.#informers.set(pathOf(resource), {
      informer: informer as unknown as Informer<KubeObject>,
      stop,
    });
    return informer;
  }

  async #awaitSync(informers: readonly Informer<KubeObject>[]): Promise<void> {
    const { clock, server } = this.options.kube.transport;
    const isSettled = ({ synced, problem }: Syncing) => synced || problem;
    if (!informers.every(isSettled))
      await clock.waitUpTo(SYNC_WAIT_MS, Promise.all(informers.map((it) => it.whenSettled())));
    const problem = informers.find((informer) => informer.problem)?.problem;
    if (problem || !informers.every(({ synced }) => synced))
      throw new ClusterUnreachable(problem ?? `the API server at ${server} does not answer`);
  }
}

export function findKind<T extends KubeObject>(
  { resources, stale }: Discovery,
  wanted: Resource<T>,
): Resource<T> | undefined {
  const found = resources.find((it) => fullNameOf(it) === fullNameOf(wanted));
  if (found) return { ...wanted, version: found.version };
  if ([...stale].some((it) => it.startsWith(`${wanted.group}/`)))
    throw new Error(`the API server cannot say just now whether it serves ${apiVersionOf(wanted)}`);
  return undefined;
}

/** A cluster for the length of one pass. */
export interface ClusterLink {
  /** From `clusterRef` or the annotation. Undefined for davit's own. */
  readonly name: string | undefined;
  readonly cluster: Cluster;
  readonly kube: KubeClient;
}

export interface WorkspaceClusters {
  /** Runs the workloads. */
  readonly target: ClusterLink;
  /** Has the Gateway. Often the same. */
  readonly gateway: ClusterLink;
}
