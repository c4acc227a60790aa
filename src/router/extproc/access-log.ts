// Reads Envoy's StreamAccessLogsMessage, in which it reports the requests that are still open.
import { ROUTED_ID_HEADER } from "../decision/request-head.ts";
import { type Reader, tagOf } from "./protobuf.ts";

// Paths of field numbers.
const HTTP_ENTRIES = [2, 1];
const UPSTREAM_ADDRESS = [1, 13];
const REQUEST_HEADERS = [3, 13];
const KEY = [1];
const VALUE = [2];

type Span = readonly [start: number, end: number];

/**
 * Only a request that has a destination counts. It has been through ExtProc, which overwrote the
 * header, so no client can name a sandbox that it may not reach.
 */
export function sandboxesInUse(reader: Reader, end: number): string[] {
  const text = (within: Span, path: number[]) =>
    reader.bytes.toString("latin1", ...(spansAt(reader, within, path).at(-1) ?? [0, 0]));
  return spansAt(reader, [reader.at, end], HTTP_ENTRIES)
    .filter((entry) => spansAt(reader, entry, UPSTREAM_ADDRESS).length > 0)
    .flatMap((entry) => spansAt(reader, entry, REQUEST_HEADERS))
    .filter((header) => text(header, KEY) === ROUTED_ID_HEADER)
    .map((header) => text(header, VALUE));
}

function spansAt(reader: Reader, within: Span, path: readonly number[]): Span[] {
  const [field, ...rest] = path;
  if (field === undefined) return [within];
  const spans: Span[] = [];
  reader.at = within[0];
  for (;;) {
    const end = reader.enter(tagOf(field), within[1]);
    if (end < 0) return spans.flatMap((span) => spansAt(reader, span, rest));
    spans.push([reader.at, end]);
    reader.at = end;
  }
}
