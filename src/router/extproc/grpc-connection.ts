// Joins a socket to the add-on's gRPC session. A read costs two calls into the add-on and one
// write, however many messages it holds.
import type { Socket } from "bun";
import { type GrpcSession, native } from "../../lib/native.ts";
import { Reader, writeLatin1 } from "./protobuf.ts";

export const MAX_MESSAGE_BYTES = 4 << 20;
export const MAX_BUFFERED_BYTES = 8 << 20;
export const MAX_STREAMS = 16_384;
const MAX_REPLY_BYTES = 128 << 10;
const SLICE_BYTES = 256 << 10;

export const GrpcStatus = {
  open: -1,
  ok: 0,
  invalidArgument: 3,
  notFound: 5,
  aborted: 10,
} as const;

// The layouts are in native/grpc-session.h.
const EVENT_BYTES = 16;
const COMMAND_BYTES = 12;
const MESSAGE_EVENT = 0;
const END_EVENT = 1;

// One set serves all of a thread's connections. A page that is never touched costs no memory.
// One slice may complete every buffered message, and a 5-byte message makes a 16-byte event.
const events = Buffer.from(new ArrayBuffer(MAX_BUFFERED_BYTES + 8 * SLICE_BYTES));
const eventWords = new Int32Array(events.buffer);
const reader = new Reader(events);
const output = Buffer.from(new ArrayBuffer(256 << 10));
/** Services write their replies here, from `replyStart()` on. */
export const replies = Buffer.from(new ArrayBuffer(2 * MAX_REPLY_BYTES));
const commandWords = new Int32Array(replies.buffer);
/** Back to 0 before another connection has its turn. */
let commandBytes = 0;

/** One connection's service. `method` is an index into its paths. */
export interface GrpcService {
  onMessage(stream: number, method: number, message: Reader, end: number, now: number): void;
  /** The client has sent its last message. */
  onEnd(stream: number, hadMessages: boolean): void;
}

export class GrpcConnection {
  readonly #socket: Socket<unknown>;
  readonly #service: GrpcService;
  #session: GrpcSession | undefined;
  /** What the socket has not taken. While there is any, nothing more is read or produced. */
  #backlog: Buffer | undefined;
  #isOver = false;

  constructor(
    socket: Socket<unknown>,
    paths: readonly string[],
    serve: (connection: GrpcConnection) => GrpcService,
  ) {
    this.#socket = socket;
    this.#service = serve(this);
    this.#session = new native.GrpcSession({
      paths,
      events,
      commands: replies,
      output,
      maxMessageBytes: MAX_MESSAGE_BYTES,
      maxBufferedBytes: MAX_BUFFERED_BYTES,
      maxStreams: MAX_STREAMS,
    });
  }

  receive(bytes: Buffer): void {
    const now = Date.now();
    try {
      for (let at = 0; at < bytes.length && this.#session; at += SLICE_BYTES) {
        const slice = bytes.length <= SLICE_BYTES ? bytes : bytes.subarray(at, at + SLICE_BYTES);
        this.#dispatch(this.#session.receive(slice), now);
      }
    } finally {
      this.flush();
    }
  }

  replyStart(): number {
    if (commandBytes + MAX_REPLY_BYTES > replies.length) this.flush();
    return commandBytes + COMMAND_BYTES;
  }

  /** Queues what was written up to `end`. Outside `receive`, the caller must `flush`. */
  reply(stream: number, end: number, status: number): void {
    this.#command(stream, status, end - commandBytes - COMMAND_BYTES);
  }

  finish(stream: number): void {
    this.replyStart();
    this.#command(stream, GrpcStatus.ok, -1);
  }

  fail(stream: number, status: number, text: string): void {
    this.reply(stream, writeLatin1(replies, this.replyStart(), text), status);
  }

  flush(): void {
    let size = commandBytes;
    commandBytes = 0;
    while (this.#session) {
      const result = this.#session.send(size, this.#backlog === undefined);
      const written = result < 0 ? ~result : result;
      size = 0;
      if (written > 0) this.#write(written);
      if (result < 0) this.#end();
      if (written < output.length) return;
    }
  }

  onWritable(): void {
    if (!this.#backlog) return;
    const taken = Math.max(0, this.#socket.write(this.#backlog));
    this.#backlog = taken < this.#backlog.length ? this.#backlog.subarray(taken) : undefined;
    if (this.#backlog) return;
    this.#socket.resume();
    if (this.#isOver) this.#socket.end();
    else this.flush();
  }

  announceShutdown(): void {
    this.#session?.announceShutdown();
    this.flush();
  }

  shutdown(): void {
    this.#session?.shutdown();
    this.flush();
    this.#end();
  }

  onClosed(): void {
    this.#session?.close();
    this.#session = undefined;
  }

  #dispatch(size: number, now: number): void {
    for (let at = 0; at < size; ) {
      const word = at >> 2;
      const stream = eventWords[word] as number;
      const kind = eventWords[word + 2];
      const end = at + EVENT_BYTES + (eventWords[word + 3] as number);
      if (kind === MESSAGE_EVENT) {
        reader.at = at + EVENT_BYTES;
        this.#service.onMessage(stream, eventWords[word + 1] as number, reader, end, now);
      } else {
        this.#service.onEnd(stream, kind === END_EVENT);
      }
      at = (end + 3) & ~3;
    }
  }

  #command(stream: number, status: number, length: number): void {
    const word = commandBytes >> 2;
    commandWords[word] = stream;
    commandWords[word + 1] = status;
    commandWords[word + 2] = length;
    commandBytes = (commandBytes + COMMAND_BYTES + Math.max(length, 0) + 3) & ~3;
  }

  #write(size: number): void {
    const taken = Math.max(0, this.#socket.write(output, 0, size));
    if (taken === size) return;
    this.#backlog = Buffer.from(output.subarray(taken, size));
    this.#socket.pause();
  }

  #end(): void {
    this.onClosed();
    this.#isOver = true;
    if (!this.#backlog) this.#socket.end();
  }
}
