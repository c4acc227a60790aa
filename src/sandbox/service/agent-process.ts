// Runs a command through a sandbox's agent, as the E2B SDK does: with its user, folder and variables.

import { FRAME_HEADER_BYTES, frame } from "../../agent/protocol/event-stream.ts";
import type { ExecOptions, ExecSession } from "../../kube/exec.ts";
import { readAtMost } from "../../lib/streams.ts";
import { escapeControls } from "../../lib/text.ts";
import { SandboxError } from "../model/errors.ts";

/** Posts to the agent's process service. */
export type ProcessCall = (
  method: string,
  type: string,
  body: Uint8Array | string,
  signal: AbortSignal,
) => Promise<Response>;

/** Whatever answers at that port is the sandbox user's to choose. */
const MAX_FRAME_BYTES = 4 * 1024 * 1024;
const KILL_TIMEOUT_MS = 5000;
const KILLED = 137;

interface Frame {
  readonly error?: { readonly message: string };
  readonly event?: {
    readonly start?: { readonly pid: number };
    readonly data?: Readonly<Record<string, string>>;
    readonly end?: { readonly exitCode: number };
  };
}

/** Resolves once it runs. It is killed when `signal` aborts. */
export async function startProcess(
  call: ProcessCall,
  { command, stdin = false, tty, onOutput }: ExecOptions,
  signal: AbortSignal,
): Promise<ExecSession> {
  const config = {
    cmd: "/bin/bash",
    args: tty ? ["-i", "-l"] : ["-l", "-c", 'exec "$@"', "davit", ...command],
  };
  const terminal = {
    process: { ...config, envs: { TERM: "xterm-256color" } },
    pty: { size: { cols: 80, rows: 24 } },
  };
  const start = frame(tty ? terminal : { process: config, stdin });
  const frames = framesOf(await call("Start", "application/connect+json", start, signal));
  const process = { pid: (await frames.next()).value?.event?.start?.pid };
  const ask = async (method: string, fields: object, until = signal): Promise<void> => {
    const reply = await call(
      method,
      "application/json",
      JSON.stringify({ process, ...fields }),
      until,
    );
    await readAtMost(reply.body, MAX_FRAME_BYTES);
  };
  let [unsent, turn] = [0, Promise.resolve()];
  // A command that has closed its input, or ended, refuses more. Its exit tells the rest.
  const inTurn = (method: string, fields: object, bytes = 0): void => {
    unsent += bytes;
    turn = turn
      .then(() => ask(method, fields))
      .catch(() => undefined)
      .then(() => {
        unsent -= bytes;
      });
  };
  const kill = () =>
    void ask(
      "SendSignal",
      { signal: "SIGNAL_SIGKILL" },
      AbortSignal.timeout(KILL_TIMEOUT_MS),
    ).catch(() => undefined);
  signal.addEventListener("abort", kill);
  let paused: PromiseWithResolvers<void> | undefined;

  async function follow(): Promise<number> {
    for await (const { event: { data = {}, end } = {} } of frames) {
      if (end) {
        signal.removeEventListener("abort", kill);
        return end.exitCode < 0 ? KILLED : Number(end.exitCode);
      }
      for (const [channel, text] of Object.entries(data))
        onOutput(channel === "stderr" ? channel : "stdout", Buffer.from(text, "base64"));
      await paused?.promise;
    }
    throw new SandboxError("EXEC_FAILED", "The sandbox stopped before the command ended.");
  }

  return {
    exited: follow(),
    get unsent() {
      return unsent;
    },
    write: (data) =>
      inTurn("SendInput", { input: { [tty ? "pty" : "stdin"]: data.toBase64() } }, data.length),
    closeStdin: () => inTurn("CloseStdin", {}),
    resize: (cols, rows) => inTurn("Update", { pty: { size: { cols, rows } } }),
    pause() {
      paused ??= Promise.withResolvers();
    },
    resume() {
      paused?.resolve();
      paused = undefined;
    },
    close: kill,
  };
}

async function* framesOf({ ok, status, body }: Response): AsyncGenerator<Frame, undefined> {
  if (!ok)
    throw new SandboxError("EXEC_FAILED", `The agent refused the command with status ${status}.`);
  let pending = Buffer.alloc(0);
  for await (const chunk of body ?? []) {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= FRAME_HEADER_BYTES) {
      const end = FRAME_HEADER_BYTES + pending.readUInt32BE(1);
      if (end > MAX_FRAME_BYTES) return;
      if (end > pending.length) break;
      const message: Frame = JSON.parse(pending.toString("utf8", FRAME_HEADER_BYTES, end));
      if (message.error)
        throw new SandboxError("EXEC_FAILED", escapeControls(String(message.error.message)));
      pending = pending.subarray(end);
      yield message;
    }
  }
}
