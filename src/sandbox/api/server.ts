// The HTTP listener of both APIs: /v1 is the REST API, and the rest is E2B's.

import type { Context as HonoContext, MiddlewareHandler } from "hono";
import { except } from "hono/combine";
import type { App } from "../../http/app.ts";
import { createApp, receiveBody, requireKey } from "../../http/app.ts";
import { RequestError } from "../../http/errors.ts";
import type { HttpListener } from "../../http/listener.ts";
import { listen } from "../../http/listener.ts";
import type { ListenAddress } from "../../router/protocol.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Context } from "../../runtime/part.ts";
import { version } from "../../version.ts";
import { addE2bObservationRoutes } from "./e2b/observation.ts";
import { addE2bRoutes, unsupportedE2bCall } from "./e2b/routes.ts";
import { addE2bSnapshotRoutes } from "./e2b/snapshots.ts";
import { addE2bTemplateRoutes, UPLOAD_PATH } from "./e2b/templates.ts";
import { addE2bVolumeRoutes, VOLUME_CONTENT_PATH } from "./e2b/volumes.ts";
import { addCatalogRoutes } from "./rest/catalog.ts";
import { addContainerRoutes } from "./rest/containers.ts";
import { addFileRoutes } from "./rest/files.ts";
import { addHistoryRoutes } from "./rest/history.ts";
import { addSandboxRoutes } from "./rest/sandboxes.ts";
import { addSnapshotRoutes } from "./rest/snapshots.ts";
import {
  addTerminalRoutes,
  TERMINAL_PATH,
  terminalSocket,
  terminalTokenLogin,
} from "./rest/terminal.ts";
import type { ApiServices } from "./shared.ts";
import { requestErrorOf } from "./shared.ts";

const REST_PATHS = [
  "sandboxes",
  "snapshots",
  "sandboxpools",
  "sandbox-templates",
  "auth",
  "history",
  "usage",
].map((name) => `/v1/${name}/*`);
const E2B_PATHS = [
  "/sandboxes/*",
  "/v2/sandboxes/*",
  "/snapshots",
  "/volumes/*",
  "/templates/*",
  "/v2/templates/*",
  "/v3/templates",
];

export function serveApi(
  { log, clock }: Context,
  address: ListenAddress,
  services: ApiServices,
): HttpListener {
  return listen(createApi(services, log), clock, {
    ...address,
    name: "api",
    websocket: terminalSocket,
  });
}

export function createApi(services: ApiServices, log: Logger): App {
  const app = createApp();
  const fit: MiddlewareHandler = (_, next) => {
    if (services.isFit()) return next();
    throw new RequestError(503, "UNAVAILABLE", "davit is not ready. Its /readyz says why.");
  };
  for (const path of [...REST_PATHS, ...E2B_PATHS]) app.use(path, fit);
  app.use(TERMINAL_PATH, terminalTokenLogin(services));
  const isUpload = ({ req }: HonoContext) => req.method === "PUT" && req.path.endsWith("/file");
  for (const path of REST_PATHS)
    app.use(path, requireKey(services.keys, "AGENTBOX-API-KEY"), except(isUpload, receiveBody));
  for (const path of E2B_PATHS) app.use(path, requireKey(services.keys, "X-API-KEY"), receiveBody);
  for (const path of [UPLOAD_PATH, VOLUME_CONTENT_PATH]) app.use(path, fit);

  addSandboxRoutes(app, services, log);
  addSnapshotRoutes(app, services, log);
  addContainerRoutes(app, services);
  addTerminalRoutes(app, services, log);
  addCatalogRoutes(app, services);
  addFileRoutes(app, services);
  addHistoryRoutes(app, services);
  addE2bObservationRoutes(app, services);
  addE2bRoutes(app, services);
  addE2bSnapshotRoutes(app, services, log);
  addE2bTemplateRoutes(app, services);
  addE2bVolumeRoutes(app, services);
  const scheme = { type: "apiKey", in: "header", name: "AGENTBOX-API-KEY" } as const;
  app.openAPIRegistry.registerComponent("securitySchemes", "apiKey", scheme);
  // Balancers check `/`, and want 200.
  app.get("/", (c) => c.json({ message: "ok" }));
  for (const prefix of ["", "/v1"]) {
    app.get(`${prefix}/ping`, (c) => c.json({ message: "pong" }));
    app.doc(`${prefix}/openapi.json`, {
      openapi: "3.0.3",
      info: { title: "davit sandboxes", version },
      security: [{ apiKey: [] }],
    });
  }

  app.notFound((c) => refuse(c, unknownRoute(c)));
  // Nobody reads the answer to a caller that has hung up.
  app.onError((error, c) =>
    c.env.request.signal.aborted ? c.body(null, 503) : refuse(c, requestErrorOf(error, log)),
  );
  return app;
}

function isRest({ req }: HonoContext): boolean {
  return req.path.startsWith("/v1/");
}

function unknownRoute(c: HonoContext): RequestError {
  const { method, path } = c.req;
  if (/^\/v1\/(sandboxpools|sandbox-templates)\b/.test(path) && method !== "GET")
    return new RequestError(
      405,
      "READ_ONLY",
      "Pools and templates are Kubernetes objects: change them with kubectl.",
    );
  const unsupported = isRest(c) ? undefined : unsupportedE2bCall(path);
  return (
    unsupported ??
    new RequestError(404, "NO_SUCH_ROUTE", `There is no route ${method} ${path.slice(0, 200)}.`)
  );
}

function refuse(c: HonoContext, { status, code, message }: RequestError): Response {
  if (isRest(c)) return c.json({ error: message, errorCode: code }, status);
  // The SDK would repeat a create that has already waited as long as it may.
  return c.json(
    { code: status, message },
    status,
    status === 429 ? { "should-retry": "false" } : {},
  );
}
