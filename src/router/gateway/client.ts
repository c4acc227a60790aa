// One client's connection to the gateway: its exchanges in order, back-pressure, and closing.
//
// Every event on either socket ends in `advance`, which works out from the present state what to
// start, flush and pause, so the order of events does not matter. Only the first exchange is under
// way. Reading stops while the other side is backed up or too many requests wait, which bounds what
// one client can make us hold.

import type { Socket } from "bun";
import { type Rejection, rejection } from "../decision/rejection.ts";
import type { Destination } from "./dispatcher.ts";
import { Exchange, type GatewayContext, type Requester } from "./exchange.ts";
import { refusalText } from "./heads.ts";
import {
  HttpParser,
  MAX_HEAD_BYTES,
  type MessageHandler,
  type MessageHead,
  type ParseError,
} from "./http-parser.ts";
import { Relay } from "./relay.ts";
import { HEAD_PIECES, SocketReader } from "./socket-reader.ts";
import { SocketWriter } from "./socket-writer.ts";

export const HEAD_TIMEOUT_MS = 30_000;
/** Longer than load balancers keep a connection, so that they are the ones to close it. */
export const IDLE_TIMEOUT_MS = 15 * 60_000;
/** Closing with unread input resets the connection, and the client could lose our answer. */
const LINGER_MS = 5000;
/** A busy client's next request comes within this time, and is told to close instead. */
const DRAIN_IDLE_MS = 500;
export const MAX_PIPELINED = 256;
/** A socket that is not read does not show that its client has hung up. */
const MAX_READ_AHEAD = 8;
const QUEUE_TIMEOUT_MS = 30_000;

export class Client implements MessageHandler, Requester {
  readonly writer = new SocketWriter();
  readonly forwardedFor: string;
  readonly #reader = new SocketReader();
  readonly #socket: Socket<unknown>;
  readonly #gateway: GatewayContext;
  readonly #parser = new HttpParser("REQUEST", this);
  readonly #relay = new Relay(this.#reader, this.#parser, () => this.#loseUpstream());
  /** Only the first is under way. */
  readonly #exchanges: Exchange[] = [];
  /** The exchange whose request is being read. */
  #reading: Exchange | undefined;
  #input: "http" | "raw" | "ignored" = "http";
  /** Sent once the requests before the bad one have been answered. */
  #lastWord: Rejection | undefined;
  /** What it is waiting for while no exchange is under way, and since when. */
  #awaited: "head" | "request" | "close" = "head";
  #since = Date.now();
  /** Since when reading has been stopped by requests that wait their turn. */
  #queuedSince: number | undefined;
  #isUpgrading = false;

  constructor(socket: Socket<unknown>, gateway: GatewayContext) {
    this.#socket = socket;
    this.#gateway = gateway;
    this.forwardedFor = `X-Forwarded-For: ${socket.remoteAddress.replace(/^::ffff:/, "")}\r\n`;
    this.#reader.attach(socket);
    this.writer.attach(socket);
  }

