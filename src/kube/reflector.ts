// Keeps part of a store equal to the API server's objects: list, watch, and start over when it must.
//
// A watch lags behind our own writes, so a reconcile that followed one could act on older state.
// `absorb` therefore puts a write's reply into the store at once and notes its key as ahead of the
// watch. Events and lists that are older than such an entry are skipped until the watch catches up.
import { backoffMs } from "../lib/clock.ts";
import type { KubeClient, ListOptions } from "./client.ts";
import { fullNameOf, isNewer, type KubeObject, keyOf, type Resource } from "./resource.ts";
import { ApiError, hasStatus } from "./transport.ts";
import { type WatchEvent, watch } from "./watch.ts";

const WATCH_SECONDS = 30;
/** For what a confined client cannot watch. */
const POLL_MS = 5000;

export interface ReflectorOptions extends ListOptions {
  /** The longest that one watch lasts, and so about the longest that silence goes unnoticed. */
  readonly watchSeconds?: number;
}

/** The store, as far as a reflector needs it. */
export interface Sink<T> {
  get(key: string): T | undefined;
  list(): T[];
  /** Cuts an object down to what is kept of it. */
  trim(object: T): T;
  put(object: T): void;
  remove(key: string): void;
  /** `problem` or `confirmedAt` has been set. */
  changed(): void;
}

export class Reflector<T extends KubeObject> {
  problem: string | undefined;
  confirmedAt = 0;

  /** Keys whose stored object came from our own write, and which the watch has yet to reach. */
  readonly #ahead = new Set<string>();
  readonly #waiting = new Map<() => void, string>();
  #resourceVersion = "";

  constructor(
    readonly resource: Resource<T>,
    readonly options: ReflectorOptions,
    readonly sink: Sink<T>,
  ) {}

  covers({ metadata }: T): boolean {
    const { namespace } = this.options;
    return !namespace || !this.resource.namespaced || namespace === metadata.namespace;
  }

  absorb(written: T): void {
    const { resourceVersion } = written.metadata;
    const known = this.sink.get(keyOf(written.metadata))?.metadata.resourceVersion ?? "";
    if (!isNewer(resourceVersion, this.#resourceVersion) || !isNewer(resourceVersion, known))
      return;
    this.#ahead.add(keyOf(written.metadata));
    this.sink.put(this.sink.trim(written));
  }

  isLatestEvent({ metadata }: T): boolean {
    return metadata.resourceVersion === this.#resourceVersion;
  }

  async whenWatched({ metadata }: T, signal: AbortSignal): Promise<void> {
    if (!isNewer(metadata.resourceVersion, this.#resourceVersion)) return;
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const giveUp = (): void => reject(signal.reason);
    this.#waiting.set(resolve, metadata.resourceVersion);
    signal.addEventListener("abort", giveUp);
    await promise.finally(() => {
      this.#waiting.delete(resolve);
      signal.removeEventListener("abort", giveUp);
    });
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
        mustList = !kube.canWatch(this.resource);
        await (mustList ? clock.sleep(POLL_MS, signal) : this.#watch(kube));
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
  }

  async #list(kube: KubeClient): Promise<void> {
    const startedAt = kube.transport.clock.now();
    const listed = new Map<string, T>();
    let resourceVersion = "";
    // A list shows every write that came before it.
    this.#ahead.clear();
    for await (const page of kube.pages(this.resource, this.options)) {
      resourceVersion = page.resourceVersion;
      for (const item of page.items) listed.set(keyOf(item.metadata), this.sink.trim(item));
    }
    this.#advanceTo(resourceVersion);
    for (const { metadata } of this.sink.list().filter((it) => this.covers(it))) {
      const key = keyOf(metadata);
      if (!listed.has(key) && !this.#isAhead(key, resourceVersion)) this.sink.remove(key);
    }
    for (const [key, object] of listed)
      if (!this.#isAhead(key, resourceVersion)) this.sink.put(object);
    this.#confirm(startedAt);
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
    this.#advanceTo(resourceVersion);
    if (type === "BOOKMARK") return;
    const key = keyOf(object.metadata);
    if (this.#isAhead(key, resourceVersion)) return;
    if (type === "DELETED") this.sink.remove(key);
    else this.sink.put(this.sink.trim(object));
  }

  /** Those who wait go on only after the caller has changed the store. */
  #advanceTo(resourceVersion: string): void {
    this.#resourceVersion = resourceVersion;
    for (const [resolve, wanted] of this.#waiting) if (!isNewer(wanted, resourceVersion)) resolve();
  }

  #isAhead(key: string, of: string): boolean {
    if (!this.#ahead.has(key)) return false;
    if (isNewer(this.sink.get(key)?.metadata.resourceVersion ?? "", of)) return true;
    this.#ahead.delete(key);
    return false;
  }

  #confirm(at: number): void {
    this.confirmedAt = at;
    this.problem = undefined;
    this.sink.changed();
  }

  #report(error: unknown): void {
    this.problem = explain(this.resource, error);
    this.sink.changed();
  }
}

function explain(resource: Resource, error: unknown): string {
  if (error instanceof ApiError && error.status === 404) {
    return `the API server does not serve ${fullNameOf(resource)}: its CRD is not installed`;
  }
  return error instanceof Error ? error.message : String(error);
}
