import { messageOf, UserError } from "../lib/errors.ts";
import type { Identity } from "./access.ts";
import {
  INTERPRETER_PORT,
  OWN_INTERPRETER_VARIABLE,
  POD_UID_VARIABLE,
  PUBLIC_KEY_VARIABLE,
  SNAPSHOTS_VARIABLE,
} from "./contract.ts";
import { Lifecycle } from "./lifecycle.ts";
import { createHandler } from "./routes.ts";
import type { Session } from "./session.ts";

export interface AgentOptions {
  readonly port: number;
  /** Every interface, if not given. */
  readonly host?: string;
  readonly command: readonly string[];
}

/** Serves until TERM or INT. */
export async function runAgent({ port, host, command }: AgentOptions): Promise<void> {
  const identity = await readIdentity();
  const stopped = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
  const lifecycle = new Lifecycle(command, (session) => {
    if (session.ended.aborted) return;
    if (!host && !session.settings.privateLoopback) session.loopback.start();
    if (!process.env[OWN_INTERPRETER_VARIABLE])
      openInterpreter(session, host, port && INTERPRETER_PORT);
  });
  if (process.env[SNAPSHOTS_VARIABLE]) await lifecycle.prepareForSnapshots();
  const server = listen(host, port, createHandler(lifecycle, identity));
  lifecycle.startMainCommand();
  console.error(`davit agent: listening on port ${server.port}`);
  await stopped;
  void server.stop();
  await lifecycle.stop();
}

function listen(
  host: string | undefined,
  port: number,
  fetch: (request: Request) => Promise<Response>,
) {
  const on = (hostname: string) =>
    Bun.serve({
      hostname,
      port,
      fetch,
      // Quiet streams stay open, and each route sets its own limit on a body.
      idleTimeout: 0,
      maxRequestBodySize: Number.MAX_SAFE_INTEGER,
      development: false,
      // Or a process in the sandbox could share the port, and be sent the next /init.
      reusePort: false,
    });
  try {
    return on(host ?? "::");
  } catch (error) {
    if (host) throw new UserError(`cannot listen on ${host}: ${messageOf(error)}`);
    // "::" takes IPv4 too, but a kernel may have no IPv6.
    return on("0.0.0.0");
  }
}

function openInterpreter(session: Session, host: string | undefined, port: number): void {
  try {
    const server = listen(host, port, async (request) =>
      (await import("./interpreter/routes.ts")).serveInterpreter(request, session),
    );
    session.ended.addEventListener("abort", () => server.stop(true));
    if (port === 0) console.error(`davit agent: the code interpreter is on port ${server.port}`);
  } catch {
    // The image has brought its own server, and keeps it.
  }
}

async function readIdentity(): Promise<Identity> {
  const key = Buffer.from(process.env[PUBLIC_KEY_VARIABLE] ?? "", "base64url");
  const podUid = process.env[POD_UID_VARIABLE];
  if (key.length !== 32) {
    throw new UserError(
      `${PUBLIC_KEY_VARIABLE} must be an Ed25519 public key: 32 bytes in base64url`,
    );
  }
  if (!podUid) throw new UserError(`${POD_UID_VARIABLE} must be the UID of this Pod`);
  return {
    podUid,
    publicKey: await crypto.subtle.importKey("raw", key, "Ed25519", false, ["verify"]),
  };
}
