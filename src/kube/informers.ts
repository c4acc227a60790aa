// One informer per kind and selector, however many controllers ask for it.
import type { KubeClient } from "./client.ts";
import { Informer, type InformerLog, type InformerOptions } from "./informer.ts";
import { type KubeObject, pathOf, type Resource } from "./resource.ts";

interface Shared {
  readonly informer: Informer<KubeObject>;
  readonly stop: AbortController;
  users: number;
}

export class Informers {
  readonly #kube: KubeClient;
  readonly #log: InformerLog;
  readonly #shared = new Map<string, Shared>();

  constructor(kube: KubeClient, log: InformerLog) {
    this.#kube = kube;
    this.#log = log;
  }

  /** The informer runs until the signals of all who asked for it have aborted. */
  watch<T extends KubeObject>(
    resource: Resource<T>,
    options: InformerOptions<T>,
    signal: AbortSignal,
  ): Informer<T> {
    if (signal.aborted) return this.#run(resource, options, signal);
    const { namespace, labelSelector, fieldSelector, metadataOnly, trim } = options;
    // What one user trims away, another may need.
    const key = trim
      ? crypto.randomUUID()
      : JSON.stringify([
          pathOf(resource, { namespace }),
          labelSelector,
          fieldSelector,
          !metadataOnly,
        ]);
    const shared = this.#shared.get(key) ?? this.#start(key, resource, options);
    shared.users++;
    const leave = (): void => {
      if (--shared.users > 0) return;
      this.#shared.delete(key);
      shared.stop.abort();
    };
    signal.addEventListener("abort", leave, { once: true });
    return shared.informer as unknown as Informer<T>;
  }

  #start<T extends KubeObject>(
    key: string,
    resource: Resource<T>,
    options: InformerOptions<T>,
  ): Shared {
    const stop = new AbortController();
    const informer = this.#run(resource, options, stop.signal);
    const shared = { informer: informer as unknown as Informer<KubeObject>, stop, users: 0 };
    this.#shared.set(key, shared);
    return shared;
  }

  #run<T extends KubeObject>(
    resource: Resource<T>,
    options: InformerOptions<T>,
    signal: AbortSignal,
  ): Informer<T> {
    const informer = new Informer(resource, options, this.#log);
    void informer.run(this.#kube.within({ signal }));
    return informer;
  }
}
