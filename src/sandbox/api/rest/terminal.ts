// A shell in a sandbox, over a WebSocket.

import { createMiddleware } from "hono/factory";
import { z } from "zod";
import type { App, AppEnv } from "../../../http/app.ts";
import { json } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import type { ExecSession } from "../../../kube/exec.ts";
import type { Logger } from "../../../runtime/log.ts";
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
  z.object({ op: z.literal("resize"), cols: size, rows: size }),
]);

interface Terminal {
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
  { sandboxes, containers }: ApiServices,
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
      const sandbox = await sandboxes.getRunning(c.var.caller, c.req.valid("param").name);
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
    async (c) => {
      const sandbox = await sandboxes.getRunning(c.var.caller, c.req.valid("param").name);
      const session = containers.openSession(c.var.caller, sandbox, c.env.closing);
      const explain = (error: unknown) =>
        requestErrorOf(session.signal.reason ?? error, log).message.slice(0, 120);
      const data: Terminal = { containers, sandbox, session, explain };
      if (c.env.server.upgrade(c.env.request, { data })) return new Response(null);
      session.abort();
      throw new RequestError(400, "INVALID_REQUEST", "This route takes a WebSocket upgrade.");
    },
  );
}

export const terminalSocket: Bun.WebSocketHandler<Terminal> = {
  maxPayloadLength: MAX_UNSENT_BYTES,
  open(socket) {
    socket.data.connecting = runShell(socket);
  },
  async message(socket, message) {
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
async function runShell(socket: Bun.ServerWebSocket<Terminal>): Promise<void> {
  const { containers, sandbox, session, explain } = socket.data;
  const fail = (error: unknown): void => {
    if (socket.readyState === WebSocket.OPEN) socket.close(1011, explain(error));
  };
  try {
    const shell = await containers.shell(sandbox, session.signal, (_stream, data) => {
      if (socket.sendBinary(data) === -1) socket.data.shell?.pause();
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
  try {
    const control = controlMessage.parse(JSON.parse(message));
    if (control.op === "stdin") shell.write(Buffer.from(control.data));
    else shell.resize(control.cols, control.rows);
    return true;
  } catch {
    return false;
  }
}
