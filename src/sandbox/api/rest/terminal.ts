// A shell or a command in a sandbox, over a WebSocket.

import type { Context } from "hono";
import { createMiddleware } from "hono/factory";
import { z } from "zod";
import type { App, AppEnv } from "../../../http/app.ts";
import { json } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import { CommandNotStarted, type ExecOptions, type ExecSession } from "../../../kube/exec.ts";
import type { Logger } from "../../../runtime/log.ts";
import { SandboxError } from "../../model/errors.ts";
import type { PlacedSandbox } from "../../model/sandbox.ts";
import type { Containers } from "../../service/containers.ts";
import type { ApiServices } from "../shared.ts";
import { params, requestErrorOf } from "../shared.ts";
import { replies } from "./replies.ts";

export const TERMINAL_PATH = "/v1/sandboxes/:name/terminal";
const MAX_UNSENT_BYTES = 1024 * 1024;

const size = z.int().min(1).max(65_535);
const controlMessage = z.discriminatedUnion("op", [
  z.object({ op: z.literal("stdin"), data: z.string() }),
  z.object({ op: z.literal("eof") }),
  z.object({ op: z.literal("resize"), cols: size, rows: size }),
]);

const startMessage = z.object({
  op: z.literal("start"),
  command: z.array(z.string()).min(1).optional(),
});
const STREAM_MARKS = { stdout: Uint8Array.of(1), stderr: Uint8Array.of(2) };

type Start = (onOutput: ExecOptions["onOutput"]) => Promise<ExecSession>;

interface Terminal {
  /** A process begins with its client's first message, and marks each output with its stream. */
  readonly kind: "terminal" | "process";
  readonly containers: Containers;
  readonly sandbox: PlacedSandbox;
  readonly session: AbortController;
  /** The close reason for an error. */
  explain(error: unknown): string;
  connecting?: Promise<void>;
  shell?: ExecSession;
}

/** For a client that cannot set headers. It runs before the key is asked for. */
export function terminalTokenLogin({ containers }: ApiServices) {
  return createMiddleware<AppEnv>(async (c, next) => {
    const token = c.req.query("token");
    if (token && !c.req.header("agentbox-api-key") && !c.req.header("x-api-key"))
      c.set("caller", await containers.callerOfTerminalToken(c.req.param("name") ?? "", token));
    await next();
  });
}

export function addTerminalRoutes(
  app: App,
  { pauses, containers }: ApiServices,
  log: Logger,
): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/exec-token",
      summary: "Get a token that opens the terminal once, within 30 seconds.",
      request: { params },
      responses: replies({ 200: json(z.object({ token: z.string() })) }),
    },
    async (c) => {
      const sandbox = await pauses.getAwake(c.var.caller, c.req.valid("param").name);
      return c.json({ token: await containers.issueTerminalToken(c.var.caller, sandbox) }, 200);
    },
  );

  const token = z
    .string()
    .optional()
    .describe("From exec-token, for a client that cannot set headers.");
  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/terminal",
      summary:
        'Open a shell over a WebSocket. Send binary input, or JSON: {"op": "stdin", "data"} or {"op": "resize", "cols", "rows"}. The close reason gives the exit code.',
      request: { params, query: z.object({ token }) },
      responses: replies({ 101: { description: "Success" } }),
    },
    (c) => upgrade(c, c.req.valid("param").name, "terminal"),
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/process",
      summary:
        'Run a command over a WebSocket, as the E2B SDK would. Send {"op": "start", "command": [...]}, with no command for a shell, and then what the terminal takes, or {"op": "eof"}. Each output starts with a byte: 1 for standard output, 2 for standard error.',
      request: { params },
      responses: replies({ 101: { description: "Success" } }),
    },
    (c) => upgrade(c, c.req.valid("param").name, "process"),
  );

  async function upgrade(
    c: Context<AppEnv>,
    id: string,
    kind: Terminal["kind"],
  ): Promise<Response> {
    const sandbox = await pauses.getAwake(c.var.caller, id);
    const session = containers.openSession(c.var.caller, sandbox, c.env.closing);
    const explain = (error: unknown) => {
      const cause =
        error instanceof CommandNotStarted ? new SandboxError("EXEC_FAILED", error.message) : error;
      return requestErrorOf(session.signal.reason ?? cause, log).message.slice(0, 120);
    };
    const data: Terminal = { kind, containers, sandbox, session, explain };
    if (c.env.server.upgrade(c.env.request, { data })) return new Response(null);
    session.abort();
    throw new RequestError(400, "INVALID_REQUEST", "This route takes a WebSocket upgrade.");
  }
}

export const terminalSocket: Bun.WebSocketHandler<Terminal> = {
  maxPayloadLength: MAX_UNSENT_BYTES,
  open(socket) {
    const { kind, containers, sandbox, session } = socket.data;
    if (kind === "terminal")
      socket.data.connecting = runShell(socket, (onOutput) =>
        containers.shell(sandbox, session.signal, onOutput),
      );
  },
  async message(socket, message) {
    if (!socket.data.connecting) {
      const { containers, sandbox, session } = socket.data;
      const start = parse(startMessage, message);
      if (!start) return socket.close(1003, "expected a start message");
      socket.data.connecting = runShell(socket, (onOutput) =>
        containers.process(sandbox, start.command, session.signal, onOutput),
      );
      return;
    }
    // Input that comes before the shell is there waits here, in order.
    if (!socket.data.shell) {
      socket.pause();
      await socket.data.connecting;
      socket.resume();
    }
    const { shell, session } = socket.data;
    if (!shell) return;
    if (!forward(shell, message))
      return socket.close(1003, "expected binary input, or a stdin or resize message");
    if (shell.unsent <= MAX_UNSENT_BYTES) return;
    socket.pause();
    while (shell.unsent > MAX_UNSENT_BYTES && !session.signal.aborted) await Bun.sleep(20);
    socket.resume();
  },
  drain: (socket) => socket.data.shell?.resume(),
  close: (socket) => socket.data.session.abort(),
};

/** Resolves once the shell takes input, or has failed to start. */
async function runShell(socket: Bun.ServerWebSocket<Terminal>, start: Start): Promise<void> {
  const { kind, explain } = socket.data;
  const fail = (error: unknown): void => {
    if (socket.readyState === WebSocket.OPEN) socket.close(1011, explain(error));
  };
  try {
    const shell = await start((stream, data) => {
      const output = kind === "process" ? Buffer.concat([STREAM_MARKS[stream], data]) : data;
      if (socket.sendBinary(output) === -1) socket.data.shell?.pause();
    });
    socket.data.shell = shell;
    shell.exited.then((code) => socket.close(1000, `exit ${code}`), fail);
  } catch (error) {
    fail(error);
  }
}

function forward(shell: ExecSession, message: string | Buffer): boolean {
  if (typeof message !== "string") {
    shell.write(message);
    return true;
  }
  const control = parse(controlMessage, message);
  if (control?.op === "stdin") shell.write(Buffer.from(control.data));
  else if (control?.op === "eof") shell.closeStdin();
  else if (control) shell.resize(control.cols, control.rows);
  return !!control;
}

function parse<T>(schema: z.ZodType<T>, message: string | Buffer): T | undefined {
  try {
    return schema.parse(JSON.parse(message.toString()));
  } catch {
    return undefined;
  }
}
