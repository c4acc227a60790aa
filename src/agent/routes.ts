import { checkSignature, type Identity, isSameSecret } from "./access.ts";
import { AGENT_CALLS, CALLS_HEADER } from "./contract.ts";
import { control, isControlPath } from "./control.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { measure } from "./metrics.ts";
import { processService } from "./processes/process-service.ts";
import { call, connectError, type Method } from "./protocol/connect.ts";
import { Failure, toFailure } from "./protocol/failure.ts";
import type { Session } from "./session.ts";

const RPC_PATH = /^\/(process\.Process|filesystem\.Filesystem)\//;

const PREFLIGHT = {
  "access-control-allow-origin": "*",
  "access-control-allow-methods": "GET, HEAD, POST",
  "access-control-allow-headers": "*",
  "access-control-max-age": "7200",
};

async function methodAt(path: string): Promise<Method | undefined> {
  const [, service, name = ""] = /^\/([^/]+)\/(.+)$/.exec(path) ?? [];
  let methods: Record<string, Method> = {};
  if (service === "process.Process") methods = processService;
  else if (service === "filesystem.Filesystem")
    methods = (await import("./files/filesystem-service.ts")).filesystemService;
  return Object.hasOwn(methods, name) ? methods[name] : undefined;
}

export function createHandler(lifecycle: Lifecycle, identity: Identity) {
  async function route(request: Request, url: URL): Promise<Response> {
    const path = url.pathname;
    if (path === "/health")
      return new Response(null, { status: 204, headers: { [CALLS_HEADER]: AGENT_CALLS.join() } });
    // A signed URL is meant for a browser, and no cookie opens anything here.
    if (path === "/files" && request.method === "OPTIONS")
      return new Response(null, { status: 204, headers: PREFLIGHT });
    if (request.method === "POST" && isControlPath(path))
      return control(path, request, lifecycle, identity);
    const { session } = lifecycle;
    if (!session) throw new Failure("unauthenticated", "the agent has no sandbox yet");
    authorize(request, url, session.settings.accessToken);
    const response = await serve(request, url, session);
    if (url.searchParams.has("signature")) response.headers.set("access-control-allow-origin", "*");
    return response;
  }

  return async (request: Request): Promise<Response> => {
    const url = new URL(request.url, "http://agent");
    try {
      return await route(request, url);
    } catch (error) {
      const failure = toFailure(error);
      if (RPC_PATH.test(url.pathname)) return connectError(failure);
      const { status, message } = failure;
      return Response.json({ code: status, message }, { status });
    }
  };
}

function authorize(request: Request, { pathname, searchParams }: URL, token: string): void {
  if (isSameSecret(request.headers.get("x-access-token") ?? "", token)) return;
  if (pathname !== "/files" || !searchParams.has("signature")) {
    throw new Failure("unauthenticated", "X-Access-Token is missing or wrong");
  }
  const operation = request.method === "POST" ? "write" : "read";
  checkSignature(searchParams, operation, token, Date.now() / 1000);
}

async function serve(request: Request, url: URL, session: Session): Promise<Response> {
  const path = url.searchParams.get("path") ?? "";
  const caller = () => session.caller(url.searchParams.get("username") ?? "");
  const route = `${request.method} ${url.pathname}`;
  // What handles files is loaded on first use, so that an idle agent does not pay for it.
  switch (route) {
    case "GET /files":
    case "HEAD /files":
      return (await import("./files/download.ts")).download(path, caller());
    case "POST /files":
      return (await import("./files/upload.ts")).upload(request, path, caller());
    case "GET /envs":
      return Response.json(session.settings.envVars);
    case "GET /history":
      return Response.json(session.history);
    case "GET /usage":
      return Response.json(session.history.usage);
    case "GET /metrics":
      return Response.json(await measure());
  }
  if (url.pathname.startsWith("/volume/"))
    return (await import("./files/volume.ts")).serveVolume(request, url);
  const method = request.method === "POST" ? await methodAt(url.pathname) : undefined;
  if (method) return call(method, request, session);
  const code = RPC_PATH.test(url.pathname) ? "unimplemented" : "not_found";
  throw new Failure(code, `the agent does not serve ${route}`);
}
