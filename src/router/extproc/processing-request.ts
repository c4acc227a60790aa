// Reads Envoy's ProcessingRequest. Only the headers that routing needs become strings.
import { HEADER_NAMES, RequestHead } from "../decision/request-head.ts";
import { LENGTH_DELIMITED, MalformedMessage, type Reader, tagOf, VARINT } from "./protobuf.ts";
import { RecentText } from "./recent-text.ts";

/** The first and last field numbers of the `request` oneof. */
export const REQUEST_HEADERS = 2;
const RESPONSE_TRAILERS = 7;

const OBSERVABILITY_MODE = tagOf(10, VARINT);
const PROTOCOL_CONFIG = tagOf(11);
const HEADER_MAP = tagOf(1);
const HEADER = tagOf(1);
const KEY = tagOf(1);
const VALUE = tagOf(2);
const RAW_VALUE = tagOf(3);

const MAX_NAME_LENGTH = 32;
/** The names side by side, each in a slot of the same size. */
const NAMES = new DataView(
  new TextEncoder().encode(HEADER_NAMES.map((it) => it.padEnd(MAX_NAME_LENGTH)).join("")).buffer,
);
/** For each length, the names that have it, as bits. */
const NAMES_OF_LENGTH = Int32Array.from({ length: MAX_NAME_LENGTH }, (_, length) =>
  HEADER_NAMES.reduce((bits, name, header) => bits | (Number(name.length === length) << header), 0),
);

/** Filled anew by each `read`. */
export class ProcessingRequest {
  readonly head = new RequestHead();
  /** The field number of the member of the oneof. */
  kind = 0;
  observeOnly = false;
  /** Envoy says how it is configured in a stream's first message. */
  hasProtocolConfig = false;
  readonly #recent = HEADER_NAMES.map(() => new RecentText());

  read(reader: Reader, end: number): void {
    this.head.clear();
    this.kind = 0;
    this.observeOnly = false;
    this.hasProtocolConfig = false;
    while (reader.at < end) {
      const tag = reader.varint(end);
      const field = (tag & 7) === LENGTH_DELIMITED && tag < 0x80 ? tag >> 3 : 0;
      if (field >= REQUEST_HEADERS && field <= RESPONSE_TRAILERS) this.kind = field;
      if (tag === PROTOCOL_CONFIG) this.hasProtocolConfig = true;

      if (field === REQUEST_HEADERS) this.#readHttpHeaders(reader, reader.endOfField(end));
      else if (tag === OBSERVABILITY_MODE) this.observeOnly = reader.varint(end) !== 0;
      else reader.skip(tag, end);
    }
    if (this.kind === 0) throw new MalformedMessage("the message holds no request");
  }

  #readHttpHeaders(reader: Reader, end: number): void {
    for (let map = reader.enter(HEADER_MAP, end); map >= 0; map = reader.enter(HEADER_MAP, end)) {
      while (reader.at < map) {
        this.#readShortHeaders(reader, map);
        const one = reader.enter(HEADER, map);
        if (one >= 0) this.#readHeader(reader, one);
      }
    }
  }

  /**
   * The fast path, for as long as headers are laid out the way Envoy writes one under 128 bytes:
   * tag, size, KEY, size, the name, RAW_VALUE, size, the value.
   */
  #readShortHeaders(reader: Reader, end: number): void {
    const { words } = reader;
    let at = reader.at;
    while (at + 6 <= end) {
      const lead = words.getInt32(at, true);
      // Both tags are right, and both sizes fit one byte.
      if ((lead & 0x80ff80ff) !== (HEADER | (KEY << 16))) break;
      const headerEnd = at + 2 + ((lead >> 8) & 0x7f);
      const nameEnd = at + 4 + (lead >> 24);
      const valueSize = headerEnd - nameEnd - 2;
      if (headerEnd > end || valueSize < 0) break;
      if (words.getUint16(nameEnd, true) !== (RAW_VALUE | (valueSize << 8))) break;
      const header = headerNamed(words, at + 4, lead >> 24);
      if (header >= 0) this.#set(header, reader, nameEnd + 2, headerEnd);
      at = headerEnd;
    }
    reader.at = at;
  }

  #readHeader(reader: Reader, end: number): void {
    let header = -1;
    let valueStart = 0;
    let valueEnd = 0;
    while (reader.at < end) {
      const tag = reader.varint(end);
      if (tag !== KEY && tag !== VALUE && tag !== RAW_VALUE) {
        reader.skip(tag, end);
        continue;
      }
      const fieldEnd = reader.endOfField(end);
      if (tag === KEY) {
        header = headerNamed(reader.words, reader.at, fieldEnd - reader.at);
      } else if (fieldEnd > reader.at) {
        valueStart = reader.at;
        valueEnd = fieldEnd;
      }
      reader.at = fieldEnd;
    }
    if (header >= 0) this.#set(header, reader, valueStart, valueEnd);
  }

  #set(header: number, reader: Reader, start: number, end: number): void {
    this.head.set(header, (this.#recent[header] as RecentText).read(reader, start, end));
  }
}

/** Compares four bytes at a time, from the end. Every name has at least that many. */
function headerNamed(words: DataView, start: number, length: number): number {
  let candidates = length < MAX_NAME_LENGTH ? (NAMES_OF_LENGTH[length] as number) : 0;
  while (candidates !== 0) {
    const header = 31 - Math.clz32(candidates);
    const name = header * MAX_NAME_LENGTH;
    let at = length - 4;
    while (at > 0 && words.getInt32(start + at, true) === NAMES.getInt32(name + at, true)) at -= 4;
    if (at <= 0 && words.getInt32(start, true) === NAMES.getInt32(name, true)) return header;
    candidates ^= 1 << header;
  }
  return -1;
}
