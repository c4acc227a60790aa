// E2B's control API. A template is a pool.
import { z } from "zod";
import { ENVD_VERSION } from "../../agent/contract.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { durationMs } from "../../lib/duration.ts";
import { agentMetrics, hasAgent } from "../agent-client.ts";
import { poolTemplateOf } from "../kinds.ts";
import { deadlineChange, instant } from "../pod-changes.ts";
import { Refusal } from "../refusal.ts";
import type { SignedSandbox } from "../registry.ts";
import type { Sandbox } from "../sandbox.ts";
import { liveSandbox, maySee, namespaceFor, notFound, poolFor, runningSandbox } from "./access.ts";
import {
  createBody,
  DEFAULT_TIMEOUT_SECONDS,
  listQuery,
  parseMetadataFilter,
  refuseUnsupported,
  timeout,
} from "./e2b-schemas.ts";
import { COMPLETED } from "./rest-sandboxes.ts";
import { type Api, type Call, type Route, route } from "./route.ts";

/** The SDK gives up on a request after 60 s, and should hear why before that. */
const MAX_WAIT_MS = 55_000;
const NEVER = Date.parse("9999-12-31T00:00:00Z");
const anyReply = z.unknown();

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

export function unsupportedE2bCall(path: string): Refusal | undefined {
  const [, what] = UNSUPPORTED.find(([pattern]) => pattern.test(path)) ?? [];
  return what ? new Refusal(501, "UNSUPPORTED", `davit does not support ${what}.`) : undefined;
}

// Without `domain`, the SDK would make the sandbox's hosts under a third party's.
function summaryOf({ domain }: Api, { id, pool }: Sandbox) {
  return {
    sandboxID: id,
    templateID: pool,
    alias: pool,
    clientID: "davit",
    envdVersion: ENVD_VERSION,
    domain,
  };
}

function connectionOf(api: Api, sandbox: SignedSandbox) {
  const trafficAccessToken = sandbox.claim.access === "private" ? sandbox.trafficToken : undefined;
  return { ...summaryOf(api, sandbox), envdAccessToken: sandbox.token, trafficAccessToken };
}

function detailOf(api: Api, sandbox: Sandbox) {
  const { pod, claim, deadline, lastActive, idleTimeoutMs } = sandbox;
  const { limits, requests } = pod.spec.containers[0]?.resources ?? {};
  const amount = (name: string, unit: number): number =>
    Math.ceil((parseQuantity(limits?.[name] ?? requests?.[name] ?? 0) ?? 0) / unit);
  return {
    ...summaryOf(api, sandbox),
    state: "running",
    startedAt: instant(claim.claimedAt),
    endAt: instant(deadline ?? (idleTimeoutMs ? lastActive + idleTimeoutMs : NEVER)),
    cpuCount: amount("cpu", 1),
    memoryMB: amount("memory", 2 ** 20),
    diskSizeMB: amount("ephemeral-storage", 2 ** 20),
    metadata: claim.metadata,
  };
}

async function create({
  api,
  http,
  caller,
  body,
  signal,
}: Call<z.output<typeof createBody>>): Promise<unknown> {
  refuseUnsupported(body);
  // `namespace/pool` is how the admin key reaches beyond `default`.
  const [name = "", namespace] = body.templateID.split(/\/(.*)/s, 2).reverse();
  const pool = await poolFor(api, namespaceFor(caller, namespace), name);
  if (poolTemplateOf(pool, api.templates.get(pool.spec.templateName ?? ""))?.agent === "None") {
    throw new Refusal(
      400,
      "NO_AGENT",
      `The pool ${name} has agent: None, and the E2B SDK needs an agent.`,
    );
  }
  const sandbox = await api.claimer.claim(
    {
      caller,
      pool,
      access: body.network?.allowPublicTraffic === false ? "private" : "public",
      internet: body.allow_internet_access !== false,
      metadata: body.metadata ?? undefined,
      envVars: body.envVars ?? undefined,
      lifetimeMs: body.timeout * 1000,
      startupTimeoutMs: Math.min(MAX_WAIT_MS, durationMs(pool.spec.startupTimeout)),
      idempotencyKey: http.req.header("idempotency-key"),
    },
    signal,
  );
  return connectionOf(api, sandbox);
}

