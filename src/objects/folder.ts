// An object store in a folder.

import { mkdir, open, readdir, readFile, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type ObjectStore, type StoredObject, storeFailure } from "./store.ts";

export class FolderStore implements ObjectStore {
  constructor(readonly root: string) {}

  async put(key: string, bytes: Uint8Array): Promise<void> {
    const path = join(this.root, key);
    const partial = `${path}.partial`;
    try {
      const firstNew = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await using file = await open(partial, "w", 0o600);
      await file.writeFile(bytes);
      await file.sync();
      await rename(partial, path);
      // A name is durable only once the folder that holds it is.
      for (let named = path; named.length >= (firstNew ?? path).length; named = dirname(named)) {
        await using folder = await open(dirname(named));
        await folder.sync();
      }
    } catch (error) {
      await rm(partial, { force: true }).catch(() => undefined);
      throw storeFailure("write", error);
    }
  }

  get(key: string): Promise<Uint8Array | undefined> {
    return unlessMissing("read", readFile(join(this.root, key)));
  }

  async *list(prefix: string): AsyncGenerator<StoredObject> {
    for (const name of (await unlessMissing("list", readdir(join(this.root, prefix)))) ?? []) {
      const key = prefix + name;
      const stats = await unlessMissing("list", stat(join(this.root, key)));
      if (stats?.isDirectory()) yield* this.list(`${key}/`);
      else if (stats) yield { key, modifiedAt: stats.mtimeMs, size: stats.size };
    }
  }

  async delete(key: string): Promise<void> {
    await unlessMissing("delete", rm(join(this.root, key)));
    // Succeeds with the folder's last object.
    if (key.includes("/")) await rmdir(join(this.root, dirname(key))).catch(() => undefined);
  }
}

function unlessMissing<T>(verb: string, work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: NodeJS.ErrnoException) =>
    error.code === "ENOENT" ? undefined : Promise.reject(storeFailure(verb, error)),
  );
}
