// Just enough of the protobuf wire format to read and write messages in place.

export class MalformedMessage extends Error {}

export const VARINT = 0;
export const LENGTH_DELIMITED = 2;
const FIXED_64 = 1;
const FIXED_32 = 5;

export function tagOf(field: number, wireType = LENGTH_DELIMITED): number {
  return (field << 3) | wireType;
}

/** Every read is checked against the `end` of the message that it is part of. */
export class Reader {
  at = 0;
  readonly words: DataView;

  constructor(readonly bytes: Buffer) {
    this.words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  varint(end: number): number {
    const first = this.at < end ? (this.bytes[this.at] as number) : 0x80;
    if (first >= 0x80) return this.#longVarint(end);
    this.at++;
    return first;
  }

  /** Reads a length, and returns where that many bytes end. */
  endOfField(end: number): number {
    const length = this.varint(end);
    if (length > end - this.at) throw new MalformedMessage("a field runs past its message");
    return this.at + length;
  }

  skip(tag: number, end: number): void {
    const wireType = tag & 7;
    if (tag < 8 || tag > 0xffffffff) throw new MalformedMessage("invalid field number");
    if (wireType === VARINT) this.varint(end);
    else if (wireType === LENGTH_DELIMITED) this.at = this.endOfField(end);
    else if (wireType === FIXED_64) this.at += 8;
    else if (wireType === FIXED_32) this.at += 4;
    else throw new MalformedMessage("invalid wire type");
    if (this.at > end) throw new MalformedMessage("a field runs past its message");
  }

  /** Moves into the next field with this tag and returns its end, or returns -1 at `end`. */
  enter(wanted: number, end: number): number {
    while (this.at < end) {
      const tag = this.varint(end);
      if (tag === wanted) return this.endOfField(end);
      this.skip(tag, end);
    }
    return -1;
  }

  #longVarint(end: number): number {
    let value = 0;
    for (let shift = 0; shift < 70 && this.at < end; shift += 7) {
      const byte = this.bytes[this.at++] as number;
      value += shift < 21 ? (byte & 0x7f) << shift : (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    throw new MalformedMessage("a number does not end");
  }
}

/** The size of a length-delimited field numbered below 16, with content under 2 MiB. */
export function fieldSize(contentSize: number): number {
  return contentSize + (contentSize < 0x80 ? 2 : contentSize < 0x4000 ? 3 : 4);
}

/** The writers return where they ended. */
export function writeVarint(bytes: Buffer, start: number, value: number): number {
  let at = start;
  let rest = value;
  for (; rest >= 0x80; rest >>>= 7) bytes[at++] = rest | 0x80;
  bytes[at] = rest;
  return at + 1;
}

export function writeFieldHead(bytes: Buffer, at: number, field: number, size: number): number {
  bytes[at] = tagOf(field);
  return writeVarint(bytes, at + 1, size);
}

/** One byte for each character. For short text, a loop beats a call into the runtime. */
export function writeLatin1(bytes: Buffer, at: number, text: string): number {
  for (let i = 0; i < text.length; i++) bytes[at + i] = text.charCodeAt(i);
  return at + text.length;
}

export function writeTextField(bytes: Buffer, at: number, field: number, text: string): number {
  return writeLatin1(bytes, writeFieldHead(bytes, at, field, text.length), text);
}
