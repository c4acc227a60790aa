// E2B's control API. What it calls a template is a pool, a built template or a snapshot.

import { z } from "zod";
import type { App } from "../../../http/app.ts";
import { jsonBody } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import type { Caller } from "../../../http/keys/key-store.ts";
import { namespaceFor } from "../../service/catalog.ts";
import type { CreateRequest } from "../../service/sandboxes.ts";
import { pageOf } from "../paging.ts";
import type { ApiServices } from "../shared.ts";
import { params } from "../shared.ts";
import { hidden, MAX_WAIT_MS, parseTemplateRef, splitName, withoutTag } from "./conventions.ts";
import {
  createBody,
  DEFAULT_TIMEOUT_SECONDS,
  listQuery,
  networkBody,
  networkOf,
  optionsOf,
  refuseUnknown,
  refuseUnsupported,
  sizeFields,
  sizeOf,
  timeout,
} from "./schemas.ts";
import { connectionOf, detailOf } from "./views.ts";

const UNSUPPORTED: readonly [RegExp, string][] = [
  [/^(\/v\d)?\/templates(\/|$)/, "this call about templates"],
  [/^\/secrets(\/|$)/, "secrets: declare them in the pool's Pod template"],
];

export function unsupportedE2bCall(path: string): RequestError | undefined {
  const [, what] = UNSUPPORTED.find(([pattern]) => pattern.test(path)) ?? [];
  return what ? new RequestError(501, "UNSUPPORTED", `davit does not support ${what}.`) : undefined;
}

function requestOf(body: z.output<typeof createBody>): CreateRequest {
  refuseUnsupported(body);
  const { name: pool, namespace } = splitName(body.templateID);
  return {
    pool,
    namespace,
    needsAgent: true,
    access: body.network?.allowPublicTraffic === false ? "private" : "public",
    ...networkOf(body.network ?? {}, body.allow_internet_access),
    privateLoopback: body.network?.exposeLocalhostPorts === false || undefined,
    metadata: body.metadata ?? undefined,
    envVars: body.envVars ?? undefined,
    lifetimeMs: body.timeout * 1000,
    policy: {
      autoPause: body.autoPause ? (body.autoPauseMemory === false ? "files" : "memory") : undefined,
      autoResume: body.autoResume?.enabled || undefined,
      retentionMs: body.pausedRetentionSeconds ? body.pausedRetentionSeconds * 1000 : undefined,
    },
    options: optionsOf(body),
    size: sizeOf(body),
    maxWaitMs: MAX_WAIT_MS,
  };
}

const DEFAULT_REFRESH_SECONDS = 15;

