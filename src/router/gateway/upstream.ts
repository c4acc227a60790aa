// One connection from the gateway to a port of a sandbox.
import type { Socket, SocketHandler } from "bun";
import { releaseRead } from "../release-read.ts";
import { socketFaults } from "../socket-faults.ts";
import { HttpParser, type MessageHandler, type MessageHead } from "./http-parser.ts";
import { Relay } from "./relay.ts";
import { HEAD_PIECES, SocketReader } from "./socket-reader.ts";
import { SocketWriter } from "./socket-writer.ts";

/** The Pod of a sandbox or of a workspace. */
export interface Backend {
  /** Connections are pooled under it. */
  readonly uid: string;
  readonly ip: string;
  lastActive: number;
}

export type Loss = "refused" | "closed" | "malformed" | "stopped";

/** Whoever has the use of a connection. */
export interface UpstreamUser extends MessageHandler {
  /** Bytes that follow an upgrade. */
  onRaw(bytes: Buffer): void;
  /** After each read, and each time the socket takes more. */
  onProgress(): void;
  onLost(loss: Loss): void;
}

const handlers: SocketHandler<Upstream> = {
  open: (socket) => socket.data.onOpen(socket),
  data(socket, bytes) {
    socket.data.onData(bytes);
    releaseRead(bytes);
  },
  drain: (socket) => socket.data.onWritable(),
  close: (socket, error) => socket.data.onClosed(error === undefined),
  error(socket, error) {
    socketFaults.note("upstream", error);
    socket.data.destroy("closed");
  },
};

export class Upstream implements MessageHandler {
  readonly writer = new SocketWriter();
  readonly reader = new SocketReader();
  user: UpstreamUser | undefined;
  /** When it began to connect, or last fell idle. */
  since = Date.now();
  isOpen = false;
  isReused = false;
  isClosing = false;
  readonly #parser = new HttpParser("RESPONSE", this);
  readonly relay = new Relay(this.reader, this.#parser, () => this.destroy("closed"));
  readonly #onGone: (upstream: Upstream) => void;
  #socket: Socket<Upstream> | undefined;
  #isRaw = false;
  #isGone = false;

  constructor(
    readonly sandbox: Backend,
    readonly port: number,
    isTls: boolean,
    onGone: (upstream: Upstream) => void,
  ) {
    this.#onGone = onGone;
    // A sandbox's certificate is its own to make, so there is nothing to check it against.
    const tls = isTls && { rejectUnauthorized: false };
    Bun.connect({ hostname: sandbox.ip, port, tls, data: this, socket: handlers }).catch(() =>
      this.destroy("refused"),
    );
  }

  destroy(loss: Loss): void {
    if (this.#isGone) return;
    this.#isGone = true;
    const { user } = this;
    this.user = undefined;
    this.relay.cancel();
    this.writer.discard();
    this.#onGone(this);
    this.#socket?.close();
    user?.onLost(loss);
  }

  closeOnceSent(): void {
    this.user = undefined;
    this.since = Date.now();
    this.isClosing = true;
    if (!this.writer.isBackedUp) this.destroy("closed");
  }

  onOpen(socket: Socket<Upstream>): void {
    if (this.#isGone) {
      socket.terminate();
      return;
    }
    this.#socket = socket;
    this.isOpen = true;
    socket.setNoDelay(true);
    this.reader.attach(socket);
    this.writer.attach(socket);
    this.user?.onProgress();
  }

  onData(bytes: Buffer): void {
    if (this.relay.isRunning) {
      this.destroy("closed");
      return;
    }
    const { user } = this;
    const parsed = this.#isRaw || !user ? 0 : this.#parser.execute(bytes);
    if (!user || typeof parsed !== "number") {
      this.destroy("malformed");
      return;
    }
    this.reader.afterRead();
    this.relay.afterRead(bytes.length, this.#isRaw);
    if (parsed < bytes.length) this.user?.onRaw(bytes.subarray(parsed));
    this.user?.onProgress();
  }

  onWritable(): void {
    this.writer.onWritable();
    if (this.isClosing && !this.writer.isBackedUp) this.destroy("closed");
    this.user?.onProgress();
  }

  onClosed(isClean: boolean): void {
    if (isClean && this.user && !this.#isRaw) this.#parser.finish();
    this.destroy("closed");
  }

  onHead(head: MessageHead): number | undefined {
    this.reader.pieces += HEAD_PIECES;
    this.#isRaw = head.upgrade;
    return this.user?.onHead(head);
  }

  onBody(chunk: Buffer): void {
    this.reader.pieces++;
    this.user?.onBody(chunk);
  }

  onComplete(trailers: readonly string[]): void {
    this.user?.onComplete(trailers);
  }
}
