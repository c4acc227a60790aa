// One kernel process, and the cell that it runs. kernel.py is the other end.
//
// Its output and its events come on separate pipes. The kernel flushes the output before each event,
// and we empty those pipes before we pass the event on, so no event overtakes output. Output can
// overtake an event, which is why a cell's count, which must come first, is told from here.

import { constants } from "node:os";
import { LIMITS } from "../limits.ts";
import { sendSignal } from "../processes/children.ts";
import { describeExit } from "../processes/command.ts";
import type { Descriptor } from "../processes/descriptor.ts";
import { environmentOf, launch } from "../processes/launch.ts";
import type { Launched } from "../processes/process.ts";
import { Failure } from "../protocol/failure.ts";
import type { RequestUser } from "../session.ts";
import source from "./kernel.py" with { type: "text" };

/** A full pipe, in reads. A writer that never rests must not hold up the event. */
const READS_TO_DRAIN = 16;

export interface Cell {
  readonly code: string;
  readonly variables: Readonly<Record<string, string>>;
}

export interface CellEvent {
  readonly type: string;
  readonly text?: string;
  readonly [field: string]: unknown;
}

/** Resolves once the client has room for more. */
export type Listener = (event: CellEvent) => Promise<void>;

export class Kernel {
  /** Rejects with what to install, or why it died. */
  readonly started: Promise<void>;
  isAlive = true;
  readonly #process: Launched;
  readonly #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  #listener: Listener;
  #child: number | undefined;
  #cellCount = 0;

  constructor(language: string, cwd: string, caller: RequestUser) {
    const { PATH = "" } = environmentOf(caller);
    const cmd = Bun.which("python3", { PATH }) ?? Bun.which("python", { PATH });
    if (!cmd)
      throw new Failure("internal", "running code needs Python 3: install python3 in the image");
    // Not as an argument, where `pkill -f` would find almost any word.
    const args = ["-c", "import os; exec(os.environ.pop('DAVIT_KERNEL'))", language];
    const config = { cmd, args, envs: { DAVIT_KERNEL: source }, cwd };
    this.#process = launch(config, { stdin: true, events: true }, caller);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    this.started = promise;
    let complaints = "";
    this.#listener = async ({ type, text = "", child, value }) => {
      if (type === "stderr") complaints = (complaints + text).slice(-2000);
      if (type === "refused") reject(new Failure("internal", text));
      if (type === "error") reject(new Failure("internal", `${value}\n${complaints}`.trim()));
      if (type !== "started") return;
      this.#child = Number(child) || undefined;
      resolve();
    };
    void this.#pump("stdout");
    void this.#pump("stderr");
    void this.#follow();
  }

  /** One at a time. `abandoned` interrupts the cell, which still has to end before this resolves. */
  run(cell: Cell, listener: Listener, abandoned: AbortSignal): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const interrupt = () => sendSignal(-this.#process.pid, "SIGINT");
    this.#listener = async (event) => {
      if (event.type === "interruptible") {
        if (abandoned.aborted) interrupt();
        return abandoned.addEventListener("abort", interrupt);
      }
      if (event.type !== "end_of_execution") return listener(event);
      abandoned.removeEventListener("abort", interrupt);
      this.#listener = async () => undefined;
      resolve();
    };
    if (!this.isAlive) resolve();
    void listener({ type: "number_of_executions", execution_count: ++this.#cellCount });
    // If this fails the kernel has died, and `#follow` says so.
    this.#process.input?.write(Buffer.from(`${JSON.stringify(cell)}\n`)).catch(() => undefined);
    return promise;
  }

  kill(): void {
    if (!this.isAlive) return;
    for (const pid of [this.#process.pid, this.#child]) if (pid) sendSignal(-pid, "SIGKILL");
  }

  async #pump(channel: "stdout" | "stderr"): Promise<void> {
    const from = this.#pipe(channel);
    while (from.open) {
      await from.ready();
      await this.#relay(channel);
    }
  }

  /** Undefined if there was nothing to read. */
  #relay(channel: "stdout" | "stderr"): Promise<void> | undefined {
    const bytes = this.#pipe(channel).read();
    return (
      bytes &&
      this.#listener({
        type: channel,
        text: this.#decoders[channel].decode(bytes, { stream: true }),
      })
    );
  }

  #tell(event: CellEvent): Promise<void> {
    for (const channel of ["stdout", "stderr"] as const)
      for (let reads = 0; reads < READS_TO_DRAIN && this.#relay(channel); reads++);
    return this.#listener(event);
  }

  async #follow(): Promise<void> {
    const { exited, input } = this.#process;
    const events = this.#pipe("events");
    // A process that it forked may hold the pipe open.
    const reading = this.#readEvents(events).catch(() => this.kill());
    const exit = await exited;
    await Promise.race([reading, Bun.sleep(100)]);
    this.kill();
    this.isAlive = false;
    for (const end of [events, input]) end?.close();
    const isKilled = "signal" in exit && exit.signal === constants.signals.SIGKILL;
    const hint = isKilled ? " It was restarted or killed, or it ran out of memory." : "";
    const value = `The kernel ended with ${describeExit(exit).status}, and the context's state is lost.${hint}`;
    await this.#tell({ type: "error", name: "KernelDied", value, traceback: "" });
    await this.#tell({ type: "end_of_execution" });
  }

  async #readEvents(from: Descriptor): Promise<void> {
    let pending = "";
    while (from.open) {
      await from.ready();
      // The kernel writes ASCII alone.
      const [first = "", ...more] = (from.read()?.toString("latin1") ?? "").split("\n");
      if (pending.length <= LIMITS.resultBytes) pending += first;
      for (const next of more) {
        await this.#tell(pending.length > LIMITS.resultBytes ? TOO_LARGE : JSON.parse(pending));
        pending = next;
      }
    }
  }

  #pipe(channel: "stdout" | "stderr" | "events"): Descriptor {
    return this.#process.outputs.get(channel) as Descriptor;
  }
}

const TOO_LARGE: CellEvent = {
  type: "error",
  name: "ResultTooLarge",
  value: `A result is over the limit of ${LIMITS.resultBytes} bytes. Write it to a file.`,
  traceback: "",
};
