// The writing side of a socket. Pieces are gathered so that a small message costs one system call.
import type { Socket } from "bun";
import { descriptorOf } from "./descriptor.ts";

// One buffer serves the whole thread. It holds the pieces of one writer at a time.
const gathered = Buffer.allocUnsafeSlow(128 << 10) as Buffer & {
  /** What `write` calls, once it has parsed the name of the encoding. */
  latin1Write(text: string, at: number): number;
};
/** A piece of this size is not worth copying, unless others wait to go with it. */
const LARGE_PIECE_BYTES = 4096;
let gatheredSize = 0;
let gatherer: SocketWriter | undefined;

export class SocketWriter {
  #socket: Socket<unknown> | undefined;
  #backlog: Buffer[] = [];
  #isEnding = false;
  #isClosed = false;

  /** Whoever feeds this writer must stop reading while this holds. */
  get isBackedUp(): boolean {
    return this.#backlog.length > 0;
  }

  get fd(): number {
    return this.#isClosed ? -1 : descriptorOf(this.#socket);
  }

  /** What was written before is kept for this moment. */
  attach(socket: Socket<unknown>): void {
    this.#socket = socket;
    this.onWritable();
  }

  text(latin1: string): void {
    if (this.#makeRoom(latin1.length)) gatheredSize += gathered.latin1Write(latin1, gatheredSize);
    else this.#write(Buffer.from(latin1, "latin1"), latin1.length);
  }

  /** Keeps no reference to `bytes`. */
  bytes(bytes: Buffer): void {
    if (this.#makeRoom(bytes.length) && (gatheredSize > 0 || bytes.length < LARGE_PIECE_BYTES)) {
      gathered.set(bytes, gatheredSize);
      gatheredSize += bytes.length;
    } else {
      this.#write(bytes, bytes.length);
    }
  }

  body(bytes: Buffer, chunked: boolean): void {
    if (bytes.length === 0) return;
    if (chunked) this.text(`${bytes.length.toString(16)}\r\n`);
    this.bytes(bytes);
    if (chunked) this.text("\r\n");
  }

  flush(): void {
    if (gatherer !== this) return;
    const size = gatheredSize;
    gatherer = undefined;
    gatheredSize = 0;
    if (size > 0) this.#write(gathered, size);
  }

  onWritable(): void {
    for (let piece = this.#backlog[0]; piece; piece = this.#backlog[0]) {
      const taken = Math.max(0, this.#socket?.write(piece) ?? 0);
      if (taken < piece.length) {
        this.#backlog[0] = piece.subarray(taken);
        return;
      }
      this.#backlog.shift();
    }
    if (this.#isEnding) this.#shutDown();
  }

  /** Sends all that was written, then the end of the stream. The socket goes on reading. */
  end(): void {
    this.flush();
    this.#isEnding = true;
    if (!this.isBackedUp) this.#shutDown();
  }

  /** Drops what is unsent, now and from here on. */
  discard(): void {
    this.#isClosed = true;
    this.#backlog = [];
  }

  #shutDown(): void {
    if (!this.#isClosed) this.#socket?.shutdown();
    this.#isClosed = true;
  }

  #makeRoom(size: number): boolean {
    if (gatherer !== this || size > gathered.length - gatheredSize) gatherer?.flush();
    gatherer = this;
    return size <= gathered.length;
  }

  #write(bytes: Buffer, size: number): void {
    if (this.#isClosed) return;
    const taken = this.isBackedUp ? 0 : Math.max(0, this.#socket?.write(bytes, 0, size) ?? 0);
    if (taken < size) this.#backlog.push(Buffer.from(bytes.subarray(taken, size)));
  }
}