function list(
  { api, caller, query }: Call<undefined, z.output<typeof listQuery>>,
  defaultLimit: number,
): Response {
  const {
    state = "running",
    template,
    startedAfter,
    order,
    limit = defaultLimit,
    nextToken,
  } = query;
  const wanted = parseMetadataFilter(query.metadata ?? "");
  const after = startedAfter === undefined ? 0 : Date.parse(startedAfter);
  const direction = order === "asc" ? 1 : -1;
  // A position in the order, not an offset, so that pages hold while sandboxes come and go.
  const cursorOf = ({ claim, id }: Sandbox): string =>
    `${String(claim.claimedAt).padStart(16, "0")}-${id}`;
  const compare = (a: string, b: string): number => direction * (Number(a > b) - Number(a < b));
  const found = (state.includes("running") ? api.registry.list() : [])
    .filter(
      (it) => it.phase === "running" && maySee(caller, it.namespace) && it.claim.claimedAt >= after,
    )
    .filter((it) => !template || template === it.pool || template === `${it.namespace}/${it.pool}`)
    .filter((it) => wanted.every(([key, value]) => it.claim.metadata[key] === value))
    .filter((it) => !nextToken || compare(cursorOf(it), nextToken) > 0)
    .sort((a, b) => compare(cursorOf(a), cursorOf(b)));
  const last = found.length > limit ? found[limit - 1] : undefined;
  const headers: Record<string, string> = last ? { "x-next-token": cursorOf(last) } : {};
  return Response.json(
    found.slice(0, limit).map((sandbox) => detailOf(api, sandbox)),
    { headers },
  );
}

async function moveDeadline(
  call: Call,
  to: (sandbox: Sandbox) => number | undefined,
): Promise<SignedSandbox> {
  const sandbox = await runningSandbox(call);
  const updated = await call.api.writer.update(sandbox, (current) => {
    const deadline = current.ending ? undefined : to(current);
    return deadline === undefined ? undefined : deadlineChange(deadline);
  });
  if (!updated || updated.ending) throw notFound(call.name, updated);
  return sandbox;
}

function connectRoute(path: string): Route {
  return route({
    method: "POST",
    path,
    summary: "Connect. It only ever extends the sandbox's life.",
    body: z.object({ timeout: timeout.default(DEFAULT_TIMEOUT_SECONDS) }),
    reply: anyReply,
    async handle(call) {
      const wanted = Date.now() + call.body.timeout * 1000;
      const sandbox = await moveDeadline(call, ({ deadline }) =>
        deadline !== undefined && deadline < wanted ? wanted : undefined,
      );
      return connectionOf(call.api, sandbox);
    },
  });
}

async function metrics(call: Call<undefined, { start?: number; end?: number }>): Promise<unknown> {
  const { pod, token } = await runningSandbox(call);
  if (!hasAgent(pod))
    throw new Refusal(400, "NO_AGENT", "Metrics come from the agent, and this sandbox has none.");
  const sample = await agentMetrics(pod, token, call.signal);
  // No history is kept: a range gets the present sample if it reaches the present.
  const now = Math.floor(Date.now() / 1000);
  const { start = 0, end = now } = call.query;
  if (!sample || start > now + 1 || end < now - 5) return [];
  return [
    {
      timestamp: instant(now * 1000),
      timestampUnix: now,
      cpuCount: sample.cpu_count,
      cpuUsedPct: sample.cpu_used_pct,
      memUsed: sample.mem_used,
      memTotal: sample.mem_total,
      memCache: sample.mem_cache ?? 0,
      diskUsed: sample.disk_used,
      diskTotal: sample.disk_total,
    },
  ];
}

const seconds = z.coerce.number<string>().optional();

export const e2bRoutes: readonly Route[] = [
  ...["/sandboxes", "/v2/sandboxes"].map((path) =>
    route({
      method: "POST",
      path,
      summary: "Create.",
      status: 201,
      body: createBody,
      reply: anyReply,
      handle: create,
    }),
  ),
  route({
    method: "GET",
    path: "/sandboxes",
    summary: "List, unpaged.",
    query: listQuery,
    handle: (call) => list(call, Number.POSITIVE_INFINITY),
  }),
  route({
    method: "GET",
    path: "/v2/sandboxes",
    summary: "List.",
    query: listQuery,
    handle: (call) => list(call, 100),
  }),
  ...["/sandboxes/:name/connect", "/v2/sandboxes/:name/connect", "/sandboxes/:name/resume"].map(
    connectRoute,
  ),
  route({
    method: "GET",
    path: "/sandboxes/:name",
    summary: "Get.",
    reply: anyReply,
    async handle(call) {
      const sandbox = await liveSandbox(call);
      return { ...detailOf(call.api, sandbox), ...connectionOf(call.api, sandbox) };
    },
  }),
  route({
    method: "DELETE",
    path: "/sandboxes/:name",
    summary: "Kill.",
    handle: async (call) => call.api.writer.release(await liveSandbox(call), COMPLETED),
  }),
  route({
    method: "POST",
    path: "/sandboxes/:name/timeout",
    summary: "Set the deadline, in seconds from now.",
    body: z.object({ timeout }),
    handle: async (call) =>
      void (await moveDeadline(call, () => Date.now() + call.body.timeout * 1000)),
  }),
  route({
    method: "GET",
    path: "/sandboxes/:name/metrics",
    summary: "Get the present use of CPU, memory and disk.",
    query: z.object({ start: seconds, end: seconds }),
    reply: anyReply,
    handle: metrics,
  }),
];
