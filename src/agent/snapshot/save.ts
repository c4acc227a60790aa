// Writes a sandbox's changed files as a snapshot. Its processes are frozen meanwhile.

import { closeSync, constants, openSync, readlinkSync } from "node:fs";
import { type FileTime, linux } from "../linux.ts";
import { type Found, walkChanges } from "./changes.ts";
import {
  bytesOf,
  type Extent,
  type Metadata,
  type SavedSettings,
  SnapshotWriter,
} from "./format.ts";
import type { Layout } from "./layout.ts";
import { attributesOf, naming } from "./metadata.ts";

export interface SaveJob {
  readonly layout: Layout;
  readonly index: readonly number[];
  readonly settings: SavedSettings;
  readonly maxEntries: number;
}

export function save({ layout, index, settings, maxEntries }: SaveJob, fd: number): void {
  const writer = new SnapshotWriter(fd);
  const firstNames = new Map<string, string>();
  let entries = 0;
  writer.record({ type: "settings", settings });
  walkChanges(layout, new Set(index), (found) => {
    const { path, stats } = found;
    if (stats.isSocket() || stats.isBlockDevice() || stats.isCharacterDevice()) return;
    if (++entries > maxEntries)
      throw new Error(`it has more than the limit of ${maxEntries} changed files and folders`);
    const inode = !stats.isDirectory() && stats.nlink > 1 && `${stats.dev} ${stats.ino}`;
    const target = inode && firstNames.get(inode);
    if (target) return writer.record({ type: "link", path, target });
    if (inode) firstNames.set(inode, path);
    naming(path, () => saveEntry(writer, found));
  });
  writer.end();
}

function saveEntry(writer: SnapshotWriter, { path, stats, names }: Found): void {
  const xattrs = attributesOf(path);
  const metadata: Metadata = {
    path,
    mode: Number(stats.mode) & 0o7777,
    uid: Number(stats.uid),
    gid: Number(stats.gid),
    atime: timeOf(stats.atimeNs),
    mtime: timeOf(stats.mtimeNs),
    xattrs: xattrs.length > 0 ? xattrs : undefined,
  };
  if (names) writer.record({ type: "directory", ...metadata, names });
  else if (stats.isFIFO()) writer.record({ type: "fifo", ...metadata });
  else if (stats.isSymbolicLink())
    writer.record({
      type: "symlink",
      ...metadata,
      target: readlinkSync(bytesOf(path), "buffer").toString("latin1"),
    });
  else saveFile(writer, metadata, Number(stats.size), Number(stats.blocks) * 512);
}

function saveFile(
  writer: SnapshotWriter,
  metadata: Metadata,
  size: number,
  allocated: number,
): void {
  const fd = openSync(bytesOf(metadata.path), constants.O_RDONLY | constants.O_NOFOLLOW);
  try {
    const extents: Extent[] = allocated < size ? [...extentsOf(fd)] : [[0, size]];
    writer.record({ type: "file", ...metadata, size, extents });
    for (const extent of extents) writer.copyFrom(fd, extent);
  } finally {
    closeSync(fd);
  }
}

function* extentsOf(fd: number): Generator<Extent> {
  for (let extent = linux.nextData(fd, 0); extent; extent = linux.nextData(fd, extent[1]))
    yield extent;
}

function timeOf(nanoseconds: bigint): FileTime {
  const second = 1_000_000_000n;
  const fraction = ((nanoseconds % second) + second) % second;
  return [Number((nanoseconds - fraction) / second), Number(fraction)];
}
