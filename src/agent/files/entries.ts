import {
  chownSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import type { Account, Accounts } from "../accounts.ts";
import { hasErrno, invalid } from "../protocol/failure.ts";
import { readMetadata } from "./file-metadata.ts";

/** envd's `EntryInfo`. A link has the type and mode of its target, if it has one. */
export function describeEntry(path: string, accounts: Accounts) {
  const own = lstatSync(path);
  const isLink = own.isSymbolicLink();
  const target = isLink ? follow(path) : undefined;
  const stats = target?.stats ?? own;
  return {
    name: basename(path) || "/",
    type: typeOf(stats),
    path,
    size: String(own.size),
    mode: stats.mode & 0o777,
    permissions: permissions(own),
    owner: accounts.userName(own.uid),
    group: accounts.groupName(own.gid),
    modifiedTime: own.mtime.toISOString(),
    symlinkTarget: isLink ? (target?.path ?? readlinkSync(path)) : undefined,
    isSymlink: isLink || undefined,
    metadata: readMetadata(path),
  };
}

/** For an entry that was seen a moment ago, and may be gone or out of reach by now. */
export function describeIfPresent(path: string, accounts: Accounts) {
  try {
    return describeEntry(path, accounts);
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR", "EACCES")) return undefined;
    throw error;
  }
}

export function requireDirectory(path: string): void {
  if (!statSync(path).isDirectory()) throw invalid(`'${path}' is not a directory`);
}

/** Makes what is missing of `path`, owned by `owner` or else the agent. Returns false if it was all there. */
export function makeDirectories(
  path: string,
  owner: Pick<Account, "uid" | "gid"> | undefined,
): boolean {
  try {
    requireDirectory(path);
    return false;
  } catch (error) {
    if (!hasErrno(error, "ENOENT", "ENOTDIR")) throw error;
  }
  makeDirectories(dirname(path), owner);
  mkdirSync(path, 0o755);
  if (owner) chownSync(path, owner.uid, owner.gid);
  return true;
}

function follow(link: string): { path: string; stats: Stats } | undefined {
  try {
    return { stats: statSync(link), path: realpathSync(link) };
  } catch {
    return undefined;
  }
}

function typeOf(stats: Stats): string {
  if (stats.isSymbolicLink()) return "FILE_TYPE_SYMLINK";
  return stats.isDirectory() ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
}

function permissions(stats: Stats): string {
  const kind = stats.isSymbolicLink() ? "L" : stats.isDirectory() ? "d" : "-";
  const bits = [..."rwxrwxrwx"].map((letter, index) =>
    stats.mode & (0o400 >> index) ? letter : "-",
  );
  return kind + bits.join("");
}
