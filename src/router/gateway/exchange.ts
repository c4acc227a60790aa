// One request and its response, or the tunnel that an upgrade makes of them.
//
// The client's parser and the sandbox's both call in, in any order, and `state` says which calls
// still count. An exchange only queues bytes and changes its state; its Client then flushes, pauses
// and closes. A connection to a sandbox returns to the pool only after a whole request and a whole
// response, so no byte of one exchange can reach the next.

import { type Rejection, rejection } from "../decision/rejection.ts";
import { AUTHORITY } from "../decision/request-head.ts";
import { markActive } from "../router.ts";
import { confined } from "../shared-origin.ts";
import type { Destination, Dispatcher } from "./dispatcher.ts";
import {
  CHUNKED,
  Headers,
  lastChunkText,
  refusalText,
  responseText,
  upgradeLines,
} from "./heads.ts";
import type { MessageHead } from "./http-parser.ts";
import type { Pool } from "./pool.ts";
import type { SocketWriter } from "./socket-writer.ts";
import type { Loss, Upstream, UpstreamUser } from "./upstream.ts";

export interface GatewayContext {
  readonly dispatcher: Dispatcher;
  readonly pool: Pool;
  readonly scheme: "http" | "https";
  isDraining: boolean;
}

export interface Requester {
  readonly writer: SocketWriter;
  readonly forwardedFor: string;
  /** Called whenever the exchange may have moved on. */
  advance(): void;
}

/** `broken`: the response was cut short, and the client must be able to tell. */
type State = "queued" | "deciding" | "awaiting" | "responding" | "tunnel" | "done" | "broken";

const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "PUT", "DELETE"]);
const CLOSE = "Connection: close\r\n";

export class Exchange implements UpstreamUser {
  state: State = "queued";
  isRequestComplete = false;
  /** Whether the client's connection may carry another request. */
  keepAlive: boolean;
  upstream: Upstream | undefined;
  destination: Destination | undefined;
  /** Whether only the end of the connection marks the end of the response. */
  endsWithConnection = false;
  readonly #gateway: GatewayContext;
  readonly #client: Requester;
  readonly #request: MessageHead;
  readonly #headers: Headers;
  #moreLines = "";
  #hasHost = true;
  /** What the client sent before it could be passed on: body, and bytes after an upgrade. */
  #earlyBody: Buffer[] | undefined;
  #earlyRaw: Buffer[] | undefined;
  #hadBody = false;
  #isInterim = false;
  #chunkResponse = false;
  #reuseUpstream = false;

  constructor(gateway: GatewayContext, client: Requester, request: MessageHead) {
    this.#gateway = gateway;
    this.#client = client;
    this.#request = request;
    this.#headers = new Headers(request.headers);
    // llhttp reads no further after a request to upgrade, whatever the answer.
    this.keepAlive = request.keepAlive && request.isHttp11 && !request.upgrade;
  }

  get requestLength(): number | undefined {
    return this.#headers.length;
  }

  /** Whether neither side has TLS. */
  get isPlain(): boolean {
    return this.#gateway.scheme === "http" && !this.destination?.tls;
  }

  /** Whether the client's bytes now go straight to the sandbox, and will never be sent again. */
  get isSending(): boolean {
    return this.isRequestComplete ? this.state === "tunnel" : this.#hadBody;
  }

