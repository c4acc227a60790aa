// Finds what differs from the image, with no copy of the image to compare with.
//
// Whatever is written, renamed or linked gets a new ctime, which no program can set back. That
// misses only what lies inside a renamed folder. Overlayfs has no such folders, and also marks
// every folder above a change, so there the walk skips the untouched image. Elsewhere it visits
// everything, and takes a changed folder in a changed parent to be renamed, and all in it to be
// new, unless an index from the Pod's start shows that folder in that place.

import {
  accessSync,
  type BigIntStats,
  chmodSync,
  constants,
  lstatSync,
  readdirSync,
} from "node:fs";
import { hasErrno } from "../protocol/failure.ts";
import { bytesOf, childOf } from "./format.ts";
import type { Layout } from "./layout.ts";

export interface Found {
  readonly path: string;
  readonly stats: BigIntStats;
  /** Of a folder: all that it holds, changed or not. */
  readonly names?: readonly string[];
}

/** Digests of each folder's path and inode. */
export type FolderIndex = ReadonlySet<number>;

export function indexFolders({ root, mounts, since }: Layout): number[] {
  const index: number[] = [];
  const visit = (path: string, isParentChanged: boolean): void => {
    try {
      const stats = lstatSync(bytesOf(path), { bigint: true });
      const isChanged = stats.ctimeMs >= since;
      // The sandbox runs meanwhile, and may have renamed it already.
      if (!stats.isDirectory() || (isChanged && isParentChanged)) return;
      index.push(digestOf({ path, stats }));
      for (const child of readdirSync(bytesOf(path), { withFileTypes: true, encoding: "latin1" })) {
        const below = childOf(path, child.name);
        if (child.isDirectory() && !mounts.includes(below)) visit(below, isChanged);
      }
    } catch {
      // What the index lacks is saved, so a gap in it costs only time.
    }
  };
  visit(root, false);
  return index;
}

/** Calls `take` for each changed entry, after the folders above it. It may read the entry. */
export function walkChanges(
  layout: Layout,
  index: FolderIndex,
  take: (found: Found) => void,
): void {
  const mounts = new Set(layout.mounts);
  /** Folders that are reported only if something below them is. */
  const above: Found[] = [];
  const report = (found: Found): void => {
    for (const next of [...above.splice(0), found]) take(next);
  };

  function visit(found: Found, isParentChanged: boolean, isParentNew: boolean): void {
    const { path, stats } = found;
    const isChanged = isParentNew || stats.ctimeMs >= layout.since;
    if (!stats.isDirectory()) {
      if (isChanged) withAccess(found, () => report(found));
      return;
    }
    if (!isChanged && layout.marksAncestors) return;
    const isRenamed =
      !layout.marksAncestors && isChanged && isParentChanged && !index.has(digestOf(found));
    withAccess(found, () => {
      const listing = list(path, isChanged);
      if (!listing) return;
      const children = listing.map((name) => {
        const below = childOf(path, name);
        return { name, child: mounts.has(below) ? undefined : look(below) };
      });
      // A socket is of no use without its process, and would be in the way of the next one.
      const names = children
        .filter(({ child }) => !child?.stats.isSocket())
        .map(({ name }) => name);
      if (isChanged) report({ ...found, names });
      else above.push({ ...found, names });
      for (const { child } of children)
        if (child) visit(child, isChanged, isParentNew || isRenamed);
      above.pop();
    });
  }

  visit(look(layout.root), false, false);
  for (const volume of layout.scratch.toSorted().map(look))
    if (volume.stats.isDirectory()) visit(volume, true, true);
}

function look(path: string): Found {
  return { path, stats: lstatSync(bytesOf(path), { bigint: true }) };
}

function digestOf({ path, stats }: Found): number {
  return Number(BigInt.asUintN(52, Bun.hash.wyhash(`${stats.ino} ${path}`)));
}

/** Undefined for another user's closed folder, if the sandbox cannot have changed it. */
function list(path: string, isChanged: boolean): string[] | undefined {
  try {
    return readdirSync(bytesOf(path), "latin1");
  } catch (error) {
    if (hasErrno(error, "EACCES") && !(isChanged && may(path, constants.X_OK))) return undefined;
    throw error;
  }
}

function may(path: string, rights: number): boolean {
  try {
    accessSync(bytesOf(path), rights);
    return true;
  } catch {
    return false;
  }
}

/** A user's own file of mode 000 is opened up for as long as `read` takes. */
function withAccess({ path, stats }: Found, read: () => void): void {
  const mode = Number(stats.mode) & 0o7777;
  const needed = stats.isDirectory() ? 0o500 : 0o400;
  const isShut =
    (mode & needed) !== needed &&
    Number(stats.uid) === process.getuid?.() &&
    !may(path, needed >> 6);
  if (isShut) chmodSync(bytesOf(path), mode | needed);
  try {
    read();
  } finally {
    if (isShut) chmodSync(bytesOf(path), mode);
  }
}