  onData(bytes: Buffer): void {
    if (this.#relay.isRunning) this.#loseUpstream();
    if (this.#input === "ignored") return;
    const parsed = this.#input === "raw" ? 0 : this.#parser.execute(bytes);
    if (typeof parsed !== "number") this.#reject(parseRefusal(parsed));
    else if (parsed < bytes.length) this.#reading?.onRequestRaw(bytes.subarray(parsed));
    if (this.#exchanges.length === 0 && this.#awaited === "request") this.#await("head");
    this.#reader.afterRead();
    this.#relay.afterRead(bytes.length, this.#input === "raw");
    this.advance();
  }

  onHead(head: MessageHead): number | undefined {
    this.#reader.pieces += HEAD_PIECES;
    if (this.#exchanges.length >= MAX_PIPELINED) {
      this.#reject(rejection(503, `More than ${MAX_PIPELINED} requests were pipelined`));
    }
    if (this.#input === "ignored") return undefined;
    this.#reading = new Exchange(this.#gateway, this, head);
    this.#exchanges.push(this.#reading);
    this.#isUpgrading = head.upgrade;
    return this.#reading.requestLength;
  }

  onBody(chunk: Buffer): void {
    this.#reader.pieces++;
    this.#reading?.onRequestBody(chunk);
  }

  onComplete(): void {
    this.#reading?.onRequestComplete();
    if (this.#isUpgrading) this.#input = "raw";
    else this.#reading = undefined;
  }

  onWritable(): void {
    this.writer.onWritable();
    this.advance();
  }

  onClosed(): void {
    this.#exchanges[0]?.release(true);
    this.#stopReading();
    this.writer.discard();
  }

  advance(): void {
    const current = this.#currentExchange();
    if (!current && this.#lastWord) {
      this.writer.text(refusalText(this.#lastWord, true, "Connection: close\r\n"));
      this.#close();
    }
    current?.upstream?.writer.flush();
    this.writer.flush();
    if (current?.upstream && current.isPlain) {
      current.upstream.relay.offer(this.writer);
      if (current === this.#reading && current.isSending)
        this.#relay.offer(current.upstream.writer);
    }
    current?.upstream?.reader.holdBack(this.writer.isBackedUp);
    const isBackedUp = current ? current.isBackedUp : this.writer.isBackedUp;
    const isQueueFull = this.#isQueueFull();
    this.#queuedSince = isQueueFull ? (this.#queuedSince ?? Date.now()) : undefined;
    this.#reader.holdBack(this.#awaited !== "close" && (isBackedUp || isQueueFull));
  }

  /** Ends the exchange under way, if its destination is no longer open to it. */
  review(refusalFor: (to: Destination) => Rejection | undefined): void {
    const current = this.#exchanges[0];
    const refusal = current?.destination && refusalFor(current.destination);
    if (!refusal) return;
    current.fail(refusal);
    this.advance();
  }

  sweep(now: number): void {
    if (now - (this.#queuedSince ?? now) > QUEUE_TIMEOUT_MS) this.#dropQueue();
    if (this.#exchanges.length > 0) return;
    const waited = now - this.#since;
    if (this.writer.isBackedUp) {
      if (waited > IDLE_TIMEOUT_MS) this.#socket.terminate();
    } else if (this.#awaited === "close") {
      if (waited > (this.#gateway.isDraining ? DRAIN_IDLE_MS : LINGER_MS)) this.#socket.close();
    } else if (this.#gateway.isDraining && waited > DRAIN_IDLE_MS) {
      this.#socket.close();
    } else if (waited > (this.#awaited === "head" ? HEAD_TIMEOUT_MS : IDLE_TIMEOUT_MS)) {
      this.#close();
    }
  }

  #isQueueFull(): boolean {
    const exchanges = this.#exchanges;
    if (exchanges.length < 2) return false;
    return exchanges.length > MAX_READ_AHEAD || exchanges.some((it, i) => i > 0 && it.isBackedUp);
  }

  /** The client must send these again, as after any close. Until then its hang-up goes unseen. */
  #dropQueue(): void {
    const [current] = this.#exchanges;
    this.#exchanges.length = Math.min(this.#exchanges.length, 1);
    if (current) current.keepAlive = false;
    this.#input = "ignored";
    this.#reading = undefined;
    this.advance();
  }

  /** Retires the exchanges that have ended, and starts the next. */
  #currentExchange(): Exchange | undefined {
    for (let exchange = this.#exchanges[0]; exchange; exchange = this.#exchanges[0]) {
      if (exchange.state === "queued") exchange.start();
      if (exchange.state !== "done" && exchange.state !== "broken") return exchange;
      exchange.upstream?.writer.flush();
      exchange.release();
      this.#exchanges.shift();
      this.#queuedSince = undefined;
      this.#await("request");
      if (exchange.state === "broken" && exchange.endsWithConnection) this.#abort();
      else if (exchange.state === "broken" || !exchange.keepAlive) this.#close();
    }
    return undefined;
  }

  /** Nothing after a bad request is read: where the next one starts is anybody's guess. */
  #reject(answer: Rejection): void {
    if (this.#input === "ignored") return;
    const bad = this.#reading;
    this.#input = "ignored";
    this.#reading = undefined;
    this.#lastWord = answer;
    if (bad?.state === "queued") this.#exchanges.pop();
    else bad?.fail(answer);
  }

  /** The request is incomplete, so this connection closes too. */
  #loseUpstream(): void {
    this.#exchanges[0]?.upstream?.destroy("closed");
  }

  #await(what: "head" | "request" | "close"): void {
    this.#awaited = what;
    this.#since = Date.now();
  }

  #stopReading(): void {
    this.#input = "ignored";
    this.#reading = undefined;
    this.#lastWord = undefined;
    this.#relay.cancel();
    this.#await("close");
    for (const exchange of this.#exchanges.splice(0)) exchange.release();
  }

  #close(): void {
    this.#stopReading();
    this.writer.end();
  }

  /** Only where a plain close would pass for a whole response: a reset ends a `kubectl port-forward`. */
  #abort(): void {
    this.#stopReading();
    this.writer.flush();
    this.#socket.terminate();
  }
}

function parseRefusal({ code }: ParseError): Rejection {
  return code === "HPE_HEADER_OVERFLOW"
    ? rejection(431, `The request's head is larger than ${MAX_HEAD_BYTES} bytes`)
    : rejection(400, `The request is not valid HTTP/1.1 (${code})`);
}
