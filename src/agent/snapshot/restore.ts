// Lays a snapshot over a fresh container of the same image. After a failure the Pod is thrown away.

import {
  chmodSync,
  closeSync,
  ftruncateSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { dirname } from "node:path";
import { linux } from "../linux.ts";
import { bytesOf, childOf, type Entry, type SavedSettings, SnapshotReader } from "./format.ts";
import type { Layout } from "./layout.ts";
import { applyMetadata, applyToPlainFile, attributesOf, ifPermitted, naming } from "./metadata.ts";

type Of<Type extends Entry["type"]> = Extract<Entry, { type: Type }>;

export function restore(layout: Layout, fd: number): SavedSettings {
  const reader = new SnapshotReader(fd);
  const tree = new Tree(layout, reader);
  let settings: SavedSettings = {};
  for (;;) {
    const record = reader.record();
    if (record.type === "end") break;
    if (record.type === "settings") settings = record.settings;
    else naming(record.path, () => tree.add(record));
  }
  tree.finish();
  return settings;
}

class Tree {
  readonly #folders: Of<"directory">[] = [];
  /** Folders that this restore made, so that nothing in them is in the way. */
  readonly #made = new Set<string>();
  /** Whether a new file may get attributes from its folder's default ACL. */
  #isAclAbout = false;

  constructor(
    readonly layout: Layout,
    readonly reader: SnapshotReader,
  ) {}

  add(entry: Entry): void {
    const { path } = entry;
    this.#refuseOtherVolumes(path);
    const present = this.#made.has(dirname(path))
      ? undefined
      : lstatSync(bytesOf(path), { throwIfNoEntry: false });
    const isKept =
      entry.type === "directory"
        ? present?.isDirectory()
        : // Only in place can a user who is not root write to another's file.
          entry.type === "file" &&
          present?.isFile() &&
          present.uid === entry.uid &&
          present.nlink === 1 &&
          present.uid !== process.getuid?.();
    if (present && !isKept) this.#remove(path);
    if (entry.type === "directory") this.#addFolder(entry, !!isKept);
    else if (entry.type === "file") this.#addFile(entry, !isKept);
    else if (entry.type === "link") linkSync(bytesOf(entry.target), bytesOf(path));
    else {
      if (entry.type === "fifo") linux.makeFifo(path);
      else symlinkSync(bytesOf(entry.target), bytesOf(path));
      applyMetadata(entry);
    }
  }

  /** Last, and from the inside out: filling a folder changes its time, and needs it writable. */
  finish(): void {
    for (const folder of this.#folders.reverse()) naming(folder.path, () => applyMetadata(folder));
  }

  #addFolder(folder: Of<"directory">, exists: boolean): void {
    const { path } = folder;
    this.#folders.push({ ...folder, names: [] });
    if (!exists) {
      // With its parents: it may have been a volume's mount point in the first Pod.
      mkdirSync(bytesOf(path), { recursive: true });
      this.#made.add(path);
      return;
    }
    this.#isAclAbout ||= attributesOf(path).some(([name]) => name === "system.posix_acl_default");
    const wanted = new Set(folder.names);
    for (const name of this.#open(path)) if (!wanted.has(name)) this.#remove(childOf(path, name));
  }

  #addFile(file: Of<"file">, isNew: boolean): void {
    const { path, size, extents } = file;
    const fd = openSync(bytesOf(path), "w", 0o600);
    try {
      for (const extent of extents) this.reader.copyTo(fd, extent);
      if (extents.at(-1)?.[1] !== size) ftruncateSync(fd, size);
      if (isNew && !file.xattrs && !this.#isAclAbout) applyToPlainFile(fd, file);
      else applyMetadata(file);
    } finally {
      closeSync(fd);
    }
  }

  #open(folder: string): string[] {
    const { mode } = lstatSync(bytesOf(folder));
    if ((mode & 0o700) !== 0o700) ifPermitted(() => chmodSync(bytesOf(folder), mode | 0o700));
    return readdirSync(bytesOf(folder), "latin1");
  }

  /** Mount points stay, with the folders that lead to them. */
  #remove(path: string): void {
    const { mounts } = this.layout;
    if (mounts.includes(path)) return;
    if (!lstatSync(bytesOf(path)).isDirectory()) unlinkSync(bytesOf(path));
    else {
      for (const name of this.#open(path)) this.#remove(childOf(path, name));
      if (!mounts.some((mount) => mount.startsWith(`${path}/`))) rmdirSync(bytesOf(path));
    }
  }

  /** The pool may have changed since, and a restore deletes what the snapshot does not list. */
  #refuseOtherVolumes(path: string): void {
    const { mounts, scratch } = this.layout;
    const [mount] = mounts
      .filter((it) => path.startsWith(it) && (path[it.length] ?? "/") === "/")
      .sort((a, b) => b.length - a.length);
    if (mount && !scratch.includes(mount))
      throw new Error(
        `the pool now mounts a volume at ${bytesOf(mount)}, which a restore may not write to`,
      );
  }
}
