// Writes Envoy's ProcessingResponse. Each writer returns where it ended.
import { formatHost } from "../../lib/address.ts";
import type { Decision, Forward } from "../decision/decide.ts";
import type { Rejection } from "../decision/rejection.ts";
import {
  ACCESS_TOKEN,
  AUTHORITY,
  DESTINATION_HEADER,
  HEADER_NAMES,
  PATH,
  PREFIX_HEADER,
  type RequestHead,
  ROUTED_ID_HEADER,
  TLS_HEADER,
} from "../decision/request-head.ts";
import { ipv4TextLength, NOT_IPV4, writeIPv4 } from "../table/ipv4.ts";
import type { RouteEntry } from "../table/route-table.ts";
import {
  fieldSize,
  tagOf,
  VARINT,
  writeFieldHead,
  writeLatin1,
  writeTextField,
  writeVarint,
} from "./protobuf.ts";

const REQUEST_HEADERS = 1;
const IMMEDIATE_RESPONSE = 7;
const OVERRIDE_MESSAGE_TIMEOUT = 10;
const CLEAR_ROUTE_CACHE = 5;
const OVERWRITE_IF_EXISTS_OR_ADD = 2;

/** Lets a message other than the request's headers pass. Replies are numbered one lower. */
export function writeContinue(bytes: Buffer, at: number, requestKind: number): number {
  return writeFieldHead(bytes, at, requestKind - 1, 0);
}

/** Asks Envoy to wait longer for the decision. `seconds` is below 128. */
export function writeLongerTimeout(bytes: Buffer, start: number, seconds: number): number {
  const at = writeFieldHead(bytes, start, OVERRIDE_MESSAGE_TIMEOUT, 2);
  return writeVarint(bytes, writeVarint(bytes, at, tagOf(1, VARINT)), seconds);
}

export function writeDecision(bytes: Buffer, at: number, verdict: Decision, head: RequestHead) {
  return verdict.kind === "forward"
    ? writeForward(bytes, at, verdict, head.values[PATH] !== verdict.target.path)
    : writeRefusal(bytes, at, verdict);
}

function writeForward(bytes: Buffer, start: number, forward: Forward, setPath: boolean): number {
  const { sandbox, target, remove, addToken, host, tls } = forward;
  const port = String(target.port);
  const destinationSize = hostSize(sandbox) + 1 + port.length;

  let size = setHeaderSize(DESTINATION_HEADER, destinationSize);
  size += setHeaderSize(ROUTED_ID_HEADER, target.id.length);
  if (setPath) size += setHeaderSize(HEADER_NAMES[PATH], target.path.length);
  if (addToken) size += setHeaderSize(HEADER_NAMES[ACCESS_TOKEN], sandbox.token.length);
  if (host) size += setHeaderSize(HEADER_NAMES[AUTHORITY], host.length);
  if (target.prefix) size += setHeaderSize(PREFIX_HEADER, target.prefix.length);
  if (tls) size += setHeaderSize(TLS_HEADER, 1);
  for (let rest = remove; rest !== 0; rest &= rest - 1) size += fieldSize(lowestName(rest).length);

  // HeadersResponse > CommonResponse > HeaderMutation
  const commonSize = fieldSize(size) + (tls ? 2 : 0);
  let at = writeFieldHead(bytes, start, REQUEST_HEADERS, fieldSize(commonSize));
  at = writeFieldHead(bytes, at, 1, commonSize);
  at = writeFieldHead(bytes, at, 2, size);
  at = writeHost(bytes, writeUpToValue(bytes, at, DESTINATION_HEADER, destinationSize), sandbox);
  at = writeLatin1(bytes, writeLatin1(bytes, at, ":"), port);
  at = writeOverwrite(bytes, at);
  at = writeSetHeader(bytes, at, ROUTED_ID_HEADER, target.id);
  if (setPath) at = writeSetHeader(bytes, at, HEADER_NAMES[PATH], target.path);
  if (addToken) at = writeSetHeader(bytes, at, HEADER_NAMES[ACCESS_TOKEN], sandbox.token);
  if (host) at = writeSetHeader(bytes, at, HEADER_NAMES[AUTHORITY], host);
  if (target.prefix) at = writeSetHeader(bytes, at, PREFIX_HEADER, target.prefix);
  if (tls) at = writeSetHeader(bytes, at, TLS_HEADER, "1");
  for (let rest = remove; rest !== 0; rest &= rest - 1) {
    at = writeTextField(bytes, at, 2, lowestName(rest));
  }
  return tls ? writeVarint(bytes, writeVarint(bytes, at, tagOf(CLEAR_ROUTE_CACHE, VARINT)), 1) : at;
}

function writeRefusal(bytes: Buffer, start: number, { status, body }: Rejection): number {
  const [name, value] = ["content-type", "application/json"];
  // A tag and a two-byte number, as every status from 128 up is.
  const statusSize = 3;
  const headersSize = setHeaderSize(name, value.length);
  const size = fieldSize(statusSize) + fieldSize(headersSize) + fieldSize(body.length);

  let at = writeFieldHead(bytes, start, IMMEDIATE_RESPONSE, size);
  at = writeFieldHead(bytes, at, 1, statusSize);
  at = writeVarint(bytes, writeVarint(bytes, at, tagOf(1, VARINT)), status);
  at = writeSetHeader(bytes, writeFieldHead(bytes, at, 2, headersSize), name, value);
  return writeTextField(bytes, at, 3, body);
}

function hostSize({ ipv4, ip }: RouteEntry): number {
  return ipv4 === NOT_IPV4 ? formatHost(ip).length : ipv4TextLength(ipv4);
}

function writeHost(bytes: Buffer, at: number, { ipv4, ip }: RouteEntry): number {
  return ipv4 === NOT_IPV4 ? writeLatin1(bytes, at, formatHost(ip)) : writeIPv4(bytes, at, ipv4);
}

function lowestName(bits: number): string {
  return HEADER_NAMES[31 - Math.clz32(bits & -bits)] as string;
}

function setHeaderSize(name: string, valueSize: number): number {
  return fieldSize(fieldSize(fieldSize(name.length) + fieldSize(valueSize)) + 2);
}

function writeSetHeader(bytes: Buffer, start: number, name: string, value: string): number {
  const at = writeUpToValue(bytes, start, name, value.length);
  return writeOverwrite(bytes, writeLatin1(bytes, at, value));
}

/** HeaderValueOption > HeaderValue. The value goes in `raw_value`: Envoy ignores `value`. */
function writeUpToValue(bytes: Buffer, start: number, name: string, valueSize: number): number {
  const headerSize = fieldSize(name.length) + fieldSize(valueSize);
  let at = writeFieldHead(bytes, start, 1, fieldSize(headerSize) + 2);
  at = writeFieldHead(bytes, at, 1, headerSize);
  return writeFieldHead(bytes, writeTextField(bytes, at, 1, name), 3, valueSize);
}

function writeOverwrite(bytes: Buffer, at: number): number {
  bytes[at] = tagOf(3, VARINT);
  bytes[at + 1] = OVERWRITE_IF_EXISTS_OR_ADD;
  return at + 2;
}
