// Serves the console on loopback.
//
// Any page in the user's browser can send requests here, a sandbox's among them. So every call needs
// the launch's token, which the page keeps in its own origin's storage: a cookie would also go to
// every other port of this host. The Host check stops a name that is made to resolve to loopback.

import { timingSafeEqual } from "node:crypto";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { ApiRefusal } from "../cli/sandbox/api-client.ts";
import { overviewOf } from "../cli/status.ts";
import { ApiError, hasStatus } from "../kube/transport.ts";
import { listenOn } from "../lib/address.ts";
import { randomHex, sha256 } from "../lib/digest.ts";
import { messageOf } from "../lib/errors.ts";
import { mirroringIn } from "../mirror/reports/one-namespace.ts";
import { mirrorStatus } from "../mirror/reports/survey.ts";
import { graphRoutes } from "./graphs.ts";
import { type ConsoleEnv, namespaceIn } from "./request.ts";
import { relayTerminal, sandboxRoutes } from "./sandboxes.ts";
import type { Session } from "./session.ts";
import { valkeyRoutes } from "./valkey.ts";
import type { MirrorView, OverviewView } from "./views.ts";

/** The page's files by name, gzipped and in base64. `scripts/build.ts` defines it. */
declare const CONSOLE_FILES: string;

const HOST = "127.0.0.1";
const PAGE = `<!doctype html><html lang="en"><meta charset="utf-8"><title>davit</title>
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<link rel="stylesheet" href="/app.css"><body><script type="module" src="/app.js"></script></html>`;

/** Returns the link that opens it. */
export function serveConsole(session: Session, port: number): string {
  const token = randomHex(24);
  const app = new Hono<ConsoleEnv>();
  const server = listenOn("--port", { host: HOST, port }, () =>
    Bun.serve({
      hostname: HOST,
      port,
      reusePort: false,
      idleTimeout: 0,
      websocket: relayTerminal,
      fetch: (request, server) => app.fetch(request, { server }),
    }),
  );
  const hosts = [HOST, "localhost"].map((host) => `${host}:${server.port}`);
  const isToken = (given = "") =>
    timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(token)));

  app.use(async (c, next) => {
    const { host = "", origin = `http://${host}` } = c.req.header();
    if (hosts.includes(host) && origin === `http://${host}`) return next();
    return c.json({ error: "The console serves only its own page." }, 403);
  });
  app.use(
    secureHeaders({
      contentSecurityPolicy: {
        defaultSrc: ["'self'"],
        // The terminal writes style sheets of its own.
        styleSrc: ["'self'", "'unsafe-inline'"],
        imgSrc: ["data:"],
        frameAncestors: ["'none'"],
      },
      strictTransportSecurity: false,
    }),
  );
  app.use("/api/*", async (c, next) => {
    // A browser cannot give a WebSocket a header of its own.
    if (isToken(c.req.header("x-console-token") ?? c.req.header("sec-websocket-protocol"))) {
      c.header("cache-control", "no-store");
      return next();
    }
    return c.json({ error: "Open the link that davit console printed." }, 401);
  });

  app.get("/", (c) => c.html(PAGE));
  for (const [name, bytes] of Object.entries<string>(JSON.parse(CONSOLE_FILES))) {
    const type = name.endsWith(".css") ? "text/css" : "text/javascript";
    const headers = { "content-type": type, "content-encoding": "gzip" };
    app.get(`/${name}`, (c) => c.body(Uint8Array.fromBase64(bytes), 200, headers));
  }
  app.get("/api/session", async (c) => c.json(await session.describe()));
  app.get("/api/overview", async (c) => c.json(await overview(session, namespaceIn(c))));
  app.get("/api/mirror", async (c) => c.json(await mirror(session, namespaceIn(c))));
  app.route("/api", sandboxRoutes(session));
  app.route("/api/valkey", valkeyRoutes(session));
  app.route("/api", graphRoutes(session));
  app.onError((error, c) => {
    const status = error instanceof ApiError || error instanceof ApiRefusal ? error.status : 0;
    return c.json({ error: messageOf(error) }, status === 403 || status === 404 ? status : 502);
  });
  return `http://${hosts[0]}/#token=${token}`;
}

async function overview(session: Session, namespace: string | undefined): Promise<OverviewView> {
  const config = await session.config();
  const { leader, problems, parts } = await overviewOf(session.kube, config, namespace);
  return {
    isLeaderless: leader === null && config.leaderElection,
    problems,
    parts: parts.map(({ part, summary }) => ({ part, summary })),
  };
}

async function mirror(session: Session, namespace: string | undefined): Promise<MirrorView> {
  const config = await session.config();
  try {
    return { ...(await mirrorStatus(session.kube, config, namespace)), isPartial: false };
  } catch (error) {
    if (!namespace || !hasStatus(error, 403)) throw error;
    const marks = await mirroringIn(session.kube, config, namespace);
    const sources = marks
      .filter(({ object }) => object)
      .map(({ kind, object, mirrorOf, problem }) => ({
        kind,
        source: mirrorOf ?? object,
        targets: mirrorOf ? [{ target: object, upToDate: !problem }] : [],
      }));
    const problems = marks.flatMap(({ kind, object: source, problem: message }) =>
      message ? [{ kind, source, reason: "Problem", message }] : [],
    );
    return { sources, problems, isPartial: true };
  }
}
