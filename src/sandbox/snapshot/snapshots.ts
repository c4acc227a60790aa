// What users can do with snapshots: take, list and delete them, and start sandboxes from them.

import type { Caller } from "../../http/keys/key-store.ts";
import { instant } from "../../lib/clock.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import type { SandboxSnapshot } from "../kinds.ts";
import { notRunning, SandboxError } from "../model/errors.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { OnProgress, Snapshot } from "../model/snapshot.ts";
import { namespaceFor } from "../service/catalog.ts";
import type { CreateRequest, SandboxService } from "../service/sandboxes.ts";
import { podTermsOf } from "../store/stored.ts";
import { MAX_TRANSFER_MS, type SaveOptions, type SnapshotStorage } from "./storage.ts";

export interface SnapshotRequest {
  /** The caller expects its processes too. */
  readonly memory: boolean;
  readonly onProgress?: OnProgress | undefined;
}

export interface ForkRequest
  extends SnapshotRequest,
    Pick<CreateRequest, "lifetimeMs" | "maxWaitMs"> {
  readonly count: number;
}

/** A snapshot's id or name. */
export interface SnapshotRef {
  readonly snapshot: string;
  readonly namespace?: string | undefined;
}

export class Snapshots {
  constructor(
    readonly sandboxes: SandboxService,
    readonly storage: SnapshotStorage,
    readonly stopping: AbortSignal,
  ) {}

