import { LIMITS } from "../limits.ts";
import { Failure } from "./failure.ts";

export const FRAME_HEADER_BYTES = 5;
const END_OF_STREAM = 2;
const KEEPALIVE_SECONDS = 50;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function frame(message: object, flags = 0): Buffer {
  const text = JSON.stringify(message);
  const size = Buffer.byteLength(text);
  const bytes = Buffer.allocUnsafe(FRAME_HEADER_BYTES + size);
  bytes[0] = flags;
  bytes.writeUInt32BE(size, 1);
  bytes.write(text, FRAME_HEADER_BYTES);
  return bytes;
}

/** The reply to a Connect server stream. */
export class EventStream {
  readonly body: ReadableStream<Uint8Array>;
  /** The caller's deadline, if it set one that a timer can hold. */
  readonly timeoutMs: number | undefined;
  readonly #keepaliveMs: number;
  readonly #closed = Promise.withResolvers<void>();
  #controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  #room: PromiseWithResolvers<void> | undefined;

  constructor(request: Request) {
    this.body = new ReadableStream<Uint8Array>(
      {
        start: (controller) => {
          this.#controller = controller;
        },
        pull: () => this.#wake(),
        cancel: () => this.#close(),
      },
      new ByteLengthQueuingStrategy({ highWaterMark: LIMITS.streamBacklogBytes }),
    );
    request.signal.addEventListener("abort", () => this.#close());

    const seconds = Number(request.headers.get("keepalive-ping-interval"));
    this.#keepaliveMs =
      1000 * (seconds >= 1 ? Math.min(seconds, KEEPALIVE_SECONDS) : KEEPALIVE_SECONDS);
    const timeoutMs = Number(request.headers.get("connect-timeout-ms"));
    if (timeoutMs > 0 && timeoutMs <= LONGEST_TIMER_MS) {
      this.timeoutMs = timeoutMs;
      const timer = setTimeout(() => this.expire(), timeoutMs);
      this.onClose(() => clearTimeout(timer));
    }
  }

  get open(): boolean {
    return this.#controller !== undefined;
  }

  /** Sends the message that must come first, then `keepalive` at intervals. */
  begin(first: object, keepalive: object): void {
    this.send(frame(first));
    const timer = setInterval(() => this.#full || this.send(frame(keepalive)), this.#keepaliveMs);
    this.onClose(() => clearInterval(timer));
  }

  send(framed: Uint8Array): void {
    this.#controller?.enqueue(framed);
  }

  /** Resolves once the reader has caught up, or has gone. */
  async hasRoom(): Promise<void> {
    if (!this.#full) return;
    this.#room ??= Promise.withResolvers();
    await this.#room.promise;
  }

  end(failure?: Failure): void {
    const trailer = failure ? { error: { code: failure.code, message: failure.message } } : {};
    this.send(frame(trailer, END_OF_STREAM));
    this.#controller?.close();
    this.#close();
  }

  expire(): void {
    this.end(new Failure("deadline_exceeded", "the timeout has passed"));
  }

  onClose(action: () => void): void {
    void this.#closed.promise.then(action);
  }

  get #full(): boolean {
    return (this.#controller?.desiredSize ?? 1) <= 0;
  }

  #wake(): void {
    this.#room?.resolve();
    this.#room = undefined;
  }

  #close(): void {
    this.#controller = undefined;
    this.#wake();
    this.#closed.resolve();
  }
}
