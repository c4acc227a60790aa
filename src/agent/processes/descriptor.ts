import { closeSync, readSync, writeSync } from "node:fs";
import { linux } from "../linux.ts";
import { Failure, hasErrno } from "../protocol/failure.ts";

const waiting = new Map<number, () => void>();
const poller = linux.openPoller(wake);
const scratch = Buffer.allocUnsafeSlow(64 * 1024);

function wake(fd: number): void {
  waiting.get(fd)?.();
  waiting.delete(fd);
}

/**
 * Our end of a pipe, terminal or inotify queue, for one reader or one writer. Nothing is read
 * ahead, so a writer at the other end waits whenever we do.
 */
export class Descriptor {
  #open = true;

  constructor(readonly fd: number) {
    linux.setNonBlocking(fd);
  }

  get open(): boolean {
    return this.#open;
  }

  /** May resolve early: a wake-up can outlive the descriptor whose number this one took over. */
  ready(forWriting = false): Promise<void> {
    return new Promise((resolve) => {
      if (!this.#open) return resolve();
      linux.pollOnce(poller, this.fd, forWriting);
      waiting.set(this.fd, resolve);
    });
  }

  /** What can be read now, valid until any descriptor's next read. Closes itself at the end. */
  read(): Buffer | undefined {
    if (!this.#open) return undefined;
    try {
      const size = readSync(this.fd, scratch);
      if (size > 0) return scratch.subarray(0, size);
    } catch (error) {
      // Any other error is the end: a terminal reports its own as EIO.
      if (hasErrno(error, "EAGAIN", "EINTR")) return undefined;
    }
    this.close();
    return undefined;
  }

  async write(bytes: Uint8Array): Promise<void> {
    let written = 0;
    while (written < bytes.length) {
      if (!this.#open) throw new Failure("failed_precondition", "the process's input is closed");
      try {
        written += writeSync(this.fd, bytes, written);
      } catch (error) {
        if (hasErrno(error, "EAGAIN", "EINTR")) await this.ready(true);
        else this.close();
      }
    }
  }

  close(): void {
    if (!this.#open) return;
    this.#open = false;
    linux.stopPolling(poller, this.fd);
    closeSync(this.fd);
    wake(this.fd);
  }
}
