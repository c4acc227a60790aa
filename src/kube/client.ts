// Typed reads and writes, as plain JSON.
import {
  apiVersionOf,
  type Draft,
  type KubeObject,
  pathOf,
  type Ref,
  type Resource,
} from "./resource.ts";
import { type ApiRequest, hasStatus, type Transport } from "./transport.ts";

export const FIELD_MANAGER = "davit";
const PAGE_SIZE = 500;
const LIST_ATTEMPTS = 4;
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export interface ListOptions {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** The objects then hold only `apiVersion`, `kind` and `metadata`. */
  readonly metadataOnly?: boolean;
  readonly pageSize?: number;
}

export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
}

export interface WriteOptions {
  readonly subresource?: string;
  readonly fieldManager?: string;
  readonly dryRun?: boolean;
}

export interface DeleteOptions {
  /** Also fail with 409 if the object has changed since it was read. */
  readonly ifUnchanged?: boolean;
  readonly gracePeriodSeconds?: number;
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan";
}

export type JsonPatch = readonly {
  op: "add" | "remove" | "replace" | "test";
  path: string;
  value?: unknown;
}[];

/** What every request of a client is subject to. */
export interface Scope extends Pick<ApiRequest, "signal" | "guard" | "timeoutMs"> {
  /** Confines the client: a list or watch of all namespaces is then one of each of these. */
  readonly namespaces?: readonly string[] | undefined;
}

export class KubeClient {
  constructor(
    readonly transport: Transport,
    readonly scope: Scope = {},
  ) {}

  /** The same connection, with requests that also end with `scope.signal` and pass its guard. */
  within(scope: Scope): KubeClient {
    const outer = this.scope;
    return new KubeClient(this.transport, {
      signal: anyOf(outer.signal, scope.signal),
      timeoutMs: scope.timeoutMs ?? outer.timeoutMs,
      namespaces: scope.namespaces ?? outer.namespaces,
      guard: () => {
        outer.guard?.();
        scope.guard?.();
      },
    });
  }

  send(request: ApiRequest): Promise<Response> {
    const signal = anyOf(this.scope.signal, request.signal);
    return this.transport.send({ ...this.scope, ...request, signal });
  }

  /** Undefined only if the server says that there is no such object. */
  async get<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined> {
    try {
      return await this.#object(resource, { path: pathOf(resource, ref) });
    } catch (error) {
      // With no reason, the 404 is for the kind or from a proxy, and says nothing of the object.
      if (hasStatus(error, 404) && error.reason === "NotFound") return undefined;
      throw error;
    }
  }

  /** The namespaces that this list must be split into, if the client is confined. */
  namespacesOf(resource: Resource, { namespace }: ListOptions): readonly string[] | undefined {
    return resource.namespaced && !namespace ? this.scope.namespaces : undefined;
  }

  /** A Role can allow getting its own namespace, but not listing or watching it. */
  canWatch({ group, plural }: Resource): boolean {
    return !(this.scope.namespaces && group === "" && plural === "namespaces");
  }

  /** No Role covers a kind of the whole cluster, so a confined process goes without its objects. */
  isOutOfSight(resource: Resource): boolean {
    return !!this.scope.namespaces && !resource.namespaced && this.canWatch(resource);
  }

  async *pages<T extends KubeObject>(
    resource: Resource<T>,
    options: ListOptions = {},
  ): AsyncGenerator<Page<T>> {
    if (!this.canWatch(resource)) {
      yield await this.#ownNamespaces(resource, options);
      return;
    }
    for (const namespace of this.namespacesOf(resource, options) ?? [options.namespace])
      yield* this.#pages(resource, { ...options, namespace });
  }

