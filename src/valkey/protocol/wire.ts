// A connection that carries bytes in bulk: a server's snapshot one way, or ready-made commands the
// other. A client library would turn each into objects, and cannot read a snapshot at all.

import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { systemClock } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { CommandError, type ServerAddress } from "./connection.ts";

const LOGIN_MS = 10_000;
/** A server that is preparing a snapshot sends a newline every second. */
const SILENCE_MS = 60_000;
const MAX_LINE = 64 * 1024;
const NEWLINE = 10;

export class Wire {
  readonly #socket: Socket;
  readonly #incoming: AsyncIterator<Buffer>;
  readonly #signal: AbortSignal;
  readonly #abort = (): void => void this.#socket.destroy();
  #unread: Buffer = Buffer.alloc(0);

  private constructor({ host, port, tls }: ServerAddress, signal: AbortSignal) {
    this.#socket = tls ? connectTls({ ...tls, host, port }) : connect({ host, port });
    // The next read reports the fault.
    this.#socket.setNoDelay(true).on("error", () => undefined);
    this.#incoming = this.#socket[Symbol.asyncIterator]();
    this.#signal = signal;
    signal.addEventListener("abort", this.#abort);
  }

  /** The connection ends with `signal`. */
  static async open(target: ServerAddress, signal: AbortSignal): Promise<Wire> {
    signal.throwIfAborted();
    const wire = new Wire(target, signal);
    const { username, password } = target;
    const login = password ? ["AUTH", ...(username ? [username] : []), password] : ["PING"];
    try {
      await systemClock.within(LOGIN_MS, wire.ask(...login), tooLate);
      return wire;
    } catch (error) {
      wire[Symbol.dispose]();
      throw error;
    }
  }

  write(bytes: Uint8Array): void {
    this.#socket.write(bytes);
  }

  /** The first line of the reply. A refusal is thrown. */
  async ask(...words: (string | number | Buffer)[]): Promise<string> {
    const parts = words.map((word) => (Buffer.isBuffer(word) ? word : Buffer.from(String(word))));
    const framed = parts.flatMap((part) => [`$${part.length}\r\n`, part, "\r\n"]);
    this.write(Buffer.concat([`*${parts.length}\r\n`, ...framed].map((it) => Buffer.from(it))));
    return this.line();
  }

  /** The next line that is not empty. A refusal is thrown. */
  async line(): Promise<string> {
    for (;;) {
      const end = this.#unread.indexOf(NEWLINE);
      if (end < 0) {
        if (this.#unread.length > MAX_LINE) throw new Error("its reply is garbled");
        this.#unread = Buffer.concat([this.#unread, await this.#receive()]);
        continue;
      }
      const line = this.#unread.toString("latin1", 0, end).trimEnd();
      this.#unread = this.#unread.subarray(end + 1);
      if (line.startsWith("-")) throw new CommandError(line.slice(1));
      if (line) return line;
    }
  }

  /** Takes this many replies, each of which is OK or a refusal. It throws the first refusal. */
  async expectOk(count: number): Promise<void> {
    const ok = "+OK\r\n".length;
    for (let left = count; left > 0; ) {
      let at = 0;
      for (; left > 0 && at + ok <= this.#unread.length && this.#unread[at] === 43; left--)
        at += ok;
      this.#unread = this.#unread.subarray(at);
      if (left-- > 0 && (await this.line()) !== "+OK") throw new Error("its reply is garbled");
    }
  }

  /** Whatever comes next. */
  async bytes(): Promise<Buffer> {
    const unread = this.#unread;
    this.#unread = Buffer.alloc(0);
    return unread.length > 0 ? unread : this.#receive();
  }

  [Symbol.dispose](): void {
    this.#signal.removeEventListener("abort", this.#abort);
    this.#socket.destroy();
  }

  async #receive(): Promise<Buffer> {
    let why = "the connection is closed";
    try {
      const { done, value } = await systemClock.within(SILENCE_MS, this.#incoming.next(), tooLate);
      if (!done) return value;
    } catch (error) {
      why = messageOf(error);
    }
    this.#signal.throwIfAborted();
    throw new Error(why);
  }
}

function tooLate(): never {
  throw new Error("it did not answer in time");
}
