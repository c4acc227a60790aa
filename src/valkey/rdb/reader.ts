// Splits an RDB file into its keys as it arrives. Memory holds one chunk, or one value if that is larger.

import { Crc64 } from "./crc64.ts";
import { Cursor, MAX_RECORD_BYTES, RdbError, SHORT } from "./cursor.ts";
import { STRING, skipModuleData, skipperFor, skipSlotImport, skipSlotInfo } from "./values.ts";

const WINDOW_BYTES = 128 * 1024;
const HEADER_BYTES = 9;
const FIRST_WITH_CHECKSUM = 5;
const OPCODE = {
  slotImport: 243,
  slotInfo: 244,
  library: 245,
  moduleData: 247,
  idle: 248,
  frequency: 249,
  aux: 250,
  sizes: 251,
  expiresMs: 252,
  expiresSeconds: 253,
  select: 254,
  end: 255,
} as const;

/** Its numbers are places in the batch's bytes. */
export interface Entry {
  readonly key: Buffer;
  readonly type: number;
  readonly start: number;
  readonly end: number;
  /** Where the value's own bytes start, if it is a string that is stored as it is. Otherwise -1. */
  readonly plainStart: number;
  /** In epoch milliseconds, or 0 for never. */
  readonly expiresAt: number;
}

/** Keys of one database. */
export interface Batch {
  readonly database: number;
  readonly bytes: Buffer;
  readonly entries: Entry[];
  /** The source code of function libraries. */
  readonly libraries: Buffer[];
  /** A module had data that belongs to no key. No command can carry that. */
  hasModuleData: boolean;
}

/** Throws an `RdbError` unless the file is whole. Its checksum comes last, so `verify` costs a pass. */
export async function* readRdb(
  chunks: AsyncIterable<Uint8Array>,
  { verify }: { verify: boolean },
): AsyncGenerator<Batch> {
  const parser = new Parser(verify ? new Crc64() : undefined);
  let waiting: Buffer[] = [];
  let [size, needed] = [0, 0];
  function* parse(): Generator<Batch> {
    const cursor = new Cursor(
      waiting.length === 1 ? (waiting[0] as Buffer) : Buffer.concat(waiting),
    );
    const missing = yield* parser.parse(cursor);
    waiting = [cursor.bytes.subarray(cursor.at)];
    size = cursor.bytes.length - cursor.at;
    if (size + missing > MAX_RECORD_BYTES)
      throw new RdbError("holds a key that is over the limit of 512 MiB, or is damaged");
    // Doubling keeps the work linear for a value of many small parts.
    needed = Math.min(MAX_RECORD_BYTES, Math.max(size + missing, size * 2));
  }
  for await (const { buffer, byteOffset, length } of chunks) {
    const chunk = Buffer.from(buffer, byteOffset, length);
    for (let at = 0; at < length && !parser.isDone; at += WINDOW_BYTES) {
      const end = Math.min(at + WINDOW_BYTES, length);
      size += end - at;
      // Only a record that began in an earlier chunk has to be copied.
      if (size <= end) waiting = [chunk.subarray(end - size, end)];
      else waiting.push(chunk.subarray(at, end));
      if (size >= needed) yield* parse();
    }
  }
  if (!parser.isDone) yield* parse();
  if (!parser.isDone) throw new RdbError("is cut short");
}

class Parser {
  isDone = false;
  #format: { isValkey: boolean; version: number } | undefined;
  #database = 0;
  #expiresAt = 0;

  constructor(readonly crc: Crc64 | undefined) {}

  /** Leaves the cursor at the first record that is not whole, and returns the least that it lacks. */
  *parse(cursor: Cursor): Generator<Batch, number> {
    const { bytes } = cursor;
    const begin = (): Batch => {
      return { database: this.#database, bytes, entries: [], libraries: [], hasModuleData: false };
    };
    const batches = [begin()];
    let start = 0;
    let missing = 0;
    try {
      for (let batch = batches[0] as Batch; !this.isDone; start = cursor.at) {
        this.#record(cursor, batch);
        if (batch.database === this.#database) continue;
        batch = begin();
        batches.push(batch);
      }
    } catch (error) {
      if (error !== SHORT) throw error;
      missing = cursor.at - bytes.length;
      cursor.at = start;
      this.crc?.update(bytes, 0, start);
    }
    yield* batches;
    return missing;
  }

  /** It changes nothing until the record is whole. */
  #record(cursor: Cursor, batch: Batch): unknown {
    const { bytes } = cursor;
    if (!this.#format) return this.#header(bytes.toString("latin1", 0, HEADER_BYTES), cursor);
    const type = cursor.byte();
    switch (type) {
      case OPCODE.end:
        return this.#end(cursor, this.#format.version);
      case OPCODE.select:
        this.#database = cursor.length();
        return;
      case OPCODE.expiresMs:
        this.#expiresAt = Math.max(1, Number(bytes.readBigInt64LE(cursor.skip(8))));
        return;
      case OPCODE.expiresSeconds:
        this.#expiresAt = Math.max(1, bytes.readInt32LE(cursor.skip(4)) * 1000);
        return;
      case OPCODE.library:
        return batch.libraries.push(cursor.string());
      case OPCODE.moduleData:
        skipModuleData(cursor);
        batch.hasModuleData = true;
        return;
      case OPCODE.sizes:
        return [cursor.length(), cursor.length()];
      case OPCODE.aux:
        return [cursor.skipString(), cursor.skipString()];
      case OPCODE.idle:
        return cursor.length();
      case OPCODE.frequency:
        return cursor.byte();
      case OPCODE.slotInfo:
        return skipSlotInfo(cursor);
      case OPCODE.slotImport:
        return skipSlotImport(cursor);
      default:
        return batch.entries.push(this.#entry(cursor, type, this.#format.isValkey));
    }
  }

  #entry(cursor: Cursor, type: number, isValkey: boolean): Entry {
    const skip = skipperFor(type, isValkey);
    const key = cursor.string();
    const start = cursor.at;
    let plainStart = -1;
    if (type === STRING) plainStart = cursor.skipString();
    else skip(cursor);
    const expiresAt = this.#expiresAt;
    this.#expiresAt = 0;
    return { key, type, start, end: cursor.at, plainStart, expiresAt };
  }

  #header(text: string, cursor: Cursor): void {
    cursor.skip(HEADER_BYTES);
    const [, family, version] = /^(REDIS|VALKEY)(\d+)$/.exec(text) ?? [];
    if (!family) throw new RdbError("is not an RDB file");
    this.#format = { isValkey: family === "VALKEY", version: Number(version) };
  }

  #end(cursor: Cursor, version: number): void {
    const start = cursor.skip(version >= FIRST_WITH_CHECKSUM ? 8 : 0);
    const stored = cursor.bytes.subarray(start, cursor.at);
    const found = this.crc?.update(cursor.bytes, 0, start).writeTo(Buffer.alloc(8), 0);
    // A server with `rdbchecksum no` writes zeros.
    if (found && stored.some(Boolean) && !found.equals(stored))
      throw new RdbError("is damaged: its checksum does not match");
    this.isDone = true;
  }
}
