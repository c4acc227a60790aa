// A running process and the streams that read it.
//
// The pipes are read only as fast as the slowest reader takes the output, so nothing is buffered
// here and a slow client slows the process. With no reader only the last output is kept. It ends
// when its own process exits, not when its pipes close: a daemon that it started may hold those for
// ever.

import { constants } from "node:os";
import { systemClock } from "../../lib/clock.ts";
import { oomKills } from "../consumption.ts";
import { LIMITS } from "../limits.ts";
import { linux } from "../linux.ts";
import { type EventStream, frame } from "../protocol/event-stream.ts";
import { Failure, invalid, toFailure, tooMany } from "../protocol/failure.ts";
import { type Exit, sendSignal } from "./children.ts";
import type { Descriptor } from "./descriptor.ts";
import type { Channel, Launched, ProcessConfig, TerminalSize } from "./process.ts";

/** How long after a process ends its readers wait for children that still hold its output. */
const LINGER_MS = 250;
/** The most that a pipe can hold, unless root has raised it. */
const PIPE_BYTES = 1024 * 1024;

export class Command {
  readonly pid: number;
  /** Resolves with whether a reader was there to see the end. */
  readonly finished: Promise<boolean>;
  readonly exit: Promise<ReturnType<typeof describeExit>>;
  readonly #process: Launched;
  readonly #readers = new Set<EventStream>();
  #writes: Promise<unknown> = Promise.resolve();
  #pendingInput = 0;
  #deadline: { leftMs: number; expire(): void; stop?(): void } | undefined;
  #exited = false;
  /** The last frames that no reader got, and their size. */
  #missed: Buffer[] = [];
  #missedBytes = 0;
  #end: Buffer | undefined;

  constructor(
    launched: Launched,
    readonly config: ProcessConfig,
    readonly tag: string | undefined,
    /** Called before a reader hears of output, or of the end. */
    private readonly beforeNews: (isEnd: boolean) => void,
  ) {
    const killsBefore = oomKills();
    this.exit = launched.exited.then((exit) => describeExit(exit, () => oomKills() > killsBefore));
    this.pid = launched.pid;
    this.#process = launched;
    this.finished = this.#run();
  }

