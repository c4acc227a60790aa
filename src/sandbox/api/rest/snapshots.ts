// Pausing and resuming, snapshots and forks.

import { z } from "zod";
import { type App, json, jsonBody } from "../../../http/app.ts";
import { instant } from "../../../lib/clock.ts";
import { dnsLabel } from "../../../runtime/kinds/names.ts";
import type { Logger } from "../../../runtime/log.ts";
import type { Snapshot } from "../../model/snapshot.ts";
import { type ApiServices, forkCount, params, requestErrorOf, snapshotName } from "../shared.ts";
import { WITH_PROGRESS, withProgress } from "./progress.ts";
import { replies } from "./replies.ts";
import { replyOf, sandboxReply, sandboxView } from "./sandboxes.ts";

const snapshotView = z.object({
  snapshotId: z.string(),
  namespace: z.string(),
  name: z.string().optional(),
  sandboxId: z.string(),
  poolName: z.string(),
  createdAt: z.string(),
  size: z.int().describe("In stored bytes."),
});

const forkReply = z.object({
  items: z.array(
    z.union([
      z.object({ sandbox: sandboxView }),
      z.object({ error: z.string(), errorCode: z.string() }),
    ]),
  ),
});

export type SnapshotView = z.output<typeof snapshotView>;
export type ForkReply = z.output<typeof forkReply>;

const inNamespace = z.object({ namespace: dnsLabel.optional().describe("For the admin key.") });
const memory = (what: string) => z.boolean().default(true).describe(what);

function viewOf({ id, namespace, name, sandboxId, pool, createdAt, size }: Snapshot): SnapshotView {
  return {
    snapshotId: id,
    namespace,
    name,
    sandboxId,
    poolName: pool,
    createdAt: instant(createdAt),
    size,
  };
}

export function addSnapshotRoutes(
  app: App,
  { pauses, snapshots, gateway }: ApiServices,
  log: Logger,
): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/pause",
      summary: "Freeze a sandbox. No timeout runs until it is resumed.",
      request: {
        params,
        body: jsonBody(z.strictObject({ memory: memory("If false, its processes end.") })),
      },
      responses: replies({ 200: json(sandboxReply) }),
    },
    async (c) => {
      const paused = await pauses.pause(
        c.var.caller,
        c.req.valid("param").name,
        c.req.valid("json").memory,
      );
      return c.json(replyOf(paused, gateway), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/resume",
      summary: "Thaw a paused sandbox, or restore it from storage. The reply comes once it runs.",
      description: WITH_PROGRESS,
      request: {
        params,
        body: jsonBody(z.strictObject({ memory: memory("If false, its processes start afresh.") })),
      },
      responses: replies({ 200: json(sandboxReply) }),
    },
    (c) =>
      withProgress(c, 200, log, async (onProgress) => {
        const terms = { fresh: !c.req.valid("json").memory };
        const { sandbox } = await pauses.resume(
          c.var.caller,
          c.req.valid("param").name,
          terms,
          onProgress,
        );
        return replyOf(sandbox, gateway);
      }),
  );

  const name = snapshotName.optional().describe("It replaces an earlier snapshot of this name.");
  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/snapshots",
      summary: "Save a sandbox's files. It is frozen meanwhile, and then goes on.",
      description: WITH_PROGRESS,
      request: { params, body: jsonBody(z.strictObject({ name })) },
      responses: replies({ 201: json(snapshotView) }),
    },
    (c) =>
      withProgress(c, 201, log, async (onProgress) => {
        const request = { ...c.req.valid("json"), memory: false, onProgress };
        return viewOf(await snapshots.take(c.var.caller, c.req.valid("param").name, request));
      }),
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes/{name}/fork",
      summary:
        "Start new sandboxes on copies of this one's files. Each succeeds or fails by itself.",
      description: WITH_PROGRESS,
      request: { params, body: jsonBody(z.strictObject({ count: forkCount })) },
      responses: replies({ 201: json(forkReply) }),
    },
    (c) =>
      withProgress(c, 201, log, async (onProgress) => {
        const request = { ...c.req.valid("json"), memory: false, onProgress };
        const forks = await snapshots.fork(
          c.var.caller,
          c.req.valid("param").name,
          request,
          c.var.signal,
        );
        const items = forks.map((fork) => {
          if (fork.status === "fulfilled") return { sandbox: replyOf(fork.value, gateway).sandbox };
          const { message, code } = requestErrorOf(fork.reason, log);
          return { error: message, errorCode: code };
        });
        return { items };
      }),
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/snapshots",
      summary: "List snapshots, newest first.",
      request: {
        query: inNamespace.extend({
          sandboxId: z.string().optional(),
          name: z.string().optional(),
        }),
      },
      responses: replies({ 200: json(z.object({ items: z.array(snapshotView), total: z.int() })) }),
    },
    (c) => {
      const items = snapshots.list(c.var.caller, c.req.valid("query")).map(viewOf);
      return c.json({ items, total: items.length }, 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/snapshots/{name}",
      summary: "Delete a snapshot, by its id or name. Sandboxes that started from it run on.",
      request: { params, query: inNamespace },
      responses: replies({ 204: { description: "Success" } }),
    },
    async (c) => {
      await snapshots.delete(c.var.caller, {
        snapshot: c.req.valid("param").name,
        ...c.req.valid("query"),
      });
      return c.body(null, 204);
    },
  );
}
