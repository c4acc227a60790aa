// Carries a sandbox's files between its agent and the object store.
//
// davit makes every connection, so a sandbox needs no credential and no way out. The bytes are the
// sandbox's own word: they are counted, capped and hashed here, and never unpacked. A snapshot's
// record exists before its first byte is stored, and gets its size only when all are verified.

import pLimit, { type LimitFunction } from "p-limit";
import type { Namespace } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { ARCHITECTURE } from "../../lib/architecture.ts";
import { instant } from "../../lib/clock.ts";
import { randomHex } from "../../lib/digest.ts";
import { type Blob, deleteBlob, readBlob, writeBlob } from "../../objects/blobs.ts";
import { type ObjectStore, StoreError } from "../../objects/store.ts";
import { type SandboxSnapshot, SandboxSnapshots } from "../kinds.ts";
import { transferBytes, transfers } from "../metrics.ts";
import { SandboxError } from "../model/errors.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { OnProgress } from "../model/snapshot.ts";
import { type AgentClient, AgentRefusal, type Placed } from "../service/agent-client.ts";
import type { Restore } from "../service/claim/claimer.ts";
import type { SandboxSettings } from "../settings.ts";
import type { SnapshotFields } from "../store/snapshots.ts";
import type { SandboxStore } from "../store/store.ts";
import { storedOf } from "../store/stored.ts";

export const OBJECT_PREFIX = "sandboxes/";
export const MAX_TRANSFER_MS = 3_600_000;
/** A transfer says this often that it is alive. The leader cleans up after one that has stopped. */
const HEARTBEAT_MS = 5000;
export const ABANDONED_MS = 6 * HEARTBEAT_MS;
const FORMAT = 1;
const STALL_MS = 120_000;
/** Of one namespace, on one replica. Each holds a few parts in memory. */
const TRANSFERS_AT_ONCE = 4;

export interface SaveOptions
  extends Pick<SnapshotFields, "purpose" | "name" | "cacheKey" | "expiresAt" | "record"> {
  readonly kube: KubeClient;
  readonly signal: AbortSignal;
  readonly onProgress?: OnProgress | undefined;
}

/** An upload that is verified, and not yet marked as whole. */
export interface Upload {
  readonly snapshot: SandboxSnapshot;
  readonly blob: Blob;
}

/** Wraps a transfer's stream. Each chunk counts as progress, and puts off the time limit for a stall. */
type Meter = (
  chunks: AsyncIterable<Uint8Array>,
  onBytes: (bytes: number) => void,
) => AsyncIterable<Uint8Array>;

export class SnapshotStorage {
  readonly #turns = new Map<string, LimitFunction>();

  constructor(
    readonly objects: ObjectStore | undefined,
    readonly limits: SandboxSettings["snapshots"],
    readonly store: SandboxStore,
    readonly agents: AgentClient,
    readonly namespaces: Informer<Namespace>,
  ) {}

  required(): ObjectStore {
    if (this.objects) return this.objects;
    throw new SandboxError(
      "NO_OBJECT_STORE",
      "davit has nowhere to keep files: its config file sets no objectStore.",
    );
  }

