// Hands one direction of a connection to the add-on while it carries bulk that needs no reading: a
// long body of known length, or a busy tunnel. Both sockets must be plain TCP.
//
// A body's last byte is left to the ordinary path, so a message always ends there, in order with
// every other event. A relay that cannot start is no fault: the ordinary path carries on.

import type { HttpParser } from "./http-parser.ts";
import type { SocketReader } from "./socket-reader.ts";
import type { SocketWriter } from "./socket-writer.ts";
import { splice } from "./splicers.ts";

/** Less than this does not repay the handover. */
export const MIN_RELAYED_BODY_BYTES = 256 << 10;
const BUSY_TUNNEL_READ_BYTES = 32 << 10;

export class Relay {
  /** How much may be relayed, by the last read. */
  #due = 0;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly from: SocketReader,
    private readonly parser: HttpParser,
    /** Bytes were lost, so neither connection may be used again. */
    private readonly onBroken: () => void,
  ) {}

  /** Bun reads a paused socket once it has failed. Nobody can say where those bytes belong. */
  get isRunning(): boolean {
    return this.#cancel !== undefined;
  }

  afterRead(size: number, isTunnel: boolean): void {
    const { remaining } = this.parser;
    if (isTunnel) this.#due = size >= BUSY_TUNNEL_READ_BYTES ? Number.MAX_SAFE_INTEGER : 0;
    else this.#due = remaining >= MIN_RELAYED_BODY_BYTES ? remaining - 1 : 0;
  }

  /** `to` must have been flushed, and nothing else may be written to it while the relay runs. */
  offer(to: SocketWriter): void {
    if (this.#due === 0 || to.isBackedUp || to.fd < 0) return;
    const limit = Math.min(this.#due, Number.MAX_SAFE_INTEGER);
    this.#due = 0;
    this.#cancel = splice(this.from.fd, to.fd, limit, (moved) => this.#onStop(moved));
    this.from.lend(this.isRunning);
  }

  /** For connections that are closing: what the relay holds is dropped. */
  cancel(): void {
    this.#due = 0;
    this.#cancel?.();
  }

  #onStop(moved: number): void {
    this.#cancel = undefined;
    if (moved < 0) this.onBroken();
    else if (this.parser.remaining > 0) this.parser.remaining -= moved;
    this.from.lend(false);
  }
}