  /** It goes on when its caller hangs up, and is then in the list. */
  async take(
    caller: Caller,
    id: string,
    request: SnapshotRequest & { name?: string | undefined },
  ): Promise<Snapshot> {
    const sandbox = await this.sandboxes.get(caller, id);
    return viewOf(
      await this.#save(sandbox, request, {
        purpose: "Snapshot",
        name: request.name,
        signal: this.stopping,
      }),
    );
  }

  /** Newest first. */
  list(
    caller: Caller,
    filter: {
      namespace?: string | undefined;
      sandboxId?: string | undefined;
      name?: string | undefined;
    },
  ): Snapshot[] {
    const { sandboxId, name } = filter;
    return this.#visible(namespaceFor(caller, filter.namespace))
      .map(viewOf)
      .filter(
        (it) =>
          (!sandboxId || it.sandboxId === sandboxId) &&
          (!name || it.name === name || it.id === name),
      );
  }

  /** Sandboxes that were started from it run on. */
  async delete(caller: Caller, ref: SnapshotRef): Promise<void> {
    const { kube, cache } = this.sandboxes.store;
    const { metadata, spec } = await this.#find(caller, ref);
    // With those that it replaced, or one of them would take its name back.
    for (const it of cache.snapshots.inNamespace(metadata.namespace))
      if (
        it.metadata.uid === metadata.uid ||
        (spec.name && it.spec.name === spec.name && it.spec.sha256)
      )
        await cache.snapshots.discard(kube, it);
  }

  /** From this replica's memory alone. */
  isKnown(caller: Caller, ref: SnapshotRef): boolean {
    return !!this.#known(caller, ref);
  }

  async start(
    caller: Caller,
    ref: SnapshotRef,
    request: Omit<CreateRequest, "pool">,
    signal: AbortSignal,
    onProgress?: OnProgress,
  ): Promise<PlacedSandbox> {
    const snapshot = await this.#find(caller, ref);
    const options = { ...request.options, template: snapshot.spec.name ?? snapshot.metadata.name };
    return this.startFrom(caller, snapshot, { ...request, options }, signal, onProgress);
  }

  /** Each fork succeeds or fails by itself. */
  async fork(
    caller: Caller,
    id: string,
    request: ForkRequest,
    signal: AbortSignal,
  ): Promise<PromiseSettledResult<PlacedSandbox>[]> {
    const { kube, cache, clock } = this.sandboxes.store;
    const source = await this.sandboxes.get(caller, id);
    // In case this replica dies before it can delete the snapshot.
    const expiresAt = instant(clock.now() + 2 * MAX_TRANSFER_MS);
    const snapshot = await this.#save(source, request, { purpose: "Fork", expiresAt, signal });
    const { access, internet, egress, metadata, pause, options } = source;
    const hasDeadline = pause?.hadDeadline ?? source.deadline !== undefined;
    const lifetimeMs = request.lifetimeMs ?? (hasDeadline ? source.policy.lifetimeMs : undefined);
    const { labels, containerImages } = podTermsOf(source);
    const terms = {
      ...{
        access,
        internet,
        egress,
        metadata,
        options,
        labels,
        containerImages,
        lifetimeMs,
        maxWaitMs: request.maxWaitMs,
      },
      idleTimeout: pause?.idleTimeout ?? source.idleTimeout,
      policy: { ...source.policy, lifetimeMs },
    };
    const restored = Array.from({ length: request.count }, () => 0);
    const total = (snapshot.spec.size ?? 0) * request.count;
    const forks = await Promise.allSettled(
      restored.map((_, i) =>
        this.startFrom(caller, snapshot, terms, signal, ({ bytes }) => {
          restored[i] = bytes;
          request.onProgress?.({ bytes: restored.reduce((sum, it) => sum + it), total });
        }),
      ),
    );
    await cache.snapshots.discard(kube, snapshot).catch(() => undefined);
    return forks;
  }

  async #save(
    sandbox: Sandbox,
    { memory, onProgress }: SnapshotRequest,
    options: Omit<SaveOptions, "kube">,
  ): Promise<SandboxSnapshot> {
    const {
      store: { kube },
      catalog,
    } = this.sandboxes;
    const { spec } = catalog.pools.get({ namespace: sandbox.namespace, name: sandbox.pool }) ?? {};
    this.storage.required();
    if (sandbox.state === "starting") throw notRunning(sandbox);
    if (spec?.recycle === "InPlace")
      throw new SandboxError(
        "INVALID_REQUEST",
        `The pool ${sandbox.pool} has recycle: InPlace, and snapshots need Replace.`,
      );
    if (memory && !spec?.snapshots?.contents)
      throw new SandboxError(
        "MEMORY_NOT_KEPT",
        `davit saves files, and not memory. Ask for files only, or set spec.snapshots.contents: Files on the pool ${sandbox.pool} to say that they are enough.`,
      );
    return this.storage.seal(
      kube,
      await this.storage.upload(sandbox, { ...options, kube, onProgress }),
    );
  }

  async startFrom(
    caller: Caller,
    snapshot: SandboxSnapshot,
    request: Omit<CreateRequest, "pool">,
    signal: AbortSignal,
    onProgress?: OnProgress,
  ): Promise<PlacedSandbox> {
    if (request.image)
      throw new SandboxError(
        "INVALID_REQUEST",
        "A snapshot lies over its own image, so no other can be asked for.",
      );
    const where = { pool: snapshot.spec.pool, namespace: snapshot.metadata.namespace };
    const restore = this.storage.restoreOf(snapshot, onProgress);
    return this.sandboxes.create(
      caller,
      { ...request, ...where, needsAgent: true, restore },
      signal,
    );
  }

  async #find(caller: Caller, ref: SnapshotRef): Promise<SandboxSnapshot> {
    const { kube, cache } = this.sandboxes.store;
    const namespace = namespaceFor(caller, ref.namespace);
    // Another replica may have taken it, or a newer one of its name, a moment ago.
    const isSure = this.#known(caller, ref)?.metadata.name === ref.snapshot;
    if (!isSure && dnsLabel.optional().safeParse(namespace).success)
      await cache.snapshots.refresh(kube, namespace);
    const found = this.#known(caller, ref);
    if (found) return found;
    throw new SandboxError(
      "SNAPSHOT_NOT_FOUND",
      `The snapshot "${ref.snapshot.slice(0, 128)}" was not found.`,
    );
  }

  /** An id is found in any namespace that the caller sees, and a name only in one. */
  #known(caller: Caller, ref: SnapshotRef): SandboxSnapshot | undefined {
    const namespace = namespaceFor(caller, ref.namespace);
    return this.#visible(namespace).find(
      ({ metadata, spec }) =>
        metadata.name === ref.snapshot ||
        (spec.name === ref.snapshot && metadata.namespace === (namespace ?? "default")),
    );
  }

  #visible(namespace: string | undefined): SandboxSnapshot[] {
    const { snapshots } = this.sandboxes.store.cache;
    const all = namespace ? snapshots.inNamespace(namespace) : snapshots.informer.list();
    return latestByName(
      all.filter((it) => it.spec.purpose === "Snapshot" && snapshots.isUsable(it)),
    );
  }
}

/** Newest first, less those that a later one of the same name has replaced. */
export function latestByName(snapshots: readonly SandboxSnapshot[]): SandboxSnapshot[] {
  const rank = ({ spec, metadata }: SandboxSnapshot) => spec.takenAt + metadata.name;
  const latest = new Map<string, SandboxSnapshot>();
  for (const it of snapshots.toSorted((a, b) => (rank(a) < rank(b) ? 1 : -1)))
    latest.getOrInsert(
      it.spec.name ? `${it.metadata.namespace}/${it.spec.name}` : it.metadata.uid,
      it,
    );
  return [...latest.values()];
}

function viewOf({ metadata, spec }: SandboxSnapshot): Snapshot {
  const { name, sandbox: sandboxId, pool, takenAt, size = 0 } = spec;
  return {
    id: metadata.name,
    namespace: metadata.namespace,
    name,
    sandboxId,
    pool,
    createdAt: Date.parse(takenAt),
    size,
  };
}
