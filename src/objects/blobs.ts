// A stream of any length, kept as the objects `<key>/000000`, `<key>/000001` and so on.
//
// Parts are plain objects, and no multipart upload, because Bun's S3 client can neither list nor
// abort those: a davit that was killed would leave bytes that nobody sees or sweeps. A part is also
// small enough to read back as soon as it is written, and memory holds only a few at a time.

import { inParallel } from "../lib/parallel.ts";
import { type ObjectStore, StoreError } from "./store.ts";

const PART_BYTES = 8 * 1024 * 1024;
const DELETES_AT_ONCE = 8;

export interface Blob {
  readonly size: number;
  /** Of the whole stream, in hex. */
  readonly sha256: string;
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Resolves once every part has been read back. After a failure, the caller deletes the blob. */
export async function writeBlob(store: ObjectStore, key: string, chunks: Chunks): Promise<Blob> {
  const hash = new Bun.SHA256();
  let size = 0;
  let parts = 0;
  let writing: Promise<void> | undefined;
  try {
    for await (const part of inParts(chunks)) {
      hash.update(part);
      size += part.length;
      await writing;
      writing = putVerified(store, partKey(key, parts++), part);
      writing.catch(() => undefined);
      collect();
    }
  } finally {
    // Also after a failure, so that no part arrives once the caller has cleaned up.
    await writing;
  }
  return { size, sha256: hash.digest("hex") };
}

/** It throws before the last part if the stream is not what was written. */
export async function* readBlob(
  store: ObjectStore,
  key: string,
  { size, sha256 }: Blob,
): AsyncGenerator<Uint8Array> {
  const hash = new Bun.SHA256();
  const count = Math.ceil(size / PART_BYTES);
  const fetchPart = (index: number) => {
    const part = index < count ? store.get(partKey(key, index)) : undefined;
    part?.catch(() => undefined);
    return part;
  };
  for (let index = 0, next = fetchPart(0); index < count; index++) {
    const part = await next;
    if (!part) throw new StoreError(`The stored object ${partKey(key, index)} is missing.`);
    next = fetchPart(index + 1);
    hash.update(part);
    if (index === count - 1 && hash.digest("hex") !== sha256)
      throw new StoreError(`The stored bytes at ${key} are damaged: their SHA-256 has changed.`);
    yield part;
    collect();
  }
}

export async function deleteBlob(store: ObjectStore, key: string): Promise<void> {
  const parts = await Array.fromAsync(store.list(`${key}/`));
  await inParallel(parts, DELETES_AT_ONCE, (part) => store.delete(part.key));
}

/** The key of the blob that a listed object is a part of. */
export function blobKeyOf(partKey: string): string {
  return partKey.slice(0, partKey.lastIndexOf("/"));
}

/** Spent parts lie outside the heap, where hundreds of megabytes would gather before a collection. */
function collect(): void {
  Bun.gc(false);
}

function partKey(key: string, index: number): string {
  return `${key}/${String(index).padStart(6, "0")}`;
}

async function putVerified(store: ObjectStore, key: string, part: Buffer): Promise<void> {
  await store.put(key, part);
  const stored = await store.get(key);
  if (!stored || !part.equals(stored))
    throw new StoreError(`The object store did not give back what was written to ${key}.`);
}

/** Two buffers take turns, so a part is valid until the one after the next is asked for. */
async function* inParts(chunks: Chunks): AsyncGenerator<Buffer> {
  let [part, spare] = [Buffer.allocUnsafeSlow(PART_BYTES), Buffer.allocUnsafeSlow(PART_BYTES)];
  let filled = 0;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; ) {
      const piece = chunk.subarray(at, at + PART_BYTES - filled);
      part.set(piece, filled);
      at += piece.length;
      filled += piece.length;
      if (filled < PART_BYTES) continue;
      yield part;
      [part, spare, filled] = [spare, part, 0];
    }
  }
  if (filled > 0) yield part.subarray(0, filled);
}
