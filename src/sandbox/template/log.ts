// A build's log. A step's output may hold secrets, so it is kept in the object store and in no status.

import { type Clock, instant } from "../../lib/clock.ts";
import { escapeControls } from "../../lib/text.ts";

const MAX_BYTES = 1024 * 1024;
const MAX_LINE_LENGTH = 4096;
/** Roughly what an entry takes besides its message. */
const ENTRY_BYTES = 80;

export interface LogEntry {
  readonly timestamp: string;
  readonly level: "info" | "warn" | "error";
  readonly message: string;
  readonly step: string;
}

export interface StoredLog {
  readonly entries: readonly LogEntry[];
  /** Why the build failed, with the step's last output. */
  readonly failure?: string | undefined;
}

export class BuildLog {
  /** "base", a step's number from 1, or "finalize". */
  step = "base";
  readonly #entries: LogEntry[] = [];
  #failure: string | undefined;
  #outputBytes = 0;
  #written = 0;
  #writing: Promise<unknown> = Promise.resolve();

  constructor(
    readonly clock: Clock,
    readonly write: (log: StoredLog) => Promise<void>,
  ) {}

  add(text: string, level: LogEntry["level"] = "info"): void {
    const message = printable(text.slice(0, MAX_LINE_LENGTH));
    this.#entries.push({ timestamp: instant(this.clock.now()), level, message, step: this.step });
  }

  /** One entry to a line. Of a line that a progress bar redraws, the last state is kept. */
  async follow(output: AsyncIterable<string>): Promise<void> {
    let pending = "";
    try {
      for await (const text of output) {
        const lines = (pending + text).split("\n");
        pending = (lines.pop() ?? "").slice(-MAX_LINE_LENGTH);
        for (const line of lines) this.#addOutput(line);
      }
    } finally {
      this.#addOutput(pending);
    }
  }

  fail(why: string): void {
    this.#failure = printable(why);
    this.add(why, "error");
  }

  /** Writes take turns, so an earlier log never replaces a later one. */
  flush(): Promise<void> {
    const done = this.#writing.then(async () => {
      const entries = [...this.#entries];
      if (entries.length > this.#written) await this.write({ entries, failure: this.#failure });
      this.#written = entries.length;
    });
    this.#writing = done.catch(() => undefined);
    return done;
  }

  #addOutput(line: string): void {
    const shown = line.trimEnd().split("\r").pop() ?? "";
    if (!shown || this.#outputBytes > MAX_BYTES) return;
    this.#outputBytes += Math.min(shown.length, MAX_LINE_LENGTH) + ENTRY_BYTES;
    this.add(shown);
    if (this.#outputBytes > MAX_BYTES)
      this.add("The log is at its limit of 1 MiB. Further output is left out.", "warn");
  }
}

function printable(text: string): string {
  return Bun.stripANSI(text).replaceAll("\t", "  ").split(/\r?\n/).map(escapeControls).join("\n");
}
