// The API of E2B's code-interpreter SDKs. It is loaded on first use.

import { messageOf } from "../../lib/errors.ts";
import { isSameSecret } from "../access.ts";
import { LIMITS } from "../limits.ts";
import { Failure, invalid, toFailure } from "../protocol/failure.ts";
import { jsonLines } from "../protocol/json-lines.ts";
import { Message, readBody } from "../protocol/message.ts";
import type { Session } from "../session.ts";
import { Contexts, languageOf } from "./contexts.ts";
import type { CellEvent } from "./kernel.ts";

const KEEPALIVE_MS = 5000;
const CONTEXT_PATH = /^\/contexts\/([^/]+)(\/restart)?$/;

const contextsOf = new WeakMap<Session, Contexts>();

export async function serveInterpreter(request: Request, session: Session): Promise<Response> {
  try {
    return await route(
      request,
      session,
      contextsOf.getOrInsertComputed(session, () => new Contexts(session)),
    );
  } catch (error) {
    const { message, status } = toFailure(error);
    return new Response(message, { status });
  }
}

// The SDKs send no token with a call about contexts. None of those runs a caller's code.
async function route(request: Request, session: Session, contexts: Contexts): Promise<Response> {
  const { pathname } = new URL(request.url, "http://agent");
  const [, id = "", action = ""] = CONTEXT_PATH.exec(pathname) ?? [];
  const body = async () =>
    Message.parse((await readBody(request, LIMITS.messageBytes)).toString() || "{}");
  switch (`${request.method} ${id ? `/contexts/:id${action}` : pathname}`) {
    case "GET /health":
      return Response.json("OK");
    case "POST /execute":
      if (!isSameSecret(request.headers.get("x-access-token") ?? "", session.settings.accessToken))
        throw new Failure("unauthenticated", "X-Access-Token is missing or wrong");
      return execute(request, await body(), contexts, session);
    case "GET /contexts":
      return Response.json(contexts.list());
    case "POST /contexts": {
      const message = await body();
      return Response.json(
        await contexts.create(languageOf(message.text("language")), message.text("cwd")),
      );
    }
    case "POST /contexts/:id/restart":
      contexts.get(id).stop();
      await contexts.get(id).start();
      return Response.json(null);
    case "DELETE /contexts/:id":
      contexts.remove(contexts.get(id));
      return Response.json(null);
  }
  throw new Failure(
    "not_found",
    `the code interpreter does not serve ${request.method} ${pathname}`,
  );
}

async function execute(
  request: Request,
  message: Message,
  contexts: Contexts,
  { loopback }: Session,
): Promise<Response> {
  const [id, language] = [message.text("contextId"), message.text("language")];
  if (id && language) throw invalid("Only one of context_id or language can be provided");
  const cell = { code: message.text("code"), variables: message.environment("envVars") };
  const context = id ? contexts.get(id) : await contexts.defaultFor(languageOf(language));
  if (context.language !== "python" && Object.keys(cell.variables).length > 0)
    throw invalid("davit supports envs for a single cell only in Python");

  return jsonLines(request, async (send, gone) => {
    const keepalive = setInterval(() => send({ type: "keepalive" }), KEEPALIVE_MS);
    const listener = async (event: CellEvent): Promise<void> => {
      const isOutput = event.type === "stdout" || event.type === "stderr";
      if (isOutput && !event.text) return;
      await send(isOutput ? { ...event, timestamp: Date.now() * 1e6 } : event);
    };
    await context
      .run(cell, listener, gone)
      .catch((error) =>
        send({ type: "error", name: "KernelDied", value: messageOf(error), traceback: "" }),
      );
    clearInterval(keepalive);
    loopback.scan();
    await send({ type: "end_of_execution" });
  });
}