  /** After a failure nothing is left of it. */
  async upload(
    sandbox: Sandbox,
    { kube, signal: outer, onProgress, ...fields }: SaveOptions,
  ): Promise<Upload> {
    const objects = this.required();
    const { namespace, placement } = sandbox;
    const { snapshots } = this.store.cache;
    if (placement) await this.agents.require(sandbox as PlacedSandbox, "/snapshot", outer);
    return this.#transfer("save", namespace, outer, async (signal, meter) => {
      this.#requireRoom(namespace, 0, 1);
      const snapshot = await snapshots.create(kube, namespace, {
        ...fields,
        ...this.#fieldsOf(sandbox),
      });
      let uploadedBytes = 0;
      this.store.clock.every(HEARTBEAT_MS, signal, () => {
        const status = { uploadedBytes, uploadedAt: instant(this.store.clock.now()) };
        return kube
          .patch(SandboxSnapshots, snapshot.metadata, { status }, { subresource: "status" })
          .catch(() => undefined);
      });
      const room = this.#roomIn(namespace);
      const counted = meter(this.#bytesOf(sandbox, fields.purpose, signal), (bytes) => {
        uploadedBytes = bytes;
        if (bytes > Math.min(room, sizeOf(this.limits.maxSize)))
          this.#requireRoom(namespace, bytes, 0);
        onProgress?.({ bytes });
      });
      try {
        const blob = await writeBlob(objects, snapshot.spec.object, counted);
        this.#requireRoom(namespace, blob.size, 0);
        return { snapshot, blob };
      } catch (error) {
        await this.abandon(kube, snapshot);
        throw error;
      }
    });
  }

  async seal(
    kube: KubeClient,
    { snapshot, blob }: Upload,
    more?: Partial<SnapshotFields>,
  ): Promise<SandboxSnapshot> {
    const sealed = await this.store.cache.snapshots.update(kube, snapshot, () => ({
      ...blob,
      ...more,
    }));
    if (sealed) return sealed;
    if (!snapshot.spec.sha256) await this.abandon(kube, snapshot);
    throw new SandboxError(
      "SNAPSHOT_FAILED",
      "The snapshot was deleted while it was being stored.",
    );
  }

  /**
   * For an upload of our own that was never sealed. Its record may have gone while bytes still came,
   * so those are deleted here. What fails is left to the leader.
   */
  async abandon(kube: KubeClient, snapshot: SandboxSnapshot): Promise<void> {
    await this.store.cache.snapshots.discard(kube, snapshot).catch(() => undefined);
    await deleteBlob(this.required(), snapshot.spec.object).catch(() => undefined);
  }

  /** How a claim starts from this snapshot. */
  restoreOf(snapshot: SandboxSnapshot, onProgress?: OnProgress): Restore {
    this.#requireReadable(snapshot);
    const { image } = snapshot.spec;
    return {
      imageFor: (present) =>
        liesOver(snapshot, present) ? undefined : (pinnedOf(snapshot) ?? image),
      run: async (sandbox, signal) => {
        const over = new AbortController();
        const postpone = () =>
          this.store.postponeStart(sandbox, ABANDONED_MS).catch(() => undefined);
        this.store.clock.every(HEARTBEAT_MS / 2, over.signal, postpone);
        await this.#restore(snapshot, sandbox, signal, onProgress).finally(() => over.abort());
      },
    };
  }

  /** Into an idle Pod. Resolves once the template's server is ready. */
  async preload(snapshot: SandboxSnapshot, pod: Placed, signal: AbortSignal): Promise<void> {
    this.#requireReadable(snapshot);
    await this.agents.require(pod, "/warm", signal);
    await this.#restore(snapshot, pod, signal);
    await this.agents.warm(pod, signal);
  }

  #requireReadable({ spec: { format, architecture } }: SandboxSnapshot): void {
    this.required();
    if (format !== FORMAT || architecture !== ARCHITECTURE)
      throw restoreFailed(
        `they are in format ${format} for ${architecture}, and this davit has format ${FORMAT} on ${ARCHITECTURE}.`,
      );
  }

  async #restore(
    snapshot: SandboxSnapshot,
    into: Placed,
    outer: AbortSignal,
    onProgress?: OnProgress,
  ): Promise<void> {
    const { image, imageId, size: total } = snapshot.spec;
    const { placement, namespace } = into;
    const running = placement.images[placement.container];
    if (!liesOver(snapshot, placement.imageId) && running !== pinnedOf(snapshot))
      throw restoreFailed(
        running === image
          ? `they lie over ${image} as it was at ${imageId}, and that name now means another image.`
          : `they lie over ${image}, and the Pod runs another image, ${running}.`,
      );
    await this.#transfer("restore", namespace, outer, async (signal, meter) => {
      const bytes = meter(this.#read(snapshot), (done) => onProgress?.({ bytes: done, total }));
      await this.agents.restore(into, bytes, signal);
    });
  }

  #fieldsOf(sandbox: Sandbox): Omit<SnapshotFields, "purpose"> {
    const { id, namespace, pool, placement } = sandbox;
    const { image, imageId } = storedOf(sandbox)?.snapshot.spec ?? {
      image: placement?.images[placement.container],
      imageId: placement?.imageId,
    };
    // By UID, so that a sweep never meets the bytes of another cluster that shares the store.
    const uid = this.namespaces.get({ name: namespace })?.metadata.uid;
    if (!image || !imageId || !uid)
      throw new SandboxError(
        "UNAVAILABLE",
        "The sandbox's image or namespace is not known yet. Try again.",
      );
    const takenAt = instant(this.store.clock.now());
    return {
      format: FORMAT,
      sandbox: id,
      pool: placement?.basePool ?? pool,
      image,
      imageId,
      architecture: ARCHITECTURE,
      takenAt,
      object: `${OBJECT_PREFIX}${uid}/${randomHex(16)}`,
    };
  }

  #bytesOf(
    sandbox: Sandbox,
    purpose: SnapshotFields["purpose"],
    signal: AbortSignal,
  ): AsyncIterable<Uint8Array> {
    const stored = storedOf(sandbox);
    if (stored) return this.#read(stored.snapshot);
    const options = {
      maxEntries: this.limits.maxEntries,
      turn: purpose === "Pause" ? sandbox.turn : undefined,
    };
    return this.agents.save(sandbox as PlacedSandbox, options, signal);
  }

  #read({ spec: { object, size = 0, sha256 = "" } }: SandboxSnapshot): AsyncIterable<Uint8Array> {
    return readBlob(this.required(), object, { size, sha256 });
  }

  #kept(namespace: string): SandboxSnapshot[] {
    const { snapshots } = this.store.cache;
    return snapshots
      .inNamespace(namespace)
      .filter((it) => !snapshots.isDiscarded(it) && snapshots.isSigned(it));
  }

  #roomIn(namespace: string): number {
    return this.#kept(namespace).reduce(
      (room, { spec }) => room - (spec.size ?? 0),
      sizeOf(this.limits.maxSizePerNamespace),
    );
  }

  #requireRoom(namespace: string, bytes: number, records: number): void {
    const refuse = (what: string, limit: keyof SandboxSettings["snapshots"]): never => {
      throw new SandboxError(
        "STORAGE_LIMIT",
        `${what} the limit of ${this.limits[limit]} (sandbox.snapshots.${limit}).`,
      );
    };
    if (bytes > sizeOf(this.limits.maxSize))
      refuse("The sandbox's changed files are over", "maxSize");
    if (bytes > this.#roomIn(namespace))
      refuse("The namespace's stored bytes would be over", "maxSizePerNamespace");
    if (this.#kept(namespace).length + records > this.limits.maxPerNamespace && records > 0)
      refuse("The namespace's snapshots are at", "maxPerNamespace");
  }

  /** Waits for its turn, limits its time, and words its failure for the tenant. */
  async #transfer<T>(
    kind: "save" | "restore",
    namespace: string,
    outer: AbortSignal,
    work: (signal: AbortSignal, meter: Meter) => Promise<T>,
  ): Promise<T> {
    const turns = this.#turns.getOrInsertComputed(namespace, () => pLimit(TRANSFERS_AT_ONCE));
    const { clock } = this.store;
    const over = new AbortController();
    const signal = AbortSignal.any([outer, over.signal]);
    /** When a request's body throws, `fetch` reports only that its connection broke. */
    let fault: unknown;
    let movedAt = 0;
    const meter: Meter = async function* (chunks, onBytes) {
      let bytes = 0;
      try {
        for await (const chunk of chunks) {
          signal.throwIfAborted();
          movedAt = clock.monotonic();
          bytes += chunk.length;
          transferBytes.inc({ kind }, chunk.length);
          onBytes(bytes);
          yield chunk;
        }
      } catch (error) {
        fault = error;
        throw error;
      }
    };
    try {
      const result = await turns(() => {
        signal.throwIfAborted();
        const startedAt = clock.monotonic();
        movedAt = startedAt;
        clock.every(HEARTBEAT_MS, signal, () => {
          const now = clock.monotonic();
          if (now - movedAt > STALL_MS)
            over.abort(new AgentRefusal(`no byte moved for ${STALL_MS / 1000} s`));
          if (now - startedAt > MAX_TRANSFER_MS)
            over.abort(new AgentRefusal("it took more than the limit of an hour"));
        });
        return work(signal, meter);
      });
      transfers.inc({ kind, result: "ok" });
      return result;
    } catch (error) {
      outer.throwIfAborted();
      transfers.inc({ kind, result: "failed" });
      throw failureOf(kind, over.signal.reason ?? fault ?? error);
    } finally {
      over.abort();
    }
  }
}

