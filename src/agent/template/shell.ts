// The shell commands of a template: its steps, and what starts with each of its sandboxes.

import { sendSignal } from "../processes/children.ts";
import { describeExit } from "../processes/command.ts";
import type { Descriptor } from "../processes/descriptor.ts";
import { launch } from "../processes/launch.ts";
import type { RequestUser } from "../session.ts";

/** How long the output of a command that has ended may trail it. */
const LINGER_MS = 250;
const TAIL_CHARACTERS = 600;

export type Print = (text: string) => Promise<void> | void;

export interface Running {
  /** Undefined if it succeeded. Otherwise how it ended, and its last output. */
  readonly failure: Promise<string | undefined>;
  tail(): string;
  kill(): void;
}

export function runShell(script: string, caller: RequestUser, print?: Print): Running {
  const config = { cmd: "/bin/bash", args: ["-l", "-c", script], envs: {} };
  const { pid, exited, outputs } = launch(config, { stdin: false }, caller);
  let tail = "";
  let isOver = false;
  async function pump(from: Descriptor): Promise<void> {
    const decoder = new TextDecoder();
    while (from.open) {
      await from.ready();
      const text = decoder.decode(from.read(), { stream: true });
      tail = (tail + text).slice(-TAIL_CHARACTERS);
      if (text && !isOver) await print?.(text);
    }
  }
  const pumps = Promise.all([...outputs.values()].map(pump));
  const failure = exited.then(async (exit) => {
    await Promise.race([pumps, Bun.sleep(LINGER_MS)]);
    isOver = true;
    const { error } = describeExit(exit);
    return error && `${error}\n${tail}`.trim();
  });
  return { failure, tail: () => tail, kill: () => void (isOver || sendSignal(-pid, "SIGKILL")) };
}
