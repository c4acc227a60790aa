// Copies what a bind mount points to, since a Pod cannot see the user's disk.
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { UserError } from "../../../lib/errors.ts";
import { MAX_SECRET_BYTES } from "./context.ts";

const MAX_FILES = 256;
const MAX_FOLDERS = 100;

export interface LocalCopy {
  /** Paths are from the mount, which is itself "". */
  readonly files: { path: string; bytes: Buffer; isExecutable: boolean }[];
  readonly folders: string[];
}

export function isInside(folder: string, path: string): boolean {
  const steps = relative(folder, path);
  return steps.split("/")[0] !== ".." && !isAbsolute(steps);
}

/** Throws a `UserError` that says why it cannot be copied, or the file system's own error. */
export function copyOf(source: string): LocalCopy {
  const root = realpathSync(source);
  const copy: LocalCopy = { files: [], folders: [] };
  let size = 0;
  function add(path: string): void {
    const real = realpathSync(join(root, path));
    // In a container, such a link would lead elsewhere. Following it would send off a stranger's file.
    if (!isInside(root, real))
      throw new UserError(`holds ${path}, a link that leads out of it; mount its target`);
    const stats = statSync(real);
    if (!stats.isFile() && !stats.isDirectory())
      throw new UserError(
        "is or holds a socket or a device, which cannot be copied; remove this mount",
      );
    size += stats.isFile() ? stats.size : 0;
    if (
      size > MAX_SECRET_BYTES ||
      (stats.isFile() ? copy.files.length >= MAX_FILES : copy.folders.length >= MAX_FOLDERS)
    )
      throw new UserError(
        `is over the limit of ${MAX_FILES} files, ${MAX_FOLDERS} folders or ${MAX_SECRET_BYTES} bytes; put code into the image, and data into a named volume`,
      );
    if (stats.isFile()) {
      copy.files.push({
        path,
        bytes: readFileSync(real),
        isExecutable: (stats.mode & 0o111) !== 0,
      });
      return;
    }
    copy.folders.push(path);
    for (const name of readdirSync(real).sort()) add(join(path, name));
  }
  add("");
  return copy;
}
