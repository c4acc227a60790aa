// Reads Envoy's ProcessingRequest. Only the headers that routing needs become strings.
import { HEADER_NAMES, RequestHead } from "../request-head.ts";
import { LENGTH_DELIMITED, MalformedMessage, type Reader, tagOf, VARINT } from "./protobuf.ts";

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

const NAME_BYTES = HEADER_NAMES.map((name) => Buffer.from(name));
const NAMES_BY_LENGTH = Array.from({ length: 32 }, (_, length) =>
  HEADER_NAMES.flatMap((name, header) => (name.length === length ? [header] : [])),
);

/** Filled anew by each `read`. */
export class ProcessingRequest {
  readonly head = new RequestHead();
  /** The field number of the member of the oneof. */
  kind = 0;
  observeOnly = false;
  /** Envoy says how it is configured in a stream's first message. */
  hasProtocolConfig = false;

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
      for (let one = reader.enter(HEADER, map); one >= 0; one = reader.enter(HEADER, map)) {
        this.#readHeader(reader, one);
      }
    }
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
        header = headerNamed(reader.bytes, reader.at, fieldEnd - reader.at);
      } else if (fieldEnd > reader.at) {
        valueStart = reader.at;
        valueEnd = fieldEnd;
      }
      reader.at = fieldEnd;
    }
    if (header >= 0) this.head.set(header, reader.bytes.toString("latin1", valueStart, valueEnd));
  }
}

function headerNamed(bytes: Buffer, start: number, length: number): number {
  if (length >= NAMES_BY_LENGTH.length) return -1;
  const candidates = NAMES_BY_LENGTH[length] as number[];
  for (let candidate = 0; candidate < candidates.length; candidate++) {
    const header = candidates[candidate] as number;
    const name = NAME_BYTES[header] as Buffer;
    let same = 0;
    while (same < length && bytes[start + same] === name[same]) same++;
    if (same === length) return header;
  }
  return -1;
}
