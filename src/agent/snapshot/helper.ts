// The agent's end of a `davit agent snapshot` process.

import { closeSync } from "node:fs";
import { ownCommand } from "../install.ts";
import { linux } from "../linux.ts";
import type { Children } from "../processes/children.ts";
import { describeExit } from "../processes/command.ts";
import { Descriptor } from "../processes/descriptor.ts";
import { Failure } from "../protocol/failure.ts";

/** A sandbox stays frozen while it is saved, so a davit that has gone silent is not waited for. */
const STALL_MS = 90_000;

/** A whole frame, so that the helper goes on while the last one is sent. */
const PIPE_BYTES = 1024 * 1024;

export class Helper {
  /** Rejects with the process's own words, unless it succeeded. */
  readonly ended: Promise<void>;
  /** Some of its output was not read, even if it has succeeded. */
  isCut = false;
  readonly #input: Descriptor;
  readonly #output: Descriptor;

  constructor(children: Children, words: readonly string[]) {
    const [[stdin, input], [output, stdout], [errors, stderr]] = [
      linux.openPipe(),
      linux.openPipe(),
      linux.openPipe(),
    ];
    for (const fd of [input, output]) linux.widenPipe(fd, PIPE_BYTES);
    this.#input = new Descriptor(input);
    this.#output = new Descriptor(output);
    const complaint = textOf(chunksOf(new Descriptor(errors)));
    const argv = [...ownCommand(), "agent", "snapshot", ...words];
    try {
      const { exited } = children.spawn({
        path: argv[0] ?? "",
        argv,
        env: [],
        cwd: "/",
        stdio: [stdin, stdout, stderr],
      });
      this.ended = exited.then(async (exit) => {
        if ("code" in exit && exit.code === 0) return;
        const why = (await complaint).replace(/^davit: /, "").trim();
        throw new Failure(
          "internal",
          why ||
            `the agent's helper ended with ${describeExit(exit).status}; it may have run out of memory`,
        );
      });
      this.ended.catch(() => undefined);
    } catch (error) {
      this.cancel();
      throw error;
    } finally {
      for (const fd of [stdin, stdout, stderr]) closeSync(fd);
    }
  }

  /** A failure here leaves the process short of input, so `ended` tells of it. */
  async feed(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    try {
      for await (const chunk of chunks) await this.#input.write(chunk);
    } catch {
      // See above.
    } finally {
      this.#input.close();
    }
  }

  async *output(): AsyncGenerator<Buffer> {
    for await (const chunk of chunksOf(this.#output)) {
      const stalled = setTimeout(() => this.cancel(), STALL_MS);
      try {
        yield chunk;
      } finally {
        clearTimeout(stalled);
      }
    }
  }

  async result<T>(): Promise<T> {
    const text = await textOf(this.output());
    await this.ended;
    return JSON.parse(text);
  }

  /** Its next read or write fails. Unlike a signal, that lets it put back the modes that it changed. */
  cancel(): void {
    this.isCut ||= this.#output.open;
    this.#input.close();
    this.#output.close();
  }
}

async function* chunksOf(from: Descriptor): AsyncGenerator<Buffer> {
  while (from.open) {
    const bytes = from.read();
    if (bytes) yield Buffer.from(bytes);
    else await from.ready();
  }
}

async function textOf(chunks: AsyncIterable<Buffer>): Promise<string> {
  return Buffer.concat(await Array.fromAsync(chunks)).toString();
}
