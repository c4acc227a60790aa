// One command in a sandbox, and its container's log.

import { z } from "zod";
import type { App } from "../../../http/app.ts";
import { json, jsonBody, wholeNumber } from "../../../http/app.ts";
import { instant } from "../../../lib/clock.ts";
import type { ApiServices } from "../shared.ts";
import { params } from "../shared.ts";
import { replies } from "./replies.ts";

/** The command travels in a URL. */
const MAX_COMMAND_BYTES = 64 * 1024;

const execBody = z.strictObject({
  command: z
    .union([z.string().min(1), z.array(z.string()).min(1)], "must be text, or a list of arguments")
    .refine(
      (command) => Buffer.byteLength(String(command)) <= MAX_COMMAND_BYTES,
      "must be at most 64 KiB",
    )
    .describe("Text is run by /bin/sh. A list is run as it is."),
  timeoutSeconds: z.int().min(1).max(300).default(30),
});

const execReply = z.object({
  exitCode: z.int(),
  stdout: z.string(),
  stderr: z.string(),
  truncated: z.boolean().describe("Whether either stream went past 1 MiB."),
});

const logQuery = z.object({
  container: z.string().max(63).optional().describe("Defaults to the sandbox's own."),
  lines: wholeNumber(1, 10_000).default(1000).describe("How many of the last lines to give."),
  source: z.enum(["stdout", "live"]).optional().describe("There is only the container's own log."),
});

const logReply = z.object({
  sandboxId: z.string(),
  namespace: z.string(),
  podName: z.string(),
  capturedAt: z.string(),
  entries: z.array(z.object({ timestamp: z.string(), container: z.string(), log: z.string() })),
  truncated: z.boolean(),
  source: z.literal("live"),
});

export function addContainerRoutes(
  app: App,
  { sandboxes, pauses, containers, clock }: ApiServices,
): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/exec",
      summary: "Run a command and wait for its end.",
      request: { params, body: jsonBody(execBody) },
      responses: replies({ 200: json(execReply) }),
    },
    async (c) => {
      const { command, timeoutSeconds } = c.req.valid("json");
      const sandbox = await pauses.getAwake(c.var.caller, c.req.valid("param").name);
      const session = containers.openSession(c.var.caller, sandbox, c.var.signal);
      const words = typeof command === "string" ? ["/bin/sh", "-c", command] : command;
      return c.json(await containers.run(session, sandbox, words, timeoutSeconds), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/logs",
      summary: "Get the last lines of the container's log.",
      request: { params, query: logQuery },
      responses: replies({ 200: json(logReply) }),
    },
    async (c) => {
      const sandbox = await sandboxes.getRunning(c.var.caller, c.req.valid("param").name);
      const log = await containers.readLog(sandbox, c.req.valid("query"), c.var.signal);
      const { id: sandboxId, namespace, placement } = sandbox;
      const about = {
        sandboxId,
        namespace,
        podName: placement.name,
        capturedAt: instant(clock.now()),
      };
      return c.json({ ...about, ...log, source: "live" as const }, 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/logs/stream",
      summary: "Follow the container's log, as one JSON object a line.",
      request: { params, query: logQuery },
      responses: replies({ 200: { description: "Success" } }),
    },
    async (c) => {
      const sandbox = await sandboxes.getRunning(c.var.caller, c.req.valid("param").name);
      const session = containers.openSession(c.var.caller, sandbox, c.var.signal);
      const batches = await containers
        .followLog(sandbox, c.req.valid("query"), session.signal)
        .catch((error) => {
          session.abort();
          throw error;
        });
      async function* lines(): AsyncGenerator<string> {
        try {
          for await (const entries of batches)
            yield entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
        } catch (error) {
          if (!session.signal.aborted) throw error;
        } finally {
          session.abort();
        }
      }
      return new Response(lines(), { headers: { "content-type": "application/x-ndjson" } });
    },
  );
}
