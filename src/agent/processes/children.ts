import { readdirSync } from "node:fs";
import { readOptional } from "../accounts.ts";
import { linux, type SpawnOptions } from "../linux.ts";
import { Failure } from "../protocol/failure.ts";

export type Exit = { readonly code: number } | { readonly signal: number };

const KILL_DEADLINE_MS = 10_000;

/** Starts and reaps every child of this process. Nothing else may, `Bun.spawn` included. */
export class Children {
  readonly #waiting = new Map<number, (exit: Exit) => void>();

  constructor() {
    linux.adoptOrphans();
    process.on("SIGCHLD", () => this.#reap());
  }

  spawn(options: SpawnOptions): { pid: number; exited: Promise<Exit> } {
    const pid = linux.spawn(options);
    return { pid, exited: new Promise((resolve) => this.#waiting.set(pid, resolve)) };
  }

  signalAll(signal: NodeJS.Signals): void {
    // For the first process of a container, -1 means all the others in it.
    for (const { pid } of process.pid === 1 ? [{ pid: -1 }] : sandboxProcesses())
      sendSignal(pid, signal);
  }

  /** Whether every child ended in time. Orphans become children, so then nothing is left. */
  async allEnded(withinMs: number): Promise<boolean> {
    const deadline = performance.now() + withinMs;
    while (this.#reap()) {
      if (performance.now() > deadline) return false;
      await Bun.sleep(2);
    }
    return true;
  }

  async killAll(): Promise<void> {
    const deadline = performance.now() + KILL_DEADLINE_MS;
    // In rounds, since a process can fork between being listed and being killed.
    do {
      if (performance.now() > deadline) {
        throw new Failure("internal", "some of the sandbox's processes could not be killed");
      }
      this.signalAll("SIGKILL");
    } while (!(await this.allEnded(20)));
  }

  /** Returns whether any child is left. */
  #reap(): boolean {
    for (;;) {
      const [pid, status] = linux.reap();
      if (pid <= 0) return pid === 0;
      const signal = status & 0x7f;
      this.#waiting.get(pid)?.(signal === 0 ? { code: status >> 8 } : { signal });
      this.#waiting.delete(pid);
    }
  }
}

export function sendSignal(pid: number, signal: NodeJS.Signals | number): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended already, or has become a user that we may not signal.
  }
}

export interface ProcessState {
  readonly pid: number;
  readonly parent: number;
  /** One letter, as `ps` shows it. */
  readonly state: string;
}

/** All in the container, if the agent is its first process, and otherwise the agent's descendants. */
export function sandboxProcesses(): ProcessState[] {
  const all = readdirSync("/proc")
    .map(Number)
    .filter((pid) => Number.isInteger(pid) && pid !== process.pid)
    .flatMap((pid) => stateOf(pid) ?? []);
  if (process.pid === 1) return all;
  const childrenOf = Map.groupBy(all, ({ parent }) => parent);
  const found = new Set(childrenOf.get(process.pid));
  for (const { pid } of found) for (const child of childrenOf.get(pid) ?? []) found.add(child);
  return [...found];
}

export function stateOf(pid: number): ProcessState | undefined {
  const stat = readOptional(`/proc/${pid}/stat`, "latin1");
  // The name comes first, in parentheses, and may hold anything.
  const [, state, parent] = stat.slice(stat.lastIndexOf(")")).split(" ");
  return state ? { pid, parent: Number(parent), state } : undefined;
}