export function sizeOf(limit: string | number): number {
  return parseQuantity(limit) ?? 0;
}

/** A node can fetch an image by its digest only if it knows from where. */
function pinnedOf({ spec: { imageId } }: SandboxSnapshot): string | undefined {
  return imageId.includes("@") ? imageId : undefined;
}

function liesOver({ spec }: SandboxSnapshot, imageId: string | undefined): boolean {
  return imageId?.split("@").pop() === spec.imageId.split("@").pop();
}

function restoreFailed(why: string): SandboxError {
  return new SandboxError("RESTORE_FAILED", `The files could not be restored: ${why}`);
}

function failureOf(kind: "save" | "restore", error: unknown): SandboxError {
  if (error instanceof SandboxError) return error;
  const isTheirs = error instanceof AgentRefusal;
  const why = isTheirs
    ? `${error.message}.`
    : error instanceof StoreError
      ? error.message
      : "The connection to the sandbox or the cluster broke.";
  const [code, lead] =
    kind === "save"
      ? (["SNAPSHOT_FAILED", "The files could not be saved"] as const)
      : (["RESTORE_FAILED", "The files could not be restored"] as const);
  return new SandboxError(code, `${lead}${isTheirs ? ":" : "."} ${why}`, {
    cause: isTheirs ? undefined : error,
  });
}
