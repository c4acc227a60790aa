// E2B's routes for pausing, snapshots and forks.

import { z } from "zod";
import { type App, jsonBody } from "../../../http/app.ts";
import type { Logger } from "../../../runtime/log.ts";
import type { Snapshot } from "../../model/snapshot.ts";
import { pageOf } from "../paging.ts";
import { type ApiServices, forkCount, params, requestErrorOf, snapshotName } from "../shared.ts";
import { hidden, MAX_WAIT_MS, splitName, TAG, withoutTag } from "./conventions.ts";
import { DEFAULT_TIMEOUT_SECONDS, listQuery, retention, timeout } from "./schemas.ts";
import { connectionOf } from "./views.ts";

const memory = z
  .boolean()
  .nullish()
  .transform((asked) => asked !== false);

function infoOf({ id, namespace, name }: Snapshot) {
  const names = name ? [`${namespace}/${name}${TAG}`] : [];
  return { snapshotID: names[0] ?? id + TAG, names };
}

export function addE2bSnapshotRoutes(
  app: App,
  { pauses, snapshots, gateway }: ApiServices,
  log: Logger,
): void {
  const onSandbox = <Body extends z.ZodType>(method: "post" | "put", action: string, body: Body) =>
    ({
      ...hidden,
      method,
      path: `/sandboxes/{name}/${action}`,
      request: { params, body: jsonBody(body) },
    }) as const;

  app.openapi(onSandbox("post", "pause", z.object({ memory })), async (c) => {
    await pauses.pause(c.var.caller, c.req.valid("param").name, c.req.valid("json").memory);
    return c.body(null, 204);
  });

  app.openapi(
    onSandbox("put", "paused-retention", z.object({ pausedRetentionSeconds: retention })),
    async (c) => {
      const seconds = c.req.valid("json").pausedRetentionSeconds;
      await pauses.setRetention(
        c.var.caller,
        c.req.valid("param").name,
        seconds ? seconds * 1000 : undefined,
      );
      return c.body(null, 204);
    },
  );

  const name = z.string().transform(withoutTag).pipe(snapshotName).optional();
  app.openapi(onSandbox("post", "snapshots", z.object({ name, memory })), async (c) =>
    c.json(
      infoOf(await snapshots.take(c.var.caller, c.req.valid("param").name, c.req.valid("json"))),
      201,
    ),
  );

  const forkBody = z.object({
    count: forkCount,
    timeout: timeout.default(DEFAULT_TIMEOUT_SECONDS),
  });
  app.openapi(onSandbox("post", "fork", forkBody), async (c) => {
    const { count, timeout: seconds } = c.req.valid("json");
    const request = { count, memory: true, lifetimeMs: seconds * 1000, maxWaitMs: MAX_WAIT_MS };
    const forks = await snapshots.fork(
      c.var.caller,
      c.req.valid("param").name,
      request,
      c.var.signal,
    );
    const entries = forks.map((fork) => {
      if (fork.status === "fulfilled") return { sandbox: connectionOf(fork.value, gateway.domain) };
      const { status, message } = requestErrorOf(fork.reason, log);
      return { error: { code: status, message } };
    });
    return c.json(entries, 201);
  });

  const query = listQuery
    .pick({ limit: true, nextToken: true })
    .extend({ sandboxID: z.string().optional(), name: z.string().optional() });
  app.openapi({ ...hidden, method: "get", path: "/snapshots", request: { query } }, (c) => {
    const { sandboxID: sandboxId, name = "", limit = 100, nextToken } = c.req.valid("query");
    const all = snapshots.list(c.var.caller, { sandboxId, ...splitName(withoutTag(name)) });
    const { items, next } = pageOf(all, { limit, nextToken });
    c.header("x-next-token", next);
    return c.json(items.map(infoOf));
  });
}
