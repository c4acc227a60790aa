// The bytes of a snapshot. docs/snapshot-format.md describes them, and they never change within a version.

import { readSync, writeSync } from "node:fs";
import type { FileTime } from "../linux.ts";
import type { Settings } from "../session.ts";

const MAGIC = Buffer.from("davit-files 1\n");
const FRAME_BYTES = 1024 * 1024;
const FRAME_HEADER_BYTES = 8;
/** A folder's record lists all its names. */
const MAX_RECORD_BYTES = 128 * 1024 * 1024;

/** Paths, names and attributes may be any bytes, so they are text with one character to a byte. */
export interface Metadata {
  readonly path: string;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly atime: FileTime;
  readonly mtime: FileTime;
  readonly xattrs?: readonly (readonly [name: string, value: string])[] | undefined;
}

export type Extent = readonly [start: number, end: number];

export type Entry =
  | (Metadata & { readonly type: "directory"; readonly names: readonly string[] })
  /** The bytes of its extents follow. The rest of it is holes. */
  | (Metadata & {
      readonly type: "file";
      readonly size: number;
      readonly extents: readonly Extent[];
    })
  | (Metadata & { readonly type: "symlink"; readonly target: string })
  | (Metadata & { readonly type: "fifo" })
  | { readonly type: "link"; readonly path: string; readonly target: string };

/** What a sandbox has besides its files. */
export type SavedSettings = Omit<Settings, "accessToken">;

export type SnapshotRecord =
  | Entry
  | { readonly type: "settings"; readonly settings: SavedSettings }
  | { readonly type: "end" };

export function bytesOf(path: string): Buffer {
  return Buffer.from(path, "latin1");
}

export function childOf(directory: string, name: string): string {
  return directory === "/" ? `/${name}` : `${directory}/${name}`;
}

export class SnapshotWriter {
  readonly #frame = Buffer.allocUnsafeSlow(FRAME_BYTES);
  #filled = 0;

  constructor(readonly fd: number) {
    writeAll(fd, MAGIC);
  }

  record(record: SnapshotRecord): void {
    const bytes = Buffer.from(`....${JSON.stringify(record)}`);
    if (bytes.length > MAX_RECORD_BYTES) throw new Error("it holds too many names");
    bytes.writeUInt32BE(bytes.length - 4);
    this.#take(bytes.length, (room, done) => bytes.copy(room, 0, done));
  }

  copyFrom(fd: number, [start, end]: Extent): void {
    this.#take(end - start, (room, done) => {
      const size = readSync(fd, room, 0, room.length, start + done);
      if (size === 0) throw new Error("it became shorter while it was read");
      return size;
    });
  }

  end(): void {
    this.record({ type: "end" });
    this.#flush();
  }

  #take(total: number, fill: (room: Buffer, done: number) => number): void {
    for (let done = 0; done < total; ) {
      if (this.#filled === FRAME_BYTES) this.#flush();
      const size = fill(this.#frame.subarray(this.#filled, this.#filled + total - done), done);
      done += size;
      this.#filled += size;
    }
  }

  #flush(): void {
    const packed = Bun.zstdCompressSync(this.#frame.subarray(0, this.#filled), { level: 1 });
    const header = Buffer.alloc(FRAME_HEADER_BYTES);
    header.writeUInt32BE(packed.length);
    header.writeUInt32BE(Bun.hash.crc32(packed), 4);
    writeAll(this.fd, header);
    writeAll(this.fd, packed);
    this.#filled = 0;
  }
}

export class SnapshotReader {
  /** What does not compress grows a little. */
  readonly #packed = Buffer.allocUnsafeSlow(2 * FRAME_BYTES);
  #frame: Buffer = Buffer.alloc(0);

  constructor(readonly fd: number) {
    if (!this.#read(MAGIC.length).equals(MAGIC))
      throw new Error("the snapshot is damaged, or in a format that this agent does not have");
  }

  record(): SnapshotRecord {
    const size = Buffer.concat([...this.#pieces(4)]).readUInt32BE();
    if (size > MAX_RECORD_BYTES) throw new Error("the snapshot is damaged: a record is too long");
    return JSON.parse(Buffer.concat([...this.#pieces(size)]).toString());
  }

  copyTo(fd: number, [start, end]: Extent): void {
    let position = start;
    for (const piece of this.#pieces(end - start)) {
      writeAll(fd, piece, position);
      position += piece.length;
    }
  }

  *#pieces(total: number): Generator<Buffer> {
    for (let left = total; left > 0; ) {
      if (this.#frame.length === 0) this.#frame = this.#nextFrame();
      const piece = this.#frame.subarray(0, left);
      this.#frame = this.#frame.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  }

  /** No byte of a frame is used before its checksum holds. */
  #nextFrame(): Buffer {
    const header = this.#read(FRAME_HEADER_BYTES);
    const [size, checksum] = [header.readUInt32BE(0), header.readUInt32BE(4)];
    const packed = size <= this.#packed.length && this.#read(size);
    if (!packed || Bun.hash.crc32(packed) !== checksum)
      throw new Error("the snapshot is damaged: a checksum does not match");
    return Bun.zstdDecompressSync(packed);
  }

  #read(size: number): Buffer {
    for (let at = 0; at < size; ) {
      const more = readSync(this.fd, this.#packed, at, size - at, null);
      if (more === 0) throw new Error("the snapshot is damaged: it ends too soon");
      at += more;
    }
    return this.#packed.subarray(0, size);
  }
}

function writeAll(fd: number, bytes: Uint8Array, position?: number): void {
  for (let at = 0; at < bytes.length; )
    at += writeSync(
      fd,
      bytes,
      at,
      bytes.length - at,
      position === undefined ? null : position + at,
    );
}
