// llhttp, as Bun exposes it for node:http, in its strict mode. A response alone may end its lines
// with a bare line feed, as those of shell scripts and CGI programs do: each head is written anew.

export const MAX_HEAD_BYTES = 64 << 10;

export interface MessageHead {
  /** Empty in a response. */
  readonly method: string;
  readonly url: string;
  /** 0 in a request. */
  readonly status: number;
  readonly reason: string;
  readonly isHttp11: boolean;
  /** Names and values in turn, one character for each byte. */
  readonly headers: readonly string[];
  readonly upgrade: boolean;
  readonly keepAlive: boolean;
}

export interface MessageHandler {
  /** Returns the body's length if it is known: 0 for none, whatever the headers say. */
  onHead(head: MessageHead): number | undefined;
  /** `chunk` is valid only during the call. */
  onBody(chunk: Buffer): void;
  onComplete(trailers: readonly string[]): void;
}

export type ParseError = Error & { readonly code?: string };

interface Llhttp {
  [callback: number]: unknown;
  initialize(type: number, resource: object, maxHeadBytes: number, lenience: number): void;
  execute(bytes: Buffer): number | ParseError;
  finish(): ParseError | undefined;
}

type Constant =
  | "REQUEST"
  | "RESPONSE"
  | "kLenientOptionalCRBeforeLF"
  | `kOn${"Headers" | "HeadersComplete" | "Body" | "MessageComplete"}`;

const { HTTPParser, methods } = require("node:_http_common") as {
  HTTPParser: (new () => Llhttp) & Record<Constant, number>;
  methods: readonly string[];
};

const NONE: readonly string[] = [];
/** What a callback tells llhttp at the end of a head. */
const [PARSE_BODY, SKIP_BODY, STOP_AFTER_HEAD] = [0, 1, 2];
/** Bun copies every piece of a body that llhttp reads. From this length on, we count it instead. */
export const MIN_COUNTED_BYTES = 16 << 10;

export class HttpParser {
  /** How much of a counted body is still to come. */
  remaining = 0;
  readonly #llhttp = new HTTPParser();
  readonly #handler: MessageHandler;
  /** A head that is long or comes in pieces is delivered in parts, and so are trailers. */
  #headers = NONE;
  #url = "";

  constructor(type: "REQUEST" | "RESPONSE", handler: MessageHandler) {
    this.#handler = handler;
    const llhttp = this.#llhttp;
    const lenience = type === "RESPONSE" ? HTTPParser.kLenientOptionalCRBeforeLF : 0;
    llhttp.initialize(HTTPParser[type], {}, MAX_HEAD_BYTES, lenience);
    llhttp[HTTPParser.kOnHeaders] = (headers: string[], url: string) => {
      this.#headers = this.#headers.concat(headers);
      this.#url += url;
    };
    llhttp[HTTPParser.kOnHeadersComplete] = (
      major: number,
      minor: number,
      headers: string[] | undefined,
      method: number | undefined,
      url: string | undefined,
      status: number | undefined,
      reason: string | undefined,
      upgrade: boolean,
      keepAlive: boolean,
    ) => {
      const head = {
        method: method === undefined ? "" : (methods[method] ?? ""),
        url: url || this.#url,
        status: status ?? 0,
        reason: reason ?? "",
        isHttp11: major === 1 && minor === 1,
        headers: headers ?? this.#headers,
        upgrade,
        keepAlive,
      };
      this.#headers = NONE;
      this.#url = "";
      const length = handler.onHead(head);
      if (length === 0) return SKIP_BODY;
      if (length === undefined || length < MIN_COUNTED_BYTES || upgrade) return PARSE_BODY;
      this.remaining = length;
      return STOP_AFTER_HEAD;
    };
    llhttp[HTTPParser.kOnBody] = (chunk: Buffer) => handler.onBody(chunk);
    llhttp[HTTPParser.kOnMessageComplete] = () => {
      if (this.remaining > 0) return;
      const trailers = this.#headers;
      this.#headers = NONE;
      this.#url = "";
      handler.onComplete(trailers);
    };
  }

  /** Returns how many bytes were HTTP: fewer than all only after an upgrade. */
  execute(bytes: Buffer): number | ParseError {
    let at = 0;
    while (at < bytes.length) {
      const rest = at === 0 ? bytes : bytes.subarray(at);
      if (this.remaining > 0) {
        const piece = rest.length > this.remaining ? rest.subarray(0, this.remaining) : rest;
        this.#handler.onBody(piece);
        at += piece.length;
        this.remaining -= piece.length;
        if (this.remaining === 0) this.#handler.onComplete(NONE);
        continue;
      }
      const parsed = this.#llhttp.execute(rest);
      if (typeof parsed !== "number") return parsed;
      at += parsed;
      if (this.remaining === 0) break;
    }
    return at;
  }

  /** Completes a response whose body ends with its connection. */
  finish(): void {
    this.#llhttp.finish();
  }
}