  async #ownNamespaces<T extends KubeObject>(
    resource: Resource<T>,
    { labelSelector, fieldSelector }: ListOptions,
  ): Promise<Page<T>> {
    if (labelSelector || fieldSelector)
      throw new Error("a confined client cannot select namespaces");
    const names = this.scope.namespaces ?? [];
    const found = await Promise.all(names.map((name) => this.get(resource, { name })));
    return { items: found.filter((it) => it !== undefined), resourceVersion: "" };
  }

  async *#pages<T extends KubeObject>(
    resource: Resource<T>,
    options: ListOptions = {},
  ): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, fieldSelector, pageSize = PAGE_SIZE } = options;
    let next: string | undefined;
    do {
      const response = await this.send({
        path: pathOf(resource, { namespace }),
        query: { labelSelector, fieldSelector, limit: pageSize, continue: next },
        accept: options.metadataOnly ? acceptMetadata("PartialObjectMetadataList") : undefined,
      });
      const { items, metadata } = (await response.json()) as {
        items: T[] | null;
        metadata: { resourceVersion: string; continue?: string };
      };
      next = metadata.continue;
      const { resourceVersion } = metadata;
      yield { items: (items ?? []).map((item) => normalize(resource, item)), resourceVersion };
    } while (next);
  }

  /** It starts again if the server no longer has the snapshot that its pages come from. */
  async list<T extends KubeObject>(resource: Resource<T>, options?: ListOptions): Promise<T[]> {
    for (let attempt = 1; ; attempt++) {
      try {
        return (await Array.fromAsync(this.pages(resource, options))).flatMap(({ items }) => items);
      } catch (error) {
        if (!hasStatus(error, 410) || attempt >= LIST_ATTEMPTS) throw error;
      }
    }
  }

  create<T extends KubeObject>(
    resource: Resource<T>,
    draft: Draft<T>,
    options: WriteOptions = {},
  ): Promise<T> {
    const { namespace } = draft.metadata;
    return this.#write(resource, { namespace }, options, {
      method: "POST",
      body: typed(resource, draft),
    });
  }

  /** Conditional on the draft's resourceVersion, if it has one. */
  replace<T extends KubeObject>(
    resource: Resource<T>,
    draft: Draft<T>,
    options: WriteOptions = {},
  ): Promise<T> {
    return this.#write(resource, draft.metadata, options, {
      method: "PUT",
      body: typed(resource, draft),
    });
  }

  /** Server-side apply, forced. It takes over any object of that name: see `applyOwned`. */
  apply<T extends KubeObject>(
    resource: Resource<T>,
    draft: Draft<T>,
    options: WriteOptions = {},
  ): Promise<T> {
    return this.#write(resource, draft.metadata, options, {
      method: "PATCH",
      contentType: "application/apply-patch+yaml",
      query: { force: true },
      body: typed(resource, draft),
    });
  }

  /**
   * A list is a JSON Patch and an object a merge patch, in which `null` removes a key and
   * `metadata.resourceVersion` or `metadata.uid` is a condition. `strategic` merges lists by name.
   */
  patch<T extends KubeObject>(
    resource: Resource<T>,
    ref: Ref,
    patch: JsonPatch | object,
    options: WriteOptions & { strategic?: boolean } = {},
  ): Promise<T> {
    const type = Array.isArray(patch) ? "json" : options.strategic ? "strategic-merge" : "merge";
    const contentType = `application/${type}-patch+json`;
    return this.#write(resource, ref, options, { method: "PATCH", contentType, body: patch });
  }

  /** Deletes this very object, never a successor of the same name. False if it was gone. */
  async delete(
    resource: Resource,
    { metadata }: KubeObject,
    options: DeleteOptions = {},
  ): Promise<boolean> {
    const { ifUnchanged, gracePeriodSeconds, propagationPolicy = "Background" } = options;
    const resourceVersion = ifUnchanged ? metadata.resourceVersion : undefined;
    const preconditions = { uid: metadata.uid, resourceVersion };
    const body = { preconditions, gracePeriodSeconds, propagationPolicy };
    try {
      await (await this.send({ method: "DELETE", path: pathOf(resource, metadata), body })).bytes();
      return true;
    } catch (error) {
      if (hasStatus(error, 404) || (hasStatus(error, 409) && !ifUnchanged)) return false;
      throw error;
    }
  }

  /** Deletes this very Pod if its disruption budget has room. False if it has none now. */
  async evict(resource: Resource, { metadata }: KubeObject): Promise<boolean> {
    const { namespace, name, uid } = metadata;
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace, name },
      deleteOptions: { preconditions: { uid } },
    };
    const path = pathOf(resource, metadata, "eviction");
    try {
      await (await this.send({ method: "POST", path, body, noRetry: true })).bytes();
      return true;
    } catch (error) {
      if (hasStatus(error, 404, 409, 429)) return error.status === 404;
      throw error;
    }
  }

  #write<T extends KubeObject>(
    resource: Resource<T>,
    ref: Partial<Ref>,
    { subresource, fieldManager = FIELD_MANAGER, dryRun }: WriteOptions,
    request: Omit<ApiRequest, "path">,
  ): Promise<T> {
    const query = { ...request.query, fieldManager, dryRun: dryRun ? "All" : undefined };
    return this.#object(resource, { ...request, query, path: pathOf(resource, ref, subresource) });
  }

  async #object<T extends KubeObject>(resource: Resource<T>, request: ApiRequest): Promise<T> {
    return normalize(resource, (await (await this.send(request)).json()) as T);
  }
}

export function acceptMetadata(as: "PartialObjectMetadata" | "PartialObjectMetadataList"): string {
  return `application/json;as=${as};g=meta.k8s.io;v=v1,application/json`;
}

/** Names the kind, which lists leave out, and drops what is large and may hold Secret values. */
export function normalize<T extends KubeObject>(resource: Resource<T>, object: T): T {
  object.apiVersion = apiVersionOf(resource);
  object.kind = resource.kind;
  const { managedFields: _, ...metadata } = object.metadata as T["metadata"] & {
    managedFields?: unknown;
  };
  if (metadata.annotations && LAST_APPLIED in metadata.annotations) {
    const { [LAST_APPLIED]: _dropped, ...annotations } = metadata.annotations;
    Object.assign(metadata, { annotations });
  }
  object.metadata = metadata as T["metadata"];
  return object;
}

function typed(resource: Resource, draft: object): object {
  return { ...draft, apiVersion: apiVersionOf(resource), kind: resource.kind };
}

function anyOf(a: AbortSignal | undefined, b: AbortSignal | undefined): AbortSignal | undefined {
  return a && b ? AbortSignal.any([a, b]) : (a ?? b);
}
