// An entry's owner, attributes, mode and times.

import { chmodSync, fchmodSync, fchownSync, lchownSync } from "node:fs";
import { messageOf } from "../../lib/errors.ts";
import { linux } from "../linux.ts";
import { hasErrno } from "../protocol/failure.ts";
import { bytesOf, type Metadata } from "./format.ts";

/** Less SELinux's label, which belongs to the Pod. */
export function attributesOf(path: string): [name: string, value: string][] {
  return linux.listAttributes(path).filter(([name]) => name !== "security.selinux");
}

/** In this order: a new owner clears setuid bits and capabilities, and a mode can forbid attributes. */
export function applyMetadata(entry: Metadata & { readonly type: string }): void {
  const { path, uid, gid, xattrs = [] } = entry;
  ifPermitted(() => lchownSync(bytesOf(path), uid, gid));
  const present = new Map(attributesOf(path));
  for (const [name, value] of xattrs) {
    if (present.get(name) !== value) ifPermitted(() => linux.putAttribute(path, name, value));
    present.delete(name);
  }
  for (const name of present.keys()) ifPermitted(() => linux.putAttribute(path, name));
  if (entry.type !== "symlink") ifPermitted(() => chmodSync(bytesOf(path), entry.mode));
  ifPermitted(() => linux.setTimes(path, entry.atime, entry.mtime));
}

/** The same for most files, which are new and have no attributes, with fewer look-ups of the path. */
export function applyToPlainFile(
  fd: number,
  { path, uid, gid, mode, atime, mtime }: Metadata,
): void {
  ifPermitted(() => fchownSync(fd, uid, gid));
  ifPermitted(() => fchmodSync(fd, mode));
  ifPermitted(() => linux.setTimes(path, atime, mtime));
}

/** A user who is not root cannot change the metadata of `/tmp`, and could not in the first Pod. */
export function ifPermitted(change: () => void): void {
  try {
    change();
  } catch (error) {
    if (!hasErrno(error, "EPERM", "EROFS")) throw error;
  }
}

/** Puts the path before the message of what `work` throws. */
export function naming(path: string, work: () => void): void {
  try {
    work();
  } catch (cause) {
    throw new Error(`${bytesOf(path)}: ${messageOf(cause)}`, { cause });
  }
}
