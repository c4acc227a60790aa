// A store that follows the API server: through one reflector, or one for each namespace of a
// confined client.
import type { KubeClient } from "./client.ts";
import { Reflector, type ReflectorOptions, type Sink } from "./reflector.ts";
import { fullNameOf, type KubeObject, type Ref, type Resource } from "./resource.ts";
import { Store } from "./store.ts";

export interface InformerOptions<T> extends ReflectorOptions {
  /** Cuts an object down to the fields in use before it is kept. */
  readonly trim?: (object: T) => T;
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
  readonly #sink: Sink<T> = {
    get: (key) => this.get(key),
    list: () => this.list(),
    trim: (object) => this.#kept(object),
    put: (object) => this.put(object),
    remove: (key) => this.remove(key),
    changed: () => this.#sumUp(),
  };
  #reflectors: Reflector<T>[];

  constructor(
    readonly resource: Resource<T>,
    readonly options: InformerOptions<T>,
    log: InformerLog,
  ) {
    super((error) => log.error({ err: error, kind: resource.kind }, "A watch handler failed"));
    this.#log = log;
    this.#reflectors = [new Reflector(resource, options, this.#sink)];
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
    this.#reflectorOf(written)?.absorb(written);
  }

  /** Resolves once the store shows every write that came before this one. */
  async whenWatched(written: T, signal: AbortSignal): Promise<void> {
    await this.#reflectorOf(written)?.whenWatched(written, signal);
  }

  /** In a handler: whether the watch brought this change, and not a list or `absorb`. */
  isLatestEvent(object: T): boolean {
    return !!this.#reflectorOf(object)?.isLatestEvent(object);
  }

  /** Asks the API server about an object that the store lacks. For informers with no selector. */
  async getOrFetch(kube: KubeClient, ref: Ref): Promise<T | undefined> {
    if (kube.isOutOfSight(this.resource)) return undefined;
    const object = this.get(ref) ?? (await kube.get(this.resource, ref));
    if (object) this.absorb(object);
    return object;
  }

  /** Never gives up, until the client's signal aborts. */
  async run(kube: KubeClient): Promise<void> {
    const { resource, options } = this;
    if (kube.isOutOfSight(resource)) {
      this.confirmedAt = kube.transport.clock.now();
      this.#firstList.resolve();
      return this.#firstAttempt.resolve();
    }
    const confinedTo = kube.namespacesOf(resource, options);
    if (confinedTo)
      this.#reflectors = confinedTo.map(
        (namespace) => new Reflector(resource, { ...options, namespace }, this.#sink),
      );
    await Promise.all(this.#reflectors.map((reflector) => reflector.run(kube)));
    this.#firstAttempt.resolve();
  }

  #reflectorOf(object: T): Reflector<T> | undefined {
    return this.#reflectors.find((it) => it.covers(object));
  }

  #kept(object: T): T {
    const { apiVersion, kind, metadata } = object;
    const wanted = this.options.metadataOnly ? ({ apiVersion, kind, metadata } as T) : object;
    return this.options.trim?.(wanted) ?? wanted;
  }

  /** The store is as whole as its least whole part. */
  #sumUp(): void {
    const problem = this.#reflectors.find((it) => it.problem)?.problem;
    const resource = fullNameOf(this.resource);
    if (problem && problem !== this.problem)
      this.#log.warn({ resource, problem }, "Cannot watch; will keep trying");
    if (!problem && this.problem) this.#log.info({ resource }, "Watching again");
    this.problem = problem;
    this.confirmedAt = Math.min(...this.#reflectors.map(({ confirmedAt }) => confirmedAt));
    if (this.synced) this.#firstList.resolve();
    if (this.synced || problem) this.#firstAttempt.resolve();
  }
}
