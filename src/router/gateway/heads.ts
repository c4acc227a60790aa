// Rewrites message heads. Each one is written anew from what llhttp parsed, with one statement of
// its body's length, so the next hop cannot see a different boundary than we did.
import type { Forward } from "../decision/decide.ts";
import type { Rejection } from "../decision/rejection.ts";
import {
  ACCESS_TOKEN,
  AUTHORITY,
  DESTINATION_HEADER,
  HEADER_NAMES,
  PATH,
  RequestHead,
  ROUTED_ID_HEADER,
} from "../decision/request-head.ts";
import type { MessageHead } from "./http-parser.ts";

// A header's role is its position in HEADER_NAMES, or one of these.
const OTHER = 20;
const DROPPED = 21;
const CONNECTION = 22;
const CONTENT_LENGTH = 23;
const TRANSFER_ENCODING = 24;
const UPGRADE = 25;
const FORWARDED_PROTO = 26;
// What a login reads. To all else they are like OTHER.
export const COOKIE = 27;
export const ORIGIN = 28;
export const FETCH_SITE = 29;

const ROLES: readonly (readonly [name: string, role: number])[] = [
  ...HEADER_NAMES.map((name, role) => [name, role] as const),
  ["host", AUTHORITY],
  ["connection", CONNECTION],
  ["content-length", CONTENT_LENGTH],
  ["transfer-encoding", TRANSFER_ENCODING],
  ["upgrade", UPGRADE],
  ["x-forwarded-proto", FORWARDED_PROTO],
  ["cookie", COOKIE],
  ["origin", ORIGIN],
  ["sec-fetch-site", FETCH_SITE],
  ["keep-alive", DROPPED],
  ["proxy-connection", DROPPED],
  ["proxy-authorization", DROPPED],
  ["http2-settings", DROPPED],
  [DESTINATION_HEADER, DROPPED],
  [ROUTED_ID_HEADER, DROPPED],
];
const ROLES_BY_LENGTH = Array.from({ length: 32 }, (_, length) =>
  ROLES.filter(([name]) => name.length === length),
);
const ABSOLUTE_FORM = /^https?:\/\/([^/?#@]+)(?:\/|(?=\?)|$)(.*)$/is;
const PLAIN_CONNECTION = /^(?:keep-alive|close|upgrade)$/i;

const REASONS: Readonly<Record<number, string>> = {
  200: "OK",
  303: "See Other",
  400: "Bad Request",
  401: "Unauthorized",
  403: "Forbidden",
  404: "Not Found",
  408: "Request Timeout",
  414: "URI Too Long",
  431: "Request Header Fields Too Large",
  501: "Not Implemented",
  502: "Bad Gateway",
  503: "Service Unavailable",
};

/** Makes no string and no hash. `name` is a token, so setting bit 5 can only lower a letter's case. */
function roleOf(name: string): number {
  for (const known of ROLES_BY_LENGTH[name.length] ?? []) {
    const lower = known[0];
    let at = lower.length - 1;
    while (at >= 0 && (name.charCodeAt(at) | 0x20) === lower.charCodeAt(at)) at--;
    if (at < 0) return known[1];
  }
  return OTHER;
}

/** A message's headers, sorted into those that pass and those that belong to one hop. */
export class Headers {
  #list: readonly string[];
  readonly #roles: number[] = [];
  /** The Content-Length, which llhttp has checked. */
  length: number | undefined;
  chunked = false;
  /** A transfer coding other than one `chunked`, which hops are known to read differently. */
  hasOddCoding = false;
  hasForwardedProto = false;
  upgrade: string | undefined;

  constructor(list: readonly string[]) {
    this.#list = list;
    let hopByHop = "";
    for (let i = 0; i < list.length; i += 2) {
      const role = roleOf(list[i] as string);
      const value = list[i + 1] as string;
      this.#roles.push(role);
      if (role === CONTENT_LENGTH) this.length = Number(value);
      else if (role === FORWARDED_PROTO) this.hasForwardedProto = true;
      else if (role === UPGRADE) this.upgrade = value;
      else if (role === CONNECTION && !PLAIN_CONNECTION.test(value)) hopByHop += `,${value}`;
      else if (role === TRANSFER_ENCODING) {
        this.hasOddCoding ||= this.chunked || value.toLowerCase() !== "chunked";
        this.chunked = true;
      }
    }
    if (hopByHop !== "") this.#drop(new Set(hopByHop.toLowerCase().split(/[\s,]+/)));
  }

  forRouting(url: string): RequestHead {
    const head = new RequestHead();
    head.set(PATH, url[0] === "/" ? url : this.#pathOf(url));
    for (let i = 0; i < this.#roles.length; i++) {
      const role = this.#roles[i] as number;
      if (role < OTHER) head.set(role, this.#list[2 * i + 1] as string);
    }
    return head;
  }

  /** The values of one role, joined as cookies are. */
  withRole(role: number): string | undefined {
    let joined: string | undefined;
    for (let i = 0; i < this.#roles.length; i++) {
      if (this.#roles[i] !== role) continue;
      const value = this.#list[2 * i + 1] as string;
      joined = joined === undefined ? value : `${joined}; ${value}`;
    }
    return joined;
  }

  /** For a header with no role, whose look-up is slower. `name` is in lower case. */
  named(name: string): string | undefined {
    const at = this.#list.findIndex((it, i) => i % 2 === 0 && it.toLowerCase() === name);
    return at < 0 ? undefined : this.#list[at + 1];
  }

  /** The lines that pass, less those whose role's bit is set in `remove`. */
  lines(remove: number): string {
    const skip =
      remove | (1 << DROPPED) | (1 << CONNECTION) | (1 << TRANSFER_ENCODING) | (1 << UPGRADE);
    let text = "";
    for (let i = 0; i < this.#roles.length; i++) {
      if (skip & (1 << (this.#roles[i] as number))) continue;
      text += `${this.#list[2 * i]}: ${this.#list[2 * i + 1]}\r\n`;
    }
    return text;
  }

  /** In the absolute form, the URL's host replaces the Host header. */
  #pathOf(url: string): string {
    const [, host, path = ""] = ABSOLUTE_FORM.exec(url) ?? [];
    if (host === undefined) return url;
    const at = 2 * this.#roles.indexOf(AUTHORITY) + 1;
    if (at > 0) this.#list = this.#list.with(at, host);
    return `/${path}`;
  }

  /** `Connection` may name any header, but cannot take away one that routes or frames. */
  #drop(names: ReadonlySet<string>): void {
    for (const [i, role] of this.#roles.entries()) {
      const name = (this.#list[2 * i] as string).toLowerCase();
      if ((role === OTHER || role >= COOKIE) && names.has(name)) this.#roles[i] = DROPPED;
    }
  }
}

export const CHUNKED = "Transfer-Encoding: chunked\r\n";

export function upgradeLines(protocol: string): string {
  return `Connection: Upgrade\r\nUpgrade: ${protocol}\r\n`;
}

export function requestText(method: string, headers: Headers, forward: Forward, more: string) {
  const { target, sandbox, remove, addToken, host } = forward;
  let lines = headers.lines(
    remove | (addToken ? 1 << ACCESS_TOKEN : 0) | (host ? 1 << AUTHORITY : 0),
  );
  if (addToken) lines += `X-Access-Token: ${sandbox.token}\r\n`;
  if (host) lines += `Host: ${host}\r\n`;
  return `${method} ${target.path} HTTP/1.1\r\n${lines}${more}\r\n`;
}

export function responseText(head: MessageHead, headers: Headers, more: string): string {
  return `HTTP/1.1 ${head.status} ${head.reason}\r\n${headers.lines(0)}${more}\r\n`;
}

export function lastChunkText(trailers: readonly string[]): string {
  if (trailers.length === 0) return "0\r\n\r\n";
  return `0\r\n${new Headers(trailers).lines(1 << CONTENT_LENGTH)}\r\n`;
}

export function refusalText(answer: Rejection, withBody: boolean, more: string): string {
  const { status, body, lines: own = "Content-Type: application/json\r\n" } = answer;
  const lines = `${own}Content-Length: ${body.length}\r\n${more}`;
  return `HTTP/1.1 ${status} ${REASONS[status] ?? ""}\r\n${lines}\r\n${withBody ? body : ""}`;
}
