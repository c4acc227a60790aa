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
  /** Returns whether the message has no body, whatever its headers say. */
  onHead(head: MessageHead): boolean;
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

export class HttpParser {
  readonly #llhttp = new HTTPParser();
  /** A head that is long or comes in pieces is delivered in parts, and so are trailers. */
  #headers = NONE;
  #url = "";

  constructor(type: "REQUEST" | "RESPONSE", handler: MessageHandler) {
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
      return handler.onHead(head) ? 1 : 0;
    };
    llhttp[HTTPParser.kOnBody] = (chunk: Buffer) => handler.onBody(chunk);
    llhttp[HTTPParser.kOnMessageComplete] = () => {
      const trailers = this.#headers;
      this.#headers = NONE;
      this.#url = "";
      handler.onComplete(trailers);
    };
  }

  /** Returns how many bytes were HTTP: fewer than all only after an upgrade. */
  execute(bytes: Buffer): number | ParseError {
    return this.#llhttp.execute(bytes);
  }

  /** Completes a response whose body ends with its connection. */
  finish(): void {
    this.#llhttp.finish();
  }
}
