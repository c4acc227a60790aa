// Joins this process's input and output to a command or a shell in a sandbox.
import { UserError } from "../../lib/errors.ts";
import { type SandboxApi, sandboxPath } from "./api-client.ts";

const END_OF_INPUT = Uint8Array.of(4);
const STANDARD_ERROR = 2;
const MAX_UNSENT_BYTES = 1024 * 1024;
const DRAIN_POLL_MS = 5;

/** With no command, a shell. It sets this process's exit code. */
export async function attach(
  api: SandboxApi,
  id: string,
  command?: readonly string[],
  timeoutSeconds?: number,
): Promise<void> {
  const { stdin, stdout, stderr } = process;
  const path = sandboxPath(id, "/process");
  const socket = api.socket(path);
  const tell = (message: object) => socket.send(JSON.stringify(message));
  const ended = Promise.withResolvers<string>();
  let wasOpen = false;

  async function sendInput(): Promise<void> {
    // A command gets what is piped in, and does not wait for a keyboard.
    for await (const chunk of command && stdin.isTTY ? [] : stdin) {
      socket.send(chunk);
      while (socket.bufferedAmount > MAX_UNSENT_BYTES && socket.readyState === WebSocket.OPEN)
        await Bun.sleep(DRAIN_POLL_MS);
    }
    if (command) tell({ op: "eof" });
    else socket.send(END_OF_INPUT);
  }
  function resize(): void {
    if (!command && stdout.columns > 0 && stdout.rows > 0)
      tell({ op: "resize", cols: stdout.columns, rows: stdout.rows });
  }

  socket.binaryType = "nodebuffer";
  socket.onmessage = ({ data }: MessageEvent<Buffer>) => {
    if (!(data[0] === STANDARD_ERROR ? stderr : stdout).write(data.subarray(1))) socket.pause();
  };
  for (const stream of [stdout, stderr]) stream.on("drain", () => socket.resume());
  socket.onopen = () => {
    wasOpen = true;
    tell({ op: "start", command });
    if (!command && stdin.isTTY) stdin.setRawMode(true);
    stdout.on("resize", resize);
    resize();
    sendInput().catch(ended.reject);
  };
  socket.onclose = ({ reason }) => ended.resolve(reason);
  if (timeoutSeconds)
    setTimeout(
      () => ended.resolve(`it did not end within ${timeoutSeconds} s`),
      timeoutSeconds * 1000,
    ).unref();

  const reason = await ended.promise;
  socket.terminate();
  if (!command && stdin.isTTY) stdin.setRawMode(false);
  // A refused upgrade gives no reason, and this does.
  if (!wasOpen) await api.json("GET", path);
  await Promise.all(
    [stdout, stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
  );
  const exitCode = /^exit (\d+)$/.exec(reason)?.[1];
  if (exitCode === undefined)
    throw new UserError(
      `the ${command ? "command" : "shell"} was cut off: ${reason || "the connection closed"}`,
    );
  process.exitCode = Number(exitCode);
}
