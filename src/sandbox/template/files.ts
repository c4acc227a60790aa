// What builds keep in the object store besides snapshots: uploads and logs.
//
// No snapshot names these objects, so the sweep deletes each of them a day after it was written.
// An upload is never unpacked here: it goes to the build's sandbox as it came.

import { hashOf, randomHex } from "../../lib/digest.ts";
import { type Blob, deleteBlob, readBlob, writeBlob } from "../../objects/blobs.ts";
import { StoreError } from "../../objects/store.ts";
import { SandboxError } from "../model/errors.ts";
import type { SandboxSettings } from "../settings.ts";
import { OBJECT_PREFIX, type SnapshotStorage, sizeOf } from "../snapshot/storage.ts";
import type { SandboxBuild } from "./kind.ts";
import type { StoredLog } from "./log.ts";

const TICKET_MS = 3_600_000;
/** An older upload is asked for again, or it could be swept while a build needs it. */
const REUSE_MS = 12 * 3_600_000;

/** Lets its holder make one upload, with no key. */
export interface UploadTicket {
  readonly namespace: string;
  readonly hash: string;
  readonly until: string;
  readonly signature: string;
}

interface Upload extends Blob {
  readonly key: string;
  readonly at: number;
}

export class BuildFiles {
  constructor(
    readonly storage: SnapshotStorage,
    readonly limits: SandboxSettings["builds"],
  ) {}

  /** Throws unless there is a place for this namespace's bytes. */
  prefixOf(namespace: string): string {
    this.storage.required();
    const uid = this.storage.namespaces.get({ name: namespace })?.metadata.uid;
    if (uid) return `${OBJECT_PREFIX}${uid}/`;
    throw new SandboxError("INVALID_REQUEST", `There is no namespace "${namespace.slice(0, 63)}".`);
  }

  async isFresh(namespace: string, hash: string): Promise<boolean> {
    const upload = await this.#read<Upload>(this.#indexKey(namespace, hash));
    return !!upload && this.storage.store.clock.now() - upload.at < REUSE_MS;
  }

  ticketFor(namespace: string, hash: string): UploadTicket {
    const { clock, cache } = this.storage.store;
    const fields = { namespace, hash, until: String(clock.now() + TICKET_MS) };
    return { ...fields, signature: cache.signing.required().snapshotMac(this.#digestOf(fields)) };
  }

  async receive(
    ticket: UploadTicket,
    declaredSize: number,
    chunks: AsyncIterable<Uint8Array>,
  ): Promise<void> {
    const { clock, cache } = this.storage.store;
    const { namespace, hash, until, signature } = ticket;
    if (
      !cache.signing.required().isSnapshotMac(this.#digestOf(ticket), signature) ||
      !(clock.now() < Number(until))
    )
      throw new SandboxError("UNAUTHENTICATED", "The upload's URL is not valid, or has expired.");
    const objects = this.storage.required();
    const folder = `${this.prefixOf(namespace)}uploads/`;
    const listed = await Array.fromAsync(objects.list(folder));
    const kept = listed.reduce((sum, { size }) => sum + size, 0);
    const check = (size: number): void => {
      if (size > sizeOf(this.limits.maxUploadSize))
        throw this.#over("The upload is", "maxUploadSize");
      if (kept + size > sizeOf(this.limits.maxUploadsPerNamespace))
        throw this.#over(
          "The namespace's uploads of the last day would be",
          "maxUploadsPerNamespace",
        );
    };
    async function* counted(): AsyncGenerator<Uint8Array> {
      let size = 0;
      for await (const chunk of chunks) {
        size += chunk.length;
        check(size);
        yield chunk;
      }
    }
    check(declaredSize);
    const key = folder + randomHex(16);
    try {
      const upload: Upload = {
        ...(await writeBlob(objects, key, counted())),
        key,
        at: clock.now(),
      };
      await objects.put(this.#indexKey(namespace, hash), Buffer.from(JSON.stringify(upload)));
    } catch (error) {
      await deleteBlob(objects, key).catch(() => undefined);
      throw worded(error);
    }
  }

  async open(namespace: string, hash: string): Promise<AsyncIterable<Uint8Array>> {
    const upload = await this.#read<Upload>(this.#indexKey(namespace, hash));
    if (!upload) throw new SandboxError("INVALID_REQUEST", "Its files were not uploaded.");
    return readBlob(this.storage.required(), upload.key, upload);
  }

  async readLog(build: SandboxBuild): Promise<StoredLog> {
    return (await this.#read<StoredLog>(this.#logKey(build))) ?? { entries: [] };
  }

  writeLog(build: SandboxBuild, log: StoredLog): Promise<void> {
    return this.storage.required().put(this.#logKey(build), Buffer.from(JSON.stringify(log)));
  }

  async #read<T>(key: string): Promise<T | undefined> {
    const bytes = await this.storage
      .required()
      .get(key)
      .catch((error: unknown) => {
        throw worded(error);
      });
    return bytes && JSON.parse(Buffer.from(bytes).toString());
  }

  #logKey({ metadata }: SandboxBuild): string {
    return `${this.prefixOf(metadata.namespace)}build-logs/${metadata.uid}`;
  }

  #indexKey(namespace: string, hash: string): string {
    return `${this.prefixOf(namespace)}upload-index/${hashOf(hash, 40)}`;
  }

  /** With the UID, so that a ticket opens nothing in a later namespace of the same name. */
  #digestOf({ namespace, hash, until }: Omit<UploadTicket, "signature">): string {
    const uid = this.storage.namespaces.get({ name: namespace })?.metadata.uid;
    return hashOf(["upload", uid ?? "", hash, until], 64);
  }

  #over(what: string, limit: "maxUploadSize" | "maxUploadsPerNamespace"): SandboxError {
    return new SandboxError(
      "TOO_LARGE",
      `${what} over the limit of ${this.limits[limit]} (sandbox.builds.${limit}).`,
    );
  }
}

function worded(error: unknown): unknown {
  return error instanceof StoreError
    ? new SandboxError("UNAVAILABLE", error.message, { cause: error })
    : error;
}