  attach(stream: EventStream): void {
    if (this.#readers.size >= LIMITS.readersPerProcess) {
      throw tooMany("readers of one process", LIMITS.readersPerProcess);
    }
    stream.begin({ event: { start: { pid: this.pid } } }, { event: { keepalive: {} } });
    if (this.#end) {
      for (const data of [...this.#missed, this.#end]) stream.send(data);
      stream.end();
      return;
    }
    for (const data of this.#missed.splice(0)) stream.send(data);
    this.#missedBytes = 0;
    this.#readers.add(stream);
    stream.onClose(() => this.#readers.delete(stream));
  }

  /** Holds whether or not `starter` is still connected by then. */
  killAtDeadlineOf(starter: EventStream): void {
    if (starter.timeoutMs === undefined) return;
    const expire = (): void => {
      starter.expire();
      this.signal(constants.signals.SIGKILL);
    };
    this.#deadline = { leftMs: starter.timeoutMs, expire };
    this.countTime(true);
  }

  /** The time for which the sandbox is frozen does not count toward the deadline. */
  countTime(isCounted: boolean): void {
    const deadline = this.#deadline;
    deadline?.stop?.();
    if (!deadline || !isCounted || this.#exited) return;
    const [since, timer] = [performance.now(), setTimeout(deadline.expire, deadline.leftMs)];
    deadline.stop = () => {
      clearTimeout(timer);
      deadline.leftMs -= performance.now() - since;
      deadline.stop = undefined;
    };
  }

  /** Reaches the whole process group, or killing a shell would leave its command running. */
  signal(signal: number): void {
    if (!this.#exited) sendSignal(-this.pid, signal);
  }

  async write(channel: "stdin" | "pty", bytes: Uint8Array): Promise<void> {
    const input = this.#input(channel);
    if (this.#pendingInput + bytes.length > LIMITS.pendingInputBytes) {
      throw tooMany("bytes of input that the process has not read", LIMITS.pendingInputBytes);
    }
    this.#pendingInput += bytes.length;
    try {
      await this.#inTurn(() => input.write(bytes));
    } finally {
      this.#pendingInput -= bytes.length;
    }
  }

  closeStdin(): Promise<void> {
    const input = this.#input("stdin");
    return this.#inTurn(async () => input.close());
  }

  resize({ cols, rows }: TerminalSize): void {
    const terminal = this.#input("pty");
    if (terminal.open) linux.resizeTerminal(terminal.fd, cols, rows);
  }

  abandon(reason: Failure): void {
    for (const reader of this.#readers) reader.end(reason);
  }

  #input(channel: "stdin" | "pty"): Descriptor {
    const { input, outputs } = this.#process;
    if (outputs.has("pty") !== (channel === "pty")) {
      throw invalid(
        `process ${this.pid} ${channel === "pty" ? "has no" : "reads from a"} terminal`,
      );
    }
    if (!input) {
      throw new Failure("failed_precondition", `process ${this.pid} was started without stdin`);
    }
    return input;
  }

  #inTurn(action: () => Promise<void>): Promise<void> {
    const done = this.#writes.then(action);
    this.#writes = done.catch(() => {});
    return done;
  }

  async #run(): Promise<boolean> {
    const { input, outputs } = this.#process;
    const pumps = Promise.all([...outputs].map(([channel, from]) => this.#pump(channel, from)));
    const end = await this.exit;
    this.#exited = true;
    this.countTime(false);
    await systemClock.waitUpTo(LINGER_MS, pumps);

    // A slow reader may have left output in the pipes. Their pumps go on, dropping what they read,
    // so that a daemon left behind does not die of SIGPIPE.
    for (const [channel, from] of outputs) {
      for (let total = 0, size = 1; size > 0 && total < PIPE_BYTES; total += size) {
        size = this.#forward(channel, from);
      }
    }
    input?.close();
    outputs.get("pty")?.close();
    this.beforeNews(true);
    this.#end = frame({ event: { end } });
    for (const reader of this.#readers) {
      reader.send(this.#end);
      reader.end();
    }
    return this.#readers.size > 0;
  }

  async #pump(channel: Channel, from: Descriptor): Promise<void> {
    try {
      while (from.open) {
        await from.ready();
        this.#forward(channel, from);
        for (const reader of this.#readers) await reader.hasRoom();
      }
    } catch (error) {
      from.close();
      this.abandon(toFailure(error));
    }
  }

  #forward(channel: Channel, from: Descriptor): number {
    const bytes = from.read();
    if (!bytes || this.#end) return bytes?.length ?? 0;
    const data = frame({ event: { data: { [channel]: bytes.toString("base64") } } });
    this.beforeNews(false);
    for (const reader of this.#readers) reader.send(data);
    if (this.#readers.size === 0) this.#keep(data);
    return bytes.length;
  }

  #keep(data: Buffer): void {
    this.#missed.push(data);
    this.#missedBytes += data.length;
    while (this.#missedBytes > LIMITS.missedOutputBytes)
      this.#missedBytes -= this.#missed.shift()?.length ?? 0;
  }
}

export function describeExit(exit: Exit, ranOutOfMemory = (): boolean => false) {
  const { SIGKILL } = constants.signals;
  // A shell passes its child's signal on as a code.
  const isKilled = "code" in exit ? exit.code === 128 + SIGKILL : exit.signal === SIGKILL;
  const cause = isKilled && ranOutOfMemory() ? " (the sandbox ran out of memory)" : "";
  if ("code" in exit) {
    const status = `exit status ${exit.code}`;
    return {
      exitCode: exit.code,
      exited: true,
      status,
      error: exit.code ? status + cause : undefined,
    };
  }
  const name = Object.entries(constants.signals).find(([, number]) => number === exit.signal)?.[0];
  const status = `signal: ${SIGNAL_WORDS[name ?? ""] ?? name ?? exit.signal}`;
  return { exitCode: -1, exited: false, status, error: status + cause };
}

/** envd's wording, which programs match on. */
const SIGNAL_WORDS: Record<string, string> = { SIGKILL: "killed", SIGTERM: "terminated" };
