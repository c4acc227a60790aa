// Turns the keys of an RDB file into the commands that make them again, ready for the wire.

import { Crc64 } from "./crc64.ts";
import type { Entry } from "./reader.ts";
import { HASH_WITH_EXPIRIES } from "./values.ts";

/** A payload claims the oldest format that has its type, so that older servers take it too. */
const FORMAT = { redis72: 11, valkey9: 80 } as const;
/** A type before the value; a format and a checksum after it. */
const PAYLOAD_EXTRA = 11;
/** More than a command has besides its key and its value. */
const FRAMING = 128;
/** A server checks `maxmemory` once for each command. */
const KEYS_PER_MSET = 256;
/** Up to here, a loop is quicker than a call that copies. */
const SHORT_COPY = 48;

const RESTORE = Buffer.from("*6\r\n$7\r\nRESTORE\r\n");
const RESTORE_OPTIONS = Buffer.from("\r\n$7\r\nREPLACE\r\n$6\r\nABSTTL\r\n");
const MSET = Buffer.from("$4\r\nMSET\r\n");

/** Each command's reply is OK or a refusal. `slots` says which neighbours may share a command. */
export function commandsFor(
  source: Buffer,
  entries: readonly Entry[],
  slots: ArrayLike<number> | undefined,
): { bytes: Buffer; count: number } {
  const size = entries.reduce((sum, it) => sum + it.key.length + it.end - it.start + FRAMING, 0);
  const out = new Output(Buffer.allocUnsafe(size));
  const isPlain = (it: Entry | undefined) => it && it.plainStart >= 0 && it.expiresAt === 0;
  let count = 0;
  for (let first = 0; first < entries.length; count++) {
    let next = first;
    const limit = first + KEYS_PER_MSET;
    while (next < limit && isPlain(entries[next]) && slots?.[next] === slots?.[first]) next++;
    if (next > first) out.mset(source, entries.slice(first, next));
    else out.restore(source, entries[next++] as Entry);
    first = next;
  }
  return { bytes: out.bytes.subarray(0, out.at), count };
}

class Output {
  at = 0;

  constructor(readonly bytes: Buffer) {}

  /** Several times cheaper for the server than a RESTORE for each. */
  mset(source: Buffer, entries: readonly Entry[]): void {
    this.#count("*", 1 + 2 * entries.length);
    this.#copy(MSET);
    for (const { key, plainStart, end } of entries) {
      this.#argument(key);
      this.#argument(source, plainStart, end);
    }
  }

  restore(source: Buffer, { key, type, start, end, expiresAt }: Entry): void {
    const { bytes } = this;
    this.#copy(RESTORE);
    this.#argument(key);
    this.#argument(Buffer.from(String(expiresAt)));
    this.#count("$", end - start + PAYLOAD_EXTRA);
    const payload = this.at;
    bytes[this.at++] = type;
    this.#copy(source, start, end);
    const format = type === HASH_WITH_EXPIRIES ? FORMAT.valkey9 : FORMAT.redis72;
    this.at = bytes.writeUInt16LE(format, this.at);
    new Crc64().update(bytes, payload, this.at).writeTo(bytes, this.at);
    this.at += 8;
    this.#copy(RESTORE_OPTIONS);
  }

  #argument(source: Buffer, start = 0, end = source.length): void {
    this.#count("$", end - start);
    this.#copy(source, start, end);
    this.#endLine();
  }

  #count(sign: "*" | "$", count: number): void {
    const digits = String(count);
    this.bytes[this.at++] = sign.charCodeAt(0);
    for (let i = 0; i < digits.length; i++) this.bytes[this.at++] = digits.charCodeAt(i);
    this.#endLine();
  }

  #endLine(): void {
    this.bytes[this.at++] = 13;
    this.bytes[this.at++] = 10;
  }

  #copy(source: Buffer, start = 0, end = source.length): void {
    if (end - start > SHORT_COPY) this.at += source.copy(this.bytes, this.at, start, end);
    else for (let i = start; i < end; i++) this.bytes[this.at++] = source[i] ?? 0;
  }
}
