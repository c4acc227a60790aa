// Stops a sandbox's processes with signals, since a container cannot write to its own cgroup.
//
// A shell that sees its job stop takes the terminal away from it. So parents stop before their
// children and go on after them, and none ever sees the other stopped. What was stopped already,
// by Ctrl-Z or a debugger, is left so.

import { Failure } from "../protocol/failure.ts";
import { sandboxProcesses, sendSignal, stateOf } from "./children.ts";

/** A process that waits in the kernel stops when it comes out, and runs no code before that. */
const STOP_WAIT_MS = 500;
const GIVE_UP_MS = 20_000;

/** Resolves with the function that thaws them. */
export async function freeze(): Promise<() => void> {
  const stopped = new Set<number>();
  const thaw = (): void => {
    for (const pid of [...stopped].reverse()) sendSignal(pid, "SIGCONT");
  };
  // In rounds, since a process can fork until it has stopped.
  for (const giveUpAt = performance.now() + GIVE_UP_MS; performance.now() < giveUpAt; ) {
    const running = sandboxProcesses().filter(
      ({ pid, state }) => !stopped.has(pid) && !/[Tt]/.test(state),
    );
    if (running.length === 0) return thaw;
    const pids = new Set(running.map(({ pid }) => pid));
    const topmost = running.filter(({ parent }) => !pids.has(parent)).map(({ pid }) => pid);
    for (const pid of topmost) {
      stopped.add(pid);
      sendSignal(pid, "SIGSTOP");
    }
    await untilStill(topmost);
  }
  thaw();
  throw new Failure("internal", "the sandbox starts processes faster than they can be stopped");
}

async function untilStill(pids: readonly number[]): Promise<void> {
  const giveUpAt = performance.now() + STOP_WAIT_MS;
  for (const pid of pids)
    while (/[RSD]/.test(stateOf(pid)?.state ?? "") && performance.now() < giveUpAt)
      await Bun.sleep(1);
}
