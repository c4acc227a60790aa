import {
  chmod,
  copyFile,
  lchown,
  lstat,
  lutimes,
  mkdir,
  readdir,
  readlink,
  rename,
  rm,
  symlink,
} from "node:fs/promises";
import { dirname, join } from "node:path";
import { linux } from "../linux.ts";
import { hasErrno, invalid } from "../protocol/failure.ts";

/** Like mv, it copies where it cannot rename: between mounts, and a folder of the image on overlayfs. */
export async function moveEntry(source: string, destination: string): Promise<void> {
  try {
    return await rename(source, destination);
  } catch (error) {
    if (!hasErrno(error, "EXDEV")) throw error;
  }
  // The source goes only once the whole copy is in its place.
  const partial = join(dirname(destination), `.davit-move-${crypto.randomUUID()}`);
  try {
    await copyTree(source, partial);
    await rename(partial, destination);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
  await rm(source, { recursive: true });
}

async function copyTree(from: string, to: string): Promise<void> {
  const stats = await lstat(from);
  if (stats.isDirectory()) {
    await mkdir(to);
    for (const name of await readdir(from)) await copyTree(join(from, name), join(to, name));
  } else if (stats.isSymbolicLink()) await symlink(await readlink(from), to);
  else if (stats.isFile()) await copyFile(from, to);
  else
    throw invalid(
      `'${from}' is a device, pipe or socket, and cannot be moved there: run mv instead`,
    );
  if (process.getuid?.() === 0) await lchown(to, stats.uid, stats.gid);
  if (!stats.isSymbolicLink()) {
    const [source, copy] = [from, to].map((path) => Buffer.from(path).toString("latin1")) as [
      string,
      string,
    ];
    for (const [name, value] of linux.listAttributes(source))
      if (name.startsWith("user.")) linux.putAttribute(copy, name, value);
    await chmod(to, stats.mode);
  }
  await lutimes(to, stats.atime, stats.mtime);
}