  get isBackedUp(): boolean {
    return (this.#earlyBody ?? this.#earlyRaw) !== undefined || !!this.upstream?.writer.isBackedUp;
  }

  start(): void {
    const { dispatcher, scheme } = this.#gateway;
    const { url, isHttp11, method } = this.#request;
    const head = this.#headers.forRouting(url);
    const hasHost = head.values[AUTHORITY] !== undefined;
    this.#moreLines = this.#client.forwardedFor;
    if (!this.#headers.hasForwardedProto) this.#moreLines += `X-Forwarded-Proto: ${scheme}\r\n`;
    this.#hasHost = hasHost;
    if (this.#headers.chunked) this.#moreLines += CHUNKED;
    if (this.#upgrade) this.#moreLines += upgradeLines(this.#upgrade);
    this.state = "deciding";

    const problem = framingProblem(method, this.#headers, isHttp11, hasHost);
    if (problem) this.keepAlive = false;
    const verdict = problem ?? dispatcher.route(head, this.#headers, method);
    if (verdict.kind !== "wait") {
      this.#follow(verdict);
      return;
    }
    dispatcher.wait(head, verdict, (late) => {
      if (this.state !== "deciding") return;
      this.#follow(late);
      this.#client.advance();
    });
  }

  onRequestBody(chunk: Buffer): void {
    this.#hadBody = true;
    if (this.upstream) this.upstream.writer.body(chunk, this.#headers.chunked);
    else if (this.state === "queued" || this.state === "deciding") {
      this.#earlyBody ??= [];
      this.#earlyBody.push(Buffer.from(chunk));
    }
  }

  /** A request's trailers are dropped: they would get past the checks on its headers. */
  onRequestComplete(): void {
    this.isRequestComplete = true;
    if (this.#headers.chunked) this.upstream?.writer.text(lastChunkText([]));
  }

  onRequestRaw(bytes: Buffer): void {
    if (this.state === "tunnel") {
      this.upstream?.writer.bytes(bytes);
      return;
    }
    // Until the sandbox agrees to the upgrade, it would read these as a request of their own.
    this.#earlyRaw ??= [];
    this.#earlyRaw.push(Buffer.from(bytes));
  }

  /** Ends the exchange with our own answer, if the sandbox's has not begun. */
  fail(answer: Rejection): void {
    const hasBegun = this.state === "responding" || this.state === "tunnel";
    if (this.state === "done" || this.state === "broken") return;
    this.release();
    if (hasBegun) return;
    this.state = "done";
    this.#client.writer.text(refusalText(answer, this.#request.method !== "HEAD", this.#closing()));
  }

  /**
   * Lets go of the sandbox's connection, which is reused only after a whole, clean exchange. A
   * tunnel whose client has gone still delivers what that client sent.
   */
  release(hasClientGone = false): void {
    const { upstream } = this;
    const mustDeliver = hasClientGone && this.state === "tunnel";
    if (this.state !== "done") this.state = "broken";
    this.upstream = undefined;
    if (!upstream) return;
    const now = Date.now();
    markActive(upstream.sandbox, now);
    upstream.user = undefined;
    const isClean = this.state === "done" && this.isRequestComplete && !upstream.writer.isBackedUp;
    if (isClean && this.#reuseUpstream) this.#gateway.pool.giveBack(upstream, now);
    else if (mustDeliver) upstream.closeOnceSent();
    else upstream.destroy("closed");
  }

  onHead(response: MessageHead): number | undefined {
    this.#reuseUpstream = this.state === "awaiting" && response.keepAlive;
    if (this.state !== "awaiting") return undefined;
    const { status } = response;
    const prefix = this.destination?.target.prefix;
    const headers = new Headers(prefix ? confined(response.headers, prefix) : response.headers);
    const mayUpgrade = response.upgrade && this.#upgrade && this.isRequestComplete;
    if (headers.hasOddCoding || status < 100 || (status === 101 && !mayUpgrade)) {
      this.onLost("malformed");
      return undefined;
    }
    const { writer } = this.#client;
    this.#isInterim = status < 200;
    if (status === 101) {
      this.state = "tunnel";
      writer.text(responseText(response, headers, upgradeLines(headers.upgrade ?? "")));
      for (const bytes of this.#earlyRaw ?? []) this.upstream?.writer.bytes(bytes);
      this.#earlyRaw = undefined;
    } else if (this.#isInterim) {
      if (this.#request.isHttp11) writer.text(responseText(response, headers, ""));
    } else {
      return this.#respond(response, headers);
    }
    return undefined;
  }

  onBody(chunk: Buffer): void {
    if (this.state === "responding") this.#client.writer.body(chunk, this.#chunkResponse);
  }

  onComplete(trailers: readonly string[]): void {
    if (this.state !== "responding") return;
    if (this.#chunkResponse) this.#client.writer.text(lastChunkText(trailers));
    this.state = "done";
  }

  onRaw(bytes: Buffer): void {
    if (this.state === "tunnel") this.#client.writer.bytes(bytes);
    else this.#reuseUpstream = false;
  }

  onProgress(): void {
    this.#client.advance();
  }

  onLost(loss: Loss): void {
    const forward = this.destination as Destination;
    this.#reuseUpstream = false;
    if (loss === "closed" && this.#mayRetry()) {
      this.#send(forward, this.#gateway.pool.open(forward));
    } else if (this.state === "tunnel" && loss === "closed") {
      this.state = "done";
    } else {
      this.fail(this.#gateway.dispatcher.refusalFor(loss, forward));
    }
    this.#client.advance();
  }

  /** HTTP/2 inside a tunnel would carry requests that nobody has checked. */
  get #upgrade(): string | undefined {
    const protocol = this.#request.upgrade ? this.#headers.upgrade : undefined;
    return protocol === undefined || /\bh2c?\b|HTTP\//i.test(protocol) ? undefined : protocol;
  }

  /** The sandbox closed an idle connection just as we took it. */
  #mayRetry(): boolean {
    if (this.state !== "awaiting" || !this.upstream?.isReused || this.#isInterim) return false;
    return !this.#hadBody && IDEMPOTENT.has(this.#request.method);
  }

  #follow(verdict: Destination | Rejection): void {
    if (verdict.kind === "refuse") this.fail(verdict);
    else this.#send(verdict, this.#gateway.pool.take(verdict));
  }

  #send(forward: Destination, upstream: Upstream): void {
    this.state = "awaiting";
    this.destination = forward;
    this.upstream = upstream;
    upstream.user = this;
    const { chunked } = this.#headers;
    upstream.writer.text(
      this.#gateway.dispatcher.requestText(
        this.#request.method,
        this.#headers,
        forward,
        this.#hasHost || forward.host ? this.#moreLines : `${this.#moreLines}Host: sandbox\r\n`,
      ),
    );
    if (this.#earlyBody) for (const chunk of this.#earlyBody) upstream.writer.body(chunk, chunked);
    this.#earlyBody = undefined;
    if (chunked && this.isRequestComplete) upstream.writer.text(lastChunkText([]));
  }

  #respond(response: MessageHead, headers: Headers): number | undefined {
    const { status } = response;
    const hasNoBody = this.#request.method === "HEAD" || status === 204 || status === 304;
    this.state = "responding";
    const hasLength = headers.length !== undefined;
    this.#chunkResponse = !hasNoBody && !hasLength && this.#request.isHttp11;
    this.endsWithConnection = !hasLength && !this.#request.isHttp11;
    const more = this.#chunkResponse ? CHUNKED + this.#closing() : this.#closing();
    this.#client.writer.text(responseText(response, headers, more));
    return hasNoBody ? 0 : headers.length;
  }

  /** After an early answer, the client may or may not send the rest of its request. */
  #closing(): string {
    if (this.#gateway.isDraining || !this.isRequestComplete) this.keepAlive = false;
    return this.keepAlive ? "" : CLOSE;
  }
}

function framingProblem(method: string, headers: Headers, isHttp11: boolean, hasHost: boolean) {
  if (method === "CONNECT") return rejection(501, "CONNECT is not supported");
  if (isHttp11 && !hasHost) return rejection(400, "The Host header is missing");
  if (headers.hasOddCoding || (headers.chunked && !isHttp11)) {
    return rejection(400, "Transfer-Encoding must be chunked, and needs HTTP/1.1");
  }
  return undefined;
}
