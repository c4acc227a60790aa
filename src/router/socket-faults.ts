// Tells of an exception in a socket's handler, which costs that connection and nothing else.

export const FAULT_INTERVAL_MS = 10_000;
const MAX_FRAMES = 4;

export interface SocketFault {
  readonly socket: "extProc" | "gateway" | "upstream";
  /** The error's class and where it was thrown. Its message may quote a header, so it is left out. */
  readonly error: string;
  readonly stack: readonly string[];
  /** How many went unreported since the last report. */
  readonly skipped: number;
}

export class SocketFaults {
  onReport: (fault: SocketFault) => void = () => {};
  #quietUntil = 0;
  #skipped = 0;

  note(socket: SocketFault["socket"], error: unknown, now = performance.now()): void {
    if (now < this.#quietUntil) {
      this.#skipped++;
      return;
    }
    this.onReport({ socket, ...describe(error), skipped: this.#skipped });
    this.#quietUntil = now + FAULT_INTERVAL_MS;
    this.#skipped = 0;
  }
}

/** This thread's. */
export const socketFaults = new SocketFaults();

function describe(error: unknown): Pick<SocketFault, "error" | "stack"> {
  if (!(error instanceof Error)) return { error: typeof error, stack: [] };
  // A stack starts with the message, however many lines that has.
  const lines = (error.stack ?? "").split("\n").slice(error.message.split("\n").length);
  return { error: error.name, stack: lines.slice(0, MAX_FRAMES).map((line) => line.trim()) };
}
