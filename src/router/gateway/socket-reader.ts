// The reading side of a socket: back-pressure, and a share of the thread.
//
// A peer that sends its message in tiny pieces costs a callback for each few bytes. After such a
// read its socket rests for about ten times as long as the read took, so its neighbours get their turn.

import type { Socket } from "bun";
import { descriptorOf } from "./descriptor.ts";

const FREE_PIECES = 1024;
const PIECES_PER_MS_OF_REST = 256;
/** What a head costs, in pieces of a body. */
export const HEAD_PIECES = 8;

export class SocketReader {
  /** Counted during a read. */
  pieces = 0;
  #socket: Pick<Socket<unknown>, "pause" | "resume"> | undefined;
  #isHeldBack = false;
  #isResting = false;
  #isLent = false;
  #isPaused = false;

  get fd(): number {
    return descriptorOf(this.#socket);
  }

  attach(socket: Pick<Socket<unknown>, "pause" | "resume">): void {
    this.#socket = socket;
  }

  holdBack(isHeldBack: boolean): void {
    this.#isHeldBack = isHeldBack;
    this.#apply();
  }

  /** While it is lent, something else reads its descriptor. */
  lend(isLent: boolean): void {
    this.#isLent = isLent;
    this.#apply();
  }

  afterRead(): void {
    const { pieces } = this;
    this.pieces = 0;
    if (pieces <= FREE_PIECES || this.#isResting) return;
    this.#rest(true);
    setTimeout(() => this.#rest(false), pieces / PIECES_PER_MS_OF_REST);
  }

  #rest(isResting: boolean): void {
    this.#isResting = isResting;
    this.#apply();
  }

  #apply(): void {
    const paused = this.#isHeldBack || this.#isResting || this.#isLent;
    if (paused === this.#isPaused || !this.#socket) return;
    this.#isPaused = paused;
    if (paused) this.#socket.pause();
    else this.#socket.resume();
  }
}
