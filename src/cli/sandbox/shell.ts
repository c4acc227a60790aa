// Joins this terminal to a sandbox's shell.
import { UserError } from "../../lib/errors.ts";
import { type SandboxApi, sandboxPath } from "./api-client.ts";

const END_OF_INPUT = Uint8Array.of(4);

export async function openShell(api: SandboxApi, id: string): Promise<void> {
  // A refused upgrade gives no reason, and this does.
  await api.json("GET", sandboxPath(id));
  const { stdin, stdout } = process;
  const socket = api.socket(sandboxPath(id, "/terminal"));
  socket.binaryType = "nodebuffer";
  const resize = (): void => {
    if (stdout.columns > 0 && stdout.rows > 0)
      socket.send(JSON.stringify({ op: "resize", cols: stdout.columns, rows: stdout.rows }));
  };
  socket.onmessage = ({ data }) => {
    if (!stdout.write(data)) socket.pause();
  };
  stdout.on("drain", () => socket.resume());
  socket.onopen = () => {
    if (stdin.isTTY) stdin.setRawMode(true);
    stdin.on("data", (data) => socket.send(data)).on("end", () => socket.send(END_OF_INPUT));
    stdout.on("resize", resize);
    resize();
  };
  const { reason } = await new Promise<CloseEvent>((resolve) =>
    socket.addEventListener("close", resolve),
  );
  if (stdin.isTTY) stdin.setRawMode(false);
  const exitCode = /^exit (\d+)$/.exec(reason)?.[1];
  if (exitCode === undefined)
    throw new UserError(`the shell was cut off: ${reason || "the connection closed"}`);
  process.exitCode = Number(exitCode);
}
