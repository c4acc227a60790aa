import { resolve } from "node:path";
import type { KubeClient } from "../kube/client.ts";
import { randomHex } from "../lib/digest.ts";
import type { Config } from "../runtime/config/schema.ts";
import { deleteBlob, readBlob, writeBlob } from "./blobs.ts";
import { FolderStore } from "./folder.ts";
import { S3Store } from "./s3.ts";
import { s3Keys } from "./s3-keys.ts";
import type { ObjectStore } from "./store.ts";

/** Undefined if the config file names none. Nothing is touched until the first call. */
export function openObjectStore(config: Config, kube: KubeClient): ObjectStore | undefined {
  const { directory, s3 } = config.objectStore;
  if (directory) return new FolderStore(resolve(config.folder, directory));
  return s3 && new S3Store(s3, () => s3Keys(s3, config, kube), kube.transport.clock);
}

/** Writes, reads, lists and deletes an object. */
export async function tryOut(store: ObjectStore): Promise<void> {
  const key = `doctor/${randomHex(8)}`;
  const blob = await writeBlob(store, key, [Buffer.from("davit doctor")]);
  await Array.fromAsync(readBlob(store, key, blob));
  await deleteBlob(store, key);
}
