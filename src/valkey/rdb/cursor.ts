// The lengths and strings that an RDB file is made of, read from as much of it as has arrived.

/** The file is damaged, or holds what davit cannot carry. The message goes after "it". */
export class RdbError extends Error {}

/** Thrown on running out of bytes. The caller goes back to the record's start once it has more. */
export const SHORT = Symbol("short");

/** What a server takes as one argument, unless `proto-max-bulk-len` is raised. */
export const MAX_RECORD_BYTES = 512 * 1024 * 1024;

/** A first byte from here up starts a string that is a number or is compressed. */
const ENCODED = 0xc0;
const LZF = 0xc3;

export class Cursor {
  at = 0;

  constructor(readonly bytes: Buffer) {}

  /** Returns where it was. */
  skip(count: number): number {
    const start = this.at;
    this.at += count;
    if (this.at > this.bytes.length) throw SHORT;
    return start;
  }

  byte(): number {
    return this.bytes[this.skip(1)] ?? 0;
  }

  length(): number {
    const first = this.byte();
    if (first < 0x40) return first;
    if (first < 0x80) return ((first & 0x3f) << 8) | this.byte();
    if (first === 0x80) return this.bytes.readUInt32BE(this.skip(4));
    if (first === 0x81) return Number(this.bytes.readBigUInt64BE(this.skip(8)));
    throw new RdbError("is damaged: a length is malformed");
  }

  /** Where the string's own bytes start, or -1 if they are encoded. */
  skipString(): number {
    const first = this.bytes[this.at] ?? 0;
    if (first < ENCODED) return this.skip(this.length());
    if (first > LZF) throw new RdbError("is damaged: a string is malformed");
    this.at++;
    if (first === LZF) {
      const compressed = this.length();
      this.length();
      this.skip(compressed);
    } else this.skip(1 << (first - ENCODED));
    return -1;
  }

  string(): Buffer {
    const start = this.at;
    const plain = this.skipString();
    if (plain >= 0) return this.bytes.subarray(plain, this.at);
    const encoded = this.bytes.subarray(start + 1, this.at);
    if (this.bytes[start] === LZF) return decompress(new Cursor(encoded));
    return Buffer.from(String(encoded.readIntLE(0, encoded.length)));
  }
}

/** LZF: runs of literal bytes, and references to what has been written. */
function decompress(input: Cursor): Buffer {
  const damaged = () => new RdbError("is damaged: a compressed string is malformed");
  input.length();
  const size = input.length();
  if (size > MAX_RECORD_BYTES) throw damaged();
  const { bytes } = input;
  const output = Buffer.allocUnsafe(size);
  let [at, filled] = [input.at, 0];
  const next = (): number => bytes[at++] ?? 0;
  while (at < bytes.length && filled < size) {
    const control = next();
    if (control < 32) {
      for (let left = control + 1; left > 0; left--) output[filled++] = next();
      continue;
    }
    const count = 2 + (control >> 5) + (control >> 5 === 7 ? next() : 0);
    let from = filled - ((control & 31) << 8) - next() - 1;
    if (from < 0) throw damaged();
    for (let left = count; left > 0; left--) output[filled++] = output[from++] ?? 0;
  }
  if (at !== bytes.length || filled !== size) throw damaged();
  return output;
}
