// The HTTP listener of both APIs: /v1 is the REST API, and the rest is E2B's.
import { Hono } from "hono";
import { listenOn } from "../../lib/address.ts";
import { sleep } from "../../lib/backoff.ts";
import { messageOf } from "../../lib/errors.ts";
import { Claimer } from "../claim/claimer.ts";
import { hashKey } from "../keys/key-secrets.ts";
import { Refusal } from "../refusal.ts";
import { endpointOf } from "../routing.ts";
import type { Services } from "../services.ts";
import { e2bRoutes, unsupportedE2bCall } from "./e2b.ts";
import { openApiDocument } from "./openapi.ts";
import { catalogRoutes } from "./rest-catalog.ts";
import { execRoutes } from "./rest-exec.ts";
import { logRoutes } from "./rest-logs.ts";
import { sandboxRoutes } from "./rest-sandboxes.ts";
import { terminalRoutes, terminalSocket } from "./rest-terminal.ts";
import { type Api, type Http, parseInput, type Route } from "./route.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const BODY_TIMEOUT_SECONDS = 30;
const DRAIN_MS = 10_000;
const LET_GO_MS = 3000;

const restRoutes = [
  ...sandboxRoutes,
  ...execRoutes,
  ...logRoutes,
  ...terminalRoutes,
  ...catalogRoutes,
];

export function serveApi(services: Services): { drain(): Promise<void> } {
  const closing = new AbortController();
  const api: Api = { ...services, claimer: new Claimer(services), closing: closing.signal };
  const app = new Hono<{ Bindings: Http["env"] }>();
  for (const prefix of ["", "/v1"]) {
    app.get(`${prefix}/ping`, (http) => http.json({ message: "pong" }));
    app.get(`${prefix}/openapi.json`, (http) => http.json(openApiDocument(restRoutes)));
  }
  for (const route of [...restRoutes, ...e2bRoutes])
    app.on(route.method, route.path, (http) => answer(api, route, http));
  app.notFound((http) => refuse(http, unknownRoute(http)));
  app.onError((error, http) => {
    if (error instanceof Refusal) return refuse(http, error);
    if (!http.req.raw.signal.aborted)
      services.context.log.warn({ err: error, path: http.req.path }, "A request failed");
    return refuse(http, new Refusal(503, "UNAVAILABLE", messageOf(error)));
  });

  const { tls } = endpointOf(services.context, services.settings, "api");
  const server = listenOn("api", services.context.config.listen.api, ({ host, port }) =>
    Bun.serve({
      hostname: host,
      port,
      tls,
      reusePort: false,
      idleTimeout: BODY_TIMEOUT_SECONDS,
      // Ours is the limit that answers, in the caller's own error format.
      maxRequestBodySize: Number.MAX_SAFE_INTEGER,
      fetch: (request, server) => app.fetch(request, { server }),
      websocket: terminalSocket,
    }),
  );

  return {
    async drain() {
      await Promise.race([server.stop(), sleep(DRAIN_MS)]);
      closing.abort(new Refusal(503, "UNAVAILABLE", "This replica is stopping. Try again."));
      await Promise.race([Promise.all([api.claimer.settled(), server.stop()]), sleep(LET_GO_MS)]);
    },
  };
}

async function answer(api: Api, route: Route, http: Http): Promise<Response> {
  // A stale view could still hold a key that was revoked.
  const problem = api.staleness() ?? (api.pools.synced ? undefined : api.notReady());
  if (problem) throw new Refusal(503, "UNAVAILABLE", `davit is not ready: ${problem}`);
  const key = http.req.header("agentbox-api-key") ?? http.req.header("x-api-key");
  const keyHash = key === undefined ? await route.keyHashOf?.(api, http) : hashKey(key);
  const caller = keyHash && api.keys.callerOf(keyHash);
  if (!caller) {
    const header = isRest(http) ? "AGENTBOX-API-KEY" : "X-API-KEY";
    throw new Refusal(
      401,
      "UNAUTHENTICATED",
      key ? "The API key is not valid." : `Send an API key in the header ${header}.`,
    );
  }
  const query = route.query && parseInput(route.query, http.req.query());
  const body = route.body && parseInput(route.body, await readJson(http.req.raw));
  // A claim may wait in silence for as long as its own timeout says.
  http.env.server.timeout(http.req.raw, 0);
  const signal = AbortSignal.any([http.req.raw.signal, api.closing]);
  const reply = await route.handle({
    api,
    http,
    caller,
    keyHash,
    query,
    body,
    name: http.req.param("name") ?? "",
    signal,
  });
  if (reply instanceof Response) return reply;
  return reply === undefined
    ? new Response(null, { status: 204 })
    : Response.json(reply, { status: route.status ?? 200 });
}

async function readJson(request: Request): Promise<unknown> {
  const tooLarge = () =>
    new Refusal(413, "TOO_LARGE", "The body is larger than the limit of 1 MiB.");
  if (Number(request.headers.get("content-length")) > MAX_BODY_BYTES) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body ?? []) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw tooLarge();
    chunks.push(chunk);
  }
  try {
    return size === 0 ? {} : JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw new Refusal(400, "INVALID_REQUEST", "The body is not valid JSON.");
  }
}

function isRest({ req }: Http): boolean {
  return req.path.startsWith("/v1/");
}

function unknownRoute(http: Http): Refusal {
  const { method, path } = http.req;
  if (/^\/v1\/(sandboxpools|sandbox-templates)\b/.test(path) && method !== "GET") {
    return new Refusal(
      405,
      "READ_ONLY",
      "Pools and templates are Kubernetes objects: change them with kubectl.",
    );
  }
  const unsupported = isRest(http) ? undefined : unsupportedE2bCall(path);
  return (
    unsupported ??
    new Refusal(404, "NO_SUCH_ROUTE", `There is no route ${method} ${path.slice(0, 200)}.`)
  );
}

function refuse(http: Http, { status, code, message }: Refusal): Response {
  if (isRest(http)) return Response.json({ error: message, errorCode: code }, { status });
  // The SDK would repeat a create that has already waited as long as it may.
  const headers: Record<string, string> = status === 429 ? { "should-retry": "false" } : {};
  return Response.json({ code: status, message }, { status, headers });
}
