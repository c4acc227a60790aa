// Keeps a store equal to the API server's objects: list, watch, and start over when it must.
//
// A watch lags behind our own writes, so a reconcile that followed one could act on older state.
// `absorb` therefore puts a write's reply into the store at once and notes its key as ahead of the
// watch. Events and lists that are older than such an entry are skipped until the watch catches up.
import { backoffMs } from "../lib/clock.ts";
import type { KubeClient, ListOptions } from "./client.ts";
import {
  fullNameOf,
  isNewer,
  type KubeObject,
  keyOf,
  type Ref,
  type Resource,
} from "./resource.ts";
import { Store } from "./store.ts";
import { ApiError, hasStatus } from "./transport.ts";
import { type WatchEvent, watch } from "./watch.ts";

const WATCH_SECONDS = 30;

export interface InformerOptions<T> extends ListOptions {
  /** Cuts an object down to the fields in use before it is kept. */
  readonly trim?: (object: T) => T;
  /** The longest that one watch lasts, and so about the longest that silence goes unnoticed. */
  readonly watchSeconds?: number;
}

export interface InformerLog {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

export class Informer<T extends KubeObject> extends Store<T> {
  /** Why the store may be behind, in words for a user. Undefined while all is well. */
  problem: string | undefined;
  /** When the store was last known to be whole, in epoch milliseconds; 0 until the first list. */
  confirmedAt = 0;

  readonly #log: InformerLog;
  readonly #firstList = Promise.withResolvers<void>();
  readonly #firstAttempt = Promise.withResolvers<void>();
  /** Keys whose stored object came from our own write, and which the watch has yet to reach. */
  readonly #ahead = new Set<string>();
  #resourceVersion = "";

  constructor(
    readonly resource: Resource<T>,
    readonly options: InformerOptions<T>,
    log: InformerLog,
  ) {
    super((error) => log.error({ err: error, kind: resource.kind }, "A watch handler failed"));
    this.#log = log;
  }

  /** Until this is true, an object that is not in the store may exist all the same. */
  get synced(): boolean {
    return this.confirmedAt > 0;
  }

  /** Resolves after the first whole list; never, if the informer is stopped before that. */
  whenSynced(): Promise<void> {
    return this.#firstList.promise;
  }

  /** Resolves once it has synced, has a `problem`, or has been stopped. */
  whenSettled(): Promise<void> {
    return this.#firstAttempt.promise;
  }

  /**
   * Takes in the reply to our own write, so that the next pass does not act on older state.
   * The object must match this informer's selectors, or have matched them before the write.
   */
  absorb(written: T): void {
    const { resourceVersion } = written.metadata;
    const known = this.get(written.metadata)?.metadata.resourceVersion ?? "";
    if (!isNewer(resourceVersion, this.#resourceVersion) || !isNewer(resourceVersion, known))
      return;
    this.#ahead.add(keyOf(written.metadata));
    this.put(this.#kept(written));
  }

  /** Asks the API server about an object that the store lacks. For informers with no selector. */
  async getOrFetch(kube: KubeClient, ref: Ref): Promise<T | undefined> {
    const object = this.get(ref) ?? (await kube.get(this.resource, ref));
    if (object) this.absorb(object);
    return object;
  }

  /** Never gives up, until the client's signal aborts. */
  async run(kube: KubeClient): Promise<void> {
    const { signal } = kube.scope;
    const { clock } = kube.transport;
    let failures = 0;
    let mustList = true;
    while (!signal?.aborted) {
      try {
        if (mustList) await this.#list(kube);
        mustList = false;
        await this.#watch(kube);
        failures = 0;
      } catch (error) {
        if (signal?.aborted) break;
        const expired = hasStatus(error, 410);
        // 404: the kind went away. 504: our resourceVersion is from a future that was rolled back.
        mustList ||= expired || hasStatus(error, 404, 504);
        if (!expired) this.#report(error);
        if (!expired || failures > 0) await clock.sleep(backoffMs(failures, 250, 5000), signal);
        failures++;
      }
    }
    this.#firstAttempt.resolve();
  }

  async #list(kube: KubeClient): Promise<void> {
    const startedAt = kube.transport.clock.now();
    const listed = new Map<string, T>();
    let resourceVersion = "";
    // A list shows every write that came before it.
    this.#ahead.clear();
    for await (const page of kube.pages(this.resource, this.options)) {
      resourceVersion = page.resourceVersion;
      for (const item of page.items) listed.set(keyOf(item.metadata), this.#kept(item));
    }
    this.#resourceVersion = resourceVersion;
    for (const { metadata } of this.list()) {
      const key = keyOf(metadata);
      if (!listed.has(key) && !this.#isAhead(key, resourceVersion)) this.remove(key);
    }
    for (const [key, object] of listed) if (!this.#isAhead(key, resourceVersion)) this.put(object);
    this.#confirm(startedAt);
    this.#firstList.resolve();
    this.#firstAttempt.resolve();
  }

  async #watch(kube: KubeClient): Promise<void> {
    const longest = this.options.watchSeconds ?? WATCH_SECONDS;
    // Only its clean end proves a quiet watch, so the first one after a fault is short.
    const timeoutSeconds = this.problem ? 1 : Math.ceil(longest * (1 - Math.random() / 3));
    const options = { ...this.options, resourceVersion: this.#resourceVersion, timeoutSeconds };
    const { clock } = kube.transport;
    const startedAt = clock.monotonic();
    await watch(kube, this.resource, options, (event) => this.#take(event));
    this.#confirm(clock.now());
    // A server that is shutting down ends each watch at once.
    if (clock.monotonic() - startedAt < 500) await clock.sleep(500, kube.scope.signal);
  }

  #take({ type, object }: WatchEvent<T>): void {
    const { resourceVersion } = object.metadata;
    this.#resourceVersion = resourceVersion;
    if (type === "BOOKMARK") return;
    const key = keyOf(object.metadata);
    if (this.#isAhead(key, resourceVersion)) return;
    if (type === "DELETED") this.remove(key);
    else this.put(this.#kept(object));
  }

  #isAhead(key: string, of: string): boolean {
    if (!this.#ahead.has(key)) return false;
    if (isNewer(this.get(key)?.metadata.resourceVersion ?? "", of)) return true;
    this.#ahead.delete(key);
    return false;
  }

  #kept(object: T): T {
    const { apiVersion, kind, metadata } = object;
    const wanted = this.options.metadataOnly ? ({ apiVersion, kind, metadata } as T) : object;
    return this.options.trim?.(wanted) ?? wanted;
  }

  #confirm(at: number): void {
    this.confirmedAt = at;
    if (this.problem) this.#log.info({ resource: fullNameOf(this.resource) }, "Watching again");
    this.problem = undefined;
  }

  #report(error: unknown): void {
    const problem = explain(this.resource, error);
    if (problem !== this.problem) {
      this.#log.warn(
        { resource: fullNameOf(this.resource), problem },
        "Cannot watch; will keep trying",
      );
    }
    this.problem = problem;
    this.#firstAttempt.resolve();
  }
}

function explain(resource: Resource, error: unknown): string {
  if (error instanceof ApiError && error.status === 404) {
    return `the API server does not serve ${fullNameOf(resource)}: its CRD is not installed`;
  }
  return error instanceof Error ? error.message : String(error);
}