export function addE2bRoutes(
  app: App,
  { sandboxes, snapshots, templates, pauses, catalog, gateway: { domain } }: ApiServices,
): void {
  /** A name means a pool, or else a template, or else a snapshot. A pool has no tags. */
  async function create(caller: Caller, request: CreateRequest, signal: AbortSignal) {
    const { name, tag } = parseTemplateRef(request.pool);
    const { namespace } = request;
    if (
      !tag &&
      catalog.pools.get({ namespace: namespaceFor(caller, namespace) ?? "default", name })
    )
      return sandboxes.create(caller, request, signal);
    const ref = { namespace, snapshot: withoutTag(request.pool) };
    const builds = await templates.buildsOf(caller, { name, namespace });
    // A snapshot's id is its name with the default tag.
    if (builds.length > 0 && !(tag && snapshots.isKnown(caller, ref)))
      return templates.start(caller, builds, tag, request, signal);
    return tag || snapshots.isKnown(caller, ref)
      ? snapshots.start(caller, ref, request, signal)
      : sandboxes.create(caller, request, signal);
  }

  for (const [path, defaultLimit, defaultState] of [
    ["/sandboxes", Number.POSITIVE_INFINITY, "running"],
    ["/v2/sandboxes", 100, "running,paused"],
  ] as const) {
    app.openapi(
      { ...hidden, method: "post", path, request: { body: jsonBody(createBody) } },
      async (c) => {
        const request = {
          ...requestOf(c.req.valid("json")),
          idempotencyKey: c.req.header("idempotency-key"),
        };
        return c.json(connectionOf(await create(c.var.caller, request, c.var.signal), domain), 201);
      },
    );

    app.openapi({ ...hidden, method: "get", path, request: { query: listQuery } }, (c) => {
      const {
        state = defaultState,
        template: pool,
        metadata,
        startedAfter,
        order,
        limit = defaultLimit,
        nextToken,
      } = c.req.valid("query");
      const createdAfter = startedAfter === undefined ? undefined : Date.parse(startedAfter);
      const all = sandboxes.list(c.var.caller, {
        statuses: state.split(","),
        pool,
        metadata,
        createdAfter,
      });
      const { items, next } = pageOf(all, { order, limit, nextToken });
      c.header("x-next-token", next);
      return c.json(items.map((sandbox) => detailOf(sandbox, domain)));
    });
  }

  const connectBody = jsonBody(
    z.object({
      timeout: timeout.default(DEFAULT_TIMEOUT_SECONDS),
      memory: z.boolean().nullish(),
      ...sizeFields,
    }),
  );
  for (const path of [
    "/sandboxes/{name}/connect",
    "/v2/sandboxes/{name}/connect",
    "/sandboxes/{name}/resume",
  ] as const) {
    app.openapi(
      { ...hidden, method: "post", path, request: { params, body: connectBody } },
      async (c) => {
        const { timeout: seconds, memory, ...asked } = c.req.valid("json");
        const terms = { lifetimeMs: seconds * 1000, fresh: memory === false };
        const { sandbox, wasPaused } = await pauses.resume(
          c.var.caller,
          c.req.valid("param").name,
          terms,
        );
        if (!wasPaused) await sandboxes.extend(c.var.caller, sandbox.id, terms.lifetimeMs);
        const size = sizeOf(asked);
        if (size) await sandboxes.resize(c.var.caller, sandbox.id, size, c.var.signal);
        return c.json(connectionOf(sandbox, domain), wasPaused ? 201 : 200);
      },
    );
  }

  app.get("/sandboxes/:name", async (c) => {
    const sandbox = await sandboxes.get(c.var.caller, c.req.param("name"));
    return c.json({ ...detailOf(sandbox, domain), ...connectionOf(sandbox, domain) });
  });

  app.delete("/sandboxes/:name", async (c) => {
    await sandboxes.end(c.var.caller, c.req.param("name"));
    return c.body(null, 204);
  });

  const body = jsonBody(z.object({ timeout }));
  app.openapi(
    { ...hidden, method: "post", path: "/sandboxes/{name}/timeout", request: { params, body } },
    async (c) => {
      await sandboxes.endAfter(
        c.var.caller,
        c.req.valid("param").name,
        c.req.valid("json").timeout * 1000,
      );
      return c.body(null, 204);
    },
  );

  const refresh = jsonBody(z.object({ duration: timeout.default(DEFAULT_REFRESH_SECONDS) }));
  app.openapi(
    {
      ...hidden,
      method: "post",
      path: "/sandboxes/{name}/refreshes",
      request: { params, body: refresh },
    },
    async (c) => {
      await sandboxes.extend(
        c.var.caller,
        c.req.valid("param").name,
        c.req.valid("json").duration * 1000,
      );
      return c.body(null, 204);
    },
  );

  app.openapi(
    {
      ...hidden,
      method: "put",
      path: "/sandboxes/{name}/network",
      request: { params, body: jsonBody(networkBody) },
    },
    async (c) => {
      const { allow_internet_access: internet, ...lists } = c.req.valid("json");
      refuseUnknown(lists, Object.keys(networkBody.shape));
      await sandboxes.setNetwork(
        c.var.caller,
        c.req.valid("param").name,
        networkOf(lists, internet),
        c.var.signal,
      );
      return c.body(null, 204);
    },
  );
}
