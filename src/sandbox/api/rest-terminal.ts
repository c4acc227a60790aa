// A shell in a sandbox, over a WebSocket.
import { z } from "zod";
import { type ExecSession, exec } from "../../kube/exec.ts";
import { messageOf } from "../../lib/errors.ts";
import { hashKey, randomHex } from "../keys/key-secrets.ts";
import { TERMINAL_PREFIX } from "../marks.ts";
import { Refusal } from "../refusal.ts";
import type { Sandbox } from "../sandbox.ts";
import { notFound, openSession, runningSandbox } from "./access.ts";
import { type Api, type Call, type Http, route } from "./route.ts";

const TOKEN_LIFE_MS = 30_000;
const MAX_OPEN_TOKENS = 32;
const MAX_UNSENT_BYTES = 1024 * 1024;
const SHELL = [
  "/bin/sh",
  "-c",
  "export TERM=xterm-256color; command -v bash >/dev/null && exec bash; exec sh",
];

const size = z.int().min(1).max(65_535);
const controlMessage = z.discriminatedUnion("op", [
  z.object({ op: z.literal("stdin"), data: z.string() }),
  z.object({ op: z.literal("resize"), cols: size, rows: size }),
]);

interface Terminal {
  readonly call: Call;
  readonly sandbox: Sandbox;
  session?: AbortController;
  connecting?: Promise<void>;
  shell?: ExecSession;
}

export const terminalRoutes = [
  route({
    method: "POST",
    path: "/v1/sandboxes/:name/exec-token",
    summary: "Get a token that opens the terminal once, within 30 seconds.",
    reply: z.object({ token: z.string() }),
    async handle(call) {
      const token = randomHex(32);
      // On the Pod, so that every replica knows of it and only one can use it.
      const updated = await call.api.writer.update(await runningSandbox(call), ({ pod }) => {
        const tokens = Object.entries(pod.metadata.annotations ?? {}).filter(([key]) =>
          key.startsWith(TERMINAL_PREFIX),
        );
        const expired = tokens
          .filter(([, value]) => Number.parseInt(value, 10) < Date.now())
          .map(([key]) => [key, null]);
        if (tokens.length - expired.length >= MAX_OPEN_TOKENS) {
          throw new Refusal(
            429,
            "TOO_MANY_TOKENS",
            `${MAX_OPEN_TOKENS} tokens are waiting to be used.`,
          );
        }
        const holder = call.caller.role === "admin" ? "admin" : call.caller.id;
        return {
          annotations: {
            ...Object.fromEntries(expired),
            [annotationOf(token)]: `${Date.now() + TOKEN_LIFE_MS} ${holder}`,
          },
        };
      });
      if (!updated) throw notFound(call.name);
      return { token };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxes/:name/terminal",
    summary:
      'Open a shell over a WebSocket. Send binary input, or JSON: {"op": "stdin", "data"} or {"op": "resize", "cols", "rows"}. The close reason gives the exit code.',
    status: 101,
    query: z.object({
      token: z
        .string()
        .optional()
        .describe("From exec-token, for a client that cannot set headers."),
    }),
    keyHashOf: redeemToken,
    async handle(call) {
      const data: Terminal = { call, sandbox: await runningSandbox(call) };
      if (call.http.env.server.upgrade(call.http.req.raw, { data })) return new Response(null);
      throw new Refusal(400, "INVALID_REQUEST", "This route takes a WebSocket upgrade.");
    },
  }),
];

function annotationOf(token: string): string {
  return `${TERMINAL_PREFIX}${hashKey(token).slice(0, 40)}`;
}

async function redeemToken(
  { registry, writer, keys }: Api,
  http: Http,
): Promise<string | undefined> {
  const [id = "", token] = [http.req.param("name"), http.req.query("token")];
  if (!token || !(await registry.find(id))) return undefined;
  const annotation = annotationOf(token);
  // Another replica may have issued it a moment ago.
  const cached = registry.get(id);
  const sandbox = cached?.pod.metadata.annotations?.[annotation]
    ? cached
    : await registry.refresh(id);
  let grant: string | undefined;
  const updated =
    sandbox &&
    (await writer.update(sandbox, ({ pod }) => {
      grant = pod.metadata.annotations?.[annotation];
      return grant === undefined ? undefined : { annotations: { [annotation]: null } };
    }));
  const [expiry, holder = ""] = grant?.split(" ") ?? [];
  if (!updated || !(Number(expiry) >= Date.now()))
    throw new Refusal(401, "UNAUTHENTICATED", "The token is wrong, used or expired.");
  return keys.hashOfHolder(holder);
}

export const terminalSocket: Bun.WebSocketHandler<Terminal> = {
  maxPayloadLength: MAX_UNSENT_BYTES,
  open(socket) {
    const { call, sandbox } = socket.data;
    const session = openSession(call, sandbox, call.api.closing);
    socket.data.session = session;
    socket.data.connecting = runShell(socket, session).catch((error: unknown) => {
      socket.close(1011, messageOf(session.signal.reason ?? error).slice(0, 100));
    });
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
    while (shell.unsent > MAX_UNSENT_BYTES && !session?.signal.aborted) await Bun.sleep(20);
    socket.resume();
  },
  drain: (socket) => socket.data.shell?.resume(),
  close: (socket) => socket.data.session?.abort(),
};

/** Resolves once the shell takes input. */
async function runShell(
  socket: Bun.ServerWebSocket<Terminal>,
  session: AbortController,
): Promise<void> {
  const { call, sandbox } = socket.data;
  const shell = await exec(
    call.api.context.kube.within({ signal: session.signal }),
    sandbox.pod.metadata,
    {
      container: sandbox.pod.spec.containers[0]?.name,
      command: SHELL,
      stdin: true,
      tty: true,
      onOutput(_stream, data) {
        if (socket.sendBinary(data) === -1) socket.data.shell?.pause();
      },
    },
  );
  socket.data.shell = shell;
  shell.exited.then(
    (code) => socket.close(1000, `exit ${code}`),
    (error: unknown) => socket.close(1011, messageOf(session.signal.reason ?? error).slice(0, 100)),
  );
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
