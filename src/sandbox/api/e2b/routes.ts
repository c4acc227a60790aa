// E2B's control API. A template is a pool.

import { z } from "zod";
import type { AgentMetrics } from "../../../agent/contract.ts";
import { ENVD_VERSION } from "../../../agent/contract.ts";
import type { App } from "../../../http/app.ts";
import { jsonBody } from "../../../http/app.ts";
import { RequestError } from "../../../http/errors.ts";
import { instant } from "../../../lib/clock.ts";
import type { Sandbox } from "../../model/sandbox.ts";
import { idleTimeoutMs } from "../../model/sandbox.ts";
import type { CreateRequest } from "../../service/sandboxes.ts";
import type { ApiServices } from "../shared.ts";
import { params } from "../shared.ts";
import {
  createBody,
  DEFAULT_TIMEOUT_SECONDS,
  listQuery,
  refuseUnsupported,
  timeout,
} from "./schemas.ts";

/** The SDK gives up on a request after 60 s, and should hear why before that. */
const MAX_WAIT_MS = 55_000;
const NEVER = Date.parse("9999-12-31T00:00:00Z");

const UNSUPPORTED: readonly [RegExp, string][] = [
  [/\/pause$/, "pausing a sandbox"],
  [/\/snapshots(\/|$)/, "snapshots"],
  [/\/fork$/, "forking a sandbox"],
  [/\/network$/, "changing a sandbox's network rules"],
  [
    /^(\/v\d)?\/templates(\/|$)/,
    "template builds: a template is a SandboxPool, which you create with kubectl",
  ],
  [/^\/volume/, "volumes: declare them in the pool's Pod template"],
  [/^\/secrets(\/|$)/, "secrets: declare them in the pool's Pod template"],
];

export function unsupportedE2bCall(path: string): RequestError | undefined {
  const [, what] = UNSUPPORTED.find(([pattern]) => pattern.test(path)) ?? [];
  return what ? new RequestError(501, "UNSUPPORTED", `davit does not support ${what}.`) : undefined;
}

// Without `domain`, the SDK would make the sandbox's hosts under a third party's.
function summaryOf({ id, pool }: Sandbox, domain: string) {
  return {
    sandboxID: id,
    templateID: pool,
    alias: pool,
    clientID: "davit",
    envdVersion: ENVD_VERSION,
    domain,
  };
}

function connectionOf(sandbox: Sandbox, domain: string) {
  const { token, trafficToken } = sandbox.tokens ?? {};
  const trafficAccessToken = sandbox.access === "private" ? trafficToken : undefined;
  return { ...summaryOf(sandbox, domain), envdAccessToken: token, trafficAccessToken };
}

function detailOf(sandbox: Sandbox, domain: string) {
  const { cpus = 0, memory = 0, disk = 0 } = sandbox.placement?.size ?? {};
  const idleMs = idleTimeoutMs(sandbox);
  return {
    ...summaryOf(sandbox, domain),
    state: "running",
    startedAt: instant(sandbox.createdAt),
    endAt: instant(sandbox.deadline ?? (idleMs ? sandbox.lastActive + idleMs : NEVER)),
    cpuCount: Math.ceil(cpus),
    memoryMB: Math.ceil(memory / 2 ** 20),
    diskSizeMB: Math.ceil(disk / 2 ** 20),
    metadata: sandbox.metadata,
    // Both are about pausing, but the Python SDK requires them of every sandbox.
    pausedRetentionSeconds: null,
    expiresAt: null,
  };
}

function requestOf(body: z.output<typeof createBody>): CreateRequest {
  refuseUnsupported(body);
  // `namespace/pool` is how the admin key reaches beyond `default`.
  const [pool = "", namespace] = body.templateID.split(/\/(.*)/s, 2).reverse();
  return {
    pool,
    namespace,
    needsAgent: true,
    access: body.network?.allowPublicTraffic === false ? "private" : "public",
    internet: body.allow_internet_access !== false,
    metadata: body.metadata ?? undefined,
    envVars: body.envVars ?? undefined,
    lifetimeMs: body.timeout * 1000,
    maxWaitMs: MAX_WAIT_MS,
  };
}

/** A position in the order, not an offset, so that pages hold while sandboxes come and go. */
function cursorOf({ createdAt, id }: Sandbox): string {
  return `${String(createdAt).padStart(16, "0")}-${id}`;
}

/** E2B's own document describes these routes, so ours leaves them out. */
const hidden = { hide: true, responses: { 200: { description: "Success" } } } as const;
const seconds = z.coerce.number<string>().optional();

export function addE2bRoutes(
  app: App,
  { sandboxes, clock, gateway: { domain } }: ApiServices,
): void {
  for (const [path, defaultLimit] of [
    ["/sandboxes", Number.POSITIVE_INFINITY],
    ["/v2/sandboxes", 100],
  ] as const) {
    app.openapi(
      { ...hidden, method: "post", path, request: { body: jsonBody(createBody) } },
      async (c) => {
        const request = {
          ...requestOf(c.req.valid("json")),
          idempotencyKey: c.req.header("idempotency-key"),
        };
        return c.json(
          connectionOf(await sandboxes.create(c.var.caller, request, c.var.signal), domain),
          201,
        );
      },
    );

    app.openapi({ ...hidden, method: "get", path, request: { query: listQuery } }, (c) => {
      const {
        state,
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
      const found = (order === "asc" ? all.reverse() : all).filter(
        (it) =>
          !nextToken || (order === "asc" ? cursorOf(it) > nextToken : cursorOf(it) < nextToken),
      );
      const last = found.length > limit ? found[limit - 1] : undefined;
      c.header("x-next-token", last && cursorOf(last));
      return c.json(found.slice(0, limit).map((sandbox) => detailOf(sandbox, domain)));
    });
  }

  const connectBody = jsonBody(z.object({ timeout: timeout.default(DEFAULT_TIMEOUT_SECONDS) }));
  for (const path of [
    "/sandboxes/{name}/connect",
    "/v2/sandboxes/{name}/connect",
    "/sandboxes/{name}/resume",
  ] as const) {
    app.openapi(
      { ...hidden, method: "post", path, request: { params, body: connectBody } },
      async (c) => {
        const ms = c.req.valid("json").timeout * 1000;
        return c.json(
          connectionOf(await sandboxes.extend(c.var.caller, c.req.valid("param").name, ms), domain),
        );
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

  const query = z.object({ start: seconds, end: seconds });
  app.openapi(
    { ...hidden, method: "get", path: "/sandboxes/{name}/metrics", request: { params, query } },
    async (c) => {
      const sample = await sandboxes.metrics(c.var.caller, c.req.valid("param").name, c.var.signal);
      // No history is kept: a range gets the present sample if it reaches the present.
      const now = Math.floor(clock.now() / 1000);
      const { start = 0, end = now } = c.req.valid("query");
      return c.json(sample && start <= now + 1 && end >= now - 5 ? [sampleOf(sample, now)] : []);
    },
  );
}

function sampleOf(sample: AgentMetrics, timestampUnix: number) {
  return {
    timestamp: instant(timestampUnix * 1000),
    timestampUnix,
    cpuCount: sample.cpu_count,
    cpuUsedPct: sample.cpu_used_pct,
    memUsed: sample.mem_used,
    memTotal: sample.mem_total,
    memCache: sample.mem_cache ?? 0,
    diskUsed: sample.disk_used,
    diskTotal: sample.disk_total,
  };
}
