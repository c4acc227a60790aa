// A backup as it lies in the object store; docs/valkey-backups.md has the format.
//
// Its place depends on nothing but its namespace and name, so a new Kubernetes cluster finds it.
// The manifest is written last and deleted first: a backup exists exactly while its manifest does.

import { z } from "zod";
import { hashOf } from "../../lib/digest.ts";
import { type Chunks, deleteBlob, readBlob, writeBlob } from "../../objects/blobs.ts";
import type { ObjectStore } from "../../objects/store.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { backupSource } from "./kind.ts";

export const FORMAT = 1;
const MANIFEST = "manifest.json";

const storedBlob = z.object({
  size: z.int().min(1),
  sha256: z.string(),
  /** The CRC-32 of each part, by which a damaged one is named before any of it is used. */
  parts: z.array(z.int()),
});

const manifestSchema = z.object({
  format: z.literal(FORMAT),
  id: z.string().regex(/^[0-9a-f-]+$/),
  takenAt: z.iso.datetime(),
  version: z.string(),
  source: backupSource,
  shards: z.array(
    storedBlob.extend({ pod: z.string(), keys: z.int(), slots: z.string().optional() }),
  ),
});

export type Manifest = z.output<typeof manifestSchema>;
export type StoredBlob = z.output<typeof storedBlob>;

export const DAMAGED = "BackupDamaged";

function damage(key: string, what: string): Stall {
  return new Stall(
    DAMAGED,
    `The stored object ${key} ${what}. Put it back, or use another backup.`,
  );
}

export function sizeOf({ shards }: Manifest): number {
  return shards.reduce((sum, { size }) => sum + size, 0);
}

export function requireStore(store: ObjectStore | undefined): ObjectStore {
  if (store) return store;
  const message = "davit has nowhere to keep backups: its config file sets no objectStore.";
  throw new Stall("NoObjectStore", message);
}

export class StoredBackup {
  readonly #folder: string;
  readonly #store: ObjectStore;

  constructor(store: ObjectStore | undefined, ref: { namespace: string; name: string }) {
    this.#store = requireStore(store);
    this.#folder = `valkey/${ref.namespace}/${ref.name}`;
  }

  get manifestKey(): string {
    return `${this.#folder}/${MANIFEST}`;
  }

  /** Undefined only if the store says that there is none. */
  async manifest(): Promise<Manifest | undefined> {
    const bytes = await this.#store.get(this.manifestKey);
    if (!bytes) return undefined;
    const { digest, ...fields } = parseObject(Buffer.from(bytes).toString());
    if (Number(fields.format) > FORMAT) {
      const message = `The backup is in format ${fields.format}, and this davit reads ${FORMAT}. Upgrade davit.`;
      throw new Stall("UnknownFormat", message);
    }
    const { data } = manifestSchema.safeParse(fields);
    if (!data || digest !== hashOf(fields)) throw damage(this.manifestKey, "is damaged");
    return data;
  }

  async requireManifest(): Promise<Manifest> {
    const manifest = await this.manifest();
    if (manifest) return manifest;
    const message = `The object store has no ${this.manifestKey}. Check the backup's name, and that it was taken in a namespace of this name.`;
    throw new Stall("BackupNotFound", message);
  }

  async writeShard(id: string, shard: number, chunks: Chunks): Promise<StoredBlob> {
    const store = this.#store;
    const parts: number[] = [];
    const noting = this.#with({
      put(key, bytes) {
        parts.push(Bun.hash.crc32(bytes));
        return store.put(key, bytes);
      },
    });
    return { ...(await writeBlob(noting, this.#shardKey(id, shard), chunks)), parts };
  }

  async seal(manifest: Manifest): Promise<void> {
    const text = JSON.stringify({ ...manifest, digest: hashOf(manifest) }, null, 2);
    await this.#store.put(this.manifestKey, Buffer.from(`${text}\n`));
  }

  /** The shard's RDB file. It yields no part that is damaged. */
  readShard({ id, shards }: Manifest, shard: number): AsyncGenerator<Uint8Array> {
    const blob = shards[shard] as StoredBlob;
    const checking = this.#with({
      get: async (key) => {
        const bytes = await this.#store.get(key);
        if (!bytes) throw damage(key, "is missing");
        const index = Number(key.slice(key.lastIndexOf("/") + 1));
        if (Bun.hash.crc32(bytes) !== blob.parts[index]) throw damage(key, "is damaged");
        return bytes;
      },
    });
    return readBlob(checking, this.#shardKey(id, shard), blob);
  }

  /** Reads every byte. */
  async verify(manifest: Manifest, signal: AbortSignal): Promise<void> {
    for (const shard of manifest.shards.keys())
      for await (const _part of this.readShard(manifest, shard)) signal.throwIfAborted();
  }

  /** Costs one listing. */
  async checkPresent({ id, shards }: Manifest): Promise<void> {
    const listed = await Array.fromAsync(this.#store.list(`${this.#folder}/${id}/`));
    const present = new Set(listed.map(({ key }) => key));
    const missing = shards
      .flatMap(({ parts }, shard) =>
        parts.map((_, part) => `${this.#shardKey(id, shard)}/${String(part).padStart(6, "0")}`),
      )
      .find((key) => !present.has(key));
    if (missing) throw damage(missing, "is missing");
  }

  /** What a backup of another id has stored under this name stays. */
  async delete(id: string): Promise<void> {
    const manifest = await this.manifest().catch((error: unknown) => {
      // It cannot say whose it is, so it stays.
      if (error instanceof Stall) return undefined;
      throw error;
    });
    if (manifest?.id === id) await this.#store.delete(this.manifestKey);
    await deleteBlob(this.#store, `${this.#folder}/${id}`);
  }

  #shardKey(id: string, shard: number): string {
    return `${this.#folder}/${id}/${shard}`;
  }

  #with(own: Partial<ObjectStore>): ObjectStore {
    const store = this.#store;
    return {
      put: (key, bytes) => store.put(key, bytes),
      get: (key) => store.get(key),
      list: (prefix) => store.list(prefix),
      delete: (key) => store.delete(key),
      ...own,
    };
  }
}

function parseObject(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}
