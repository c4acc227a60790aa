// A sandbox's files and its agent's record, for callers that reach the API and not the gateway.

import type { Context } from "hono";
import { z } from "zod";
import type { App, AppEnv } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import { readAtMost } from "../../../lib/streams.ts";
import { escapeControls } from "../../../lib/text.ts";
import { SandboxError } from "../../model/errors.ts";
import { type ApiServices, params } from "../shared.ts";
import { replies } from "./replies.ts";

const MAX_REFUSAL_BYTES = 16_384;

const request = { params, query: z.object({ path: z.string().min(1).max(4095) }) };
const responses = replies({ 200: { description: "Success" } });

export function addFileRoutes(app: App, { sandboxes, pauses, activity }: ApiServices): void {
  async function relay(c: Context<AppEnv>, path: string, init: Request, type: string) {
    const { server, request, closing } = c.env;
    const asked = [c.var.caller, c.req.param("name") ?? ""] as const;
    server.timeout(request, 0);
    // The console polls a folder's list, which would undo a pause.
    const sandbox = await (path.endsWith("/ListDir")
      ? sandboxes.getRunning(...asked)
      : pauses.getAwake(...asked));
    if (!sandbox.placement.agentKey)
      throw new SandboxError(
        "NO_AGENT",
        "Files are served by the agent, and this sandbox has none.",
      );
    const signal = AbortSignal.any([request.signal, closing]);
    const reply = await activity.during(sandbox.id, signal, () =>
      sandboxes.agents.relay(sandbox, path, init, signal),
    );
    if (reply.ok) return new Response(reply.body, { headers: { "content-type": type } });
    const text = (await readAtMost(reply.body, MAX_REFUSAL_BYTES))?.toString();
    const { message = `The agent answered ${reply.status}.` } = JSON.parse(text || "{}");
    const [status, code] =
      reply.status === 404 ? [404 as const, "FILE_NOT_FOUND"] : [400 as const, "FILE_REFUSED"];
    throw new RequestError(status, code, escapeControls(String(message)));
  }

  const filePath = (c: Context<AppEnv>) =>
    `/files?${new URLSearchParams({ path: c.req.query("path") ?? "" })}`;
  const call = (c: Context<AppEnv>, method: string) => {
    const body = JSON.stringify({ path: c.req.query("path") });
    const init = new Request(c.req.url, {
      method: "POST",
      body,
      headers: { "content-type": "application/json" },
    });
    return relay(c, `/filesystem.Filesystem/${method}`, init, "application/json");
  };
  const route = <Method extends "get" | "put">(method: Method, last: string, summary: string) => ({
    method,
    path: `/v1/sandboxes/{name}/${last}`,
    summary,
    request,
    responses,
  });

  app.openapi(route("get", "file", "Read a file."), (c) =>
    relay(c, filePath(c), c.req.raw, "application/octet-stream"),
  );
  app.openapi(route("put", "file", "Write a file, and the folders above it."), (c) => {
    const init = new Request(c.req.url, { method: "POST", body: c.req.raw.body });
    return relay(c, filePath(c), init, "application/json");
  });
  app.openapi(route("get", "entry", "What is at a path."), (c) => call(c, "Stat"));
  app.openapi(route("put", "folder", "Make a folder."), (c) => call(c, "MakeDir"));
  app.openapi(route("get", "folder", "List a folder."), (c) => call(c, "ListDir"));

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/activity",
      summary: "Its commands' starts and exits, and an hour of its CPU and memory.",
      request: { params },
      responses,
    },
    async (c) =>
      c.json(await sandboxes.history(c.var.caller, c.req.valid("param").name, c.var.signal)),
  );
}
