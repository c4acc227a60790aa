// Claiming, listing and releasing sandboxes.
import { z } from "zod";
import { isPodReady } from "../../kube/builtin.ts";
import { duration, durationMs } from "../../lib/duration.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import { ANNOTATION } from "../marks.ts";
import { activityChange, deadlineChange, instant } from "../pod-changes.ts";
import { type Ending, imagesOf, type Sandbox } from "../sandbox.ts";
import { knownSandbox, liveSandbox, maySee, namespaceFor, notFound, poolFor } from "./access.ts";
import { type Api, boundedText, envVars, metadata, route, wholeNumber } from "./route.ts";

const MAX_STARTUP_MS = 3_600_000;
const MAX_TIMEOUT_MS = 366 * 86_400_000;

export const COMPLETED: Ending = {
  status: "Completed",
  reason: "Completed",
  message: "Its owner ended it.",
};

const timeout = z
  .union(
    [z.literal("0"), duration.refine((text) => durationMs(text) <= MAX_TIMEOUT_MS)],
    "must be 0, or a duration such as 30m of at most a year",
  )
  .describe("A duration such as 30m. 0 is none.");
const textMap = z.record(z.string(), z.string());

const sandboxView = z.object({
  sandboxId: z.string(),
  namespace: z.string(),
  poolName: z.string(),
  podName: z.string(),
  nodeName: z.string().optional(),
  status: z.enum(["Starting", "Running", "Completed", "Released", "Canceled", "Failed"]),
  claimedAt: z.string(),
  lastActiveAt: z.string().describe("As last recorded, which may be up to a minute behind."),
  idleTimeout: z.string().optional(),
  deadline: z.string().optional(),
  containerImages: textMap,
  metadata: textMap,
  endpoints: z
    .record(z.string(), z.object({ url: z.string() }))
    .describe("One for each port that the template declares."),
  accessToken: z
    .string()
    .optional()
    .describe("Opens this sandbox alone, in the header X-Access-Token."),
  terminatedAt: z.string().optional(),
  failureReason: z.string().optional(),
  failureMessage: z.string().optional(),
  exitCode: z.int().optional(),
});

export type SandboxView = z.output<typeof sandboxView>;

/** The fields stand twice: some clients read them at the top, and others under `sandbox`. */
const sandboxReply = sandboxView.extend({ sandbox: sandboxView });

function viewOf({ domain, settings }: Api, sandbox: Sandbox): SandboxView {
  const { id, namespace, pool, pod, claim, phase, ending, deadline, lastActive } = sandbox;
  const scheme = settings.tls.gateway ? "https" : "http";
  const ports = pod.spec.containers.flatMap((container) => container.ports ?? []);
  const endpoints = ports.map(({ name, containerPort }) => [
    name ?? String(containerPort),
    { url: `${scheme}://${containerPort}-${id}.${domain}` },
  ]);
  const failure = ending?.status === "Failed" ? ending : undefined;
  return {
    sandboxId: id,
    namespace,
    poolName: pool,
    podName: pod.metadata.name,
    nodeName: pod.spec.nodeName,
    status: ending?.status ?? (phase === "starting" ? "Starting" : "Running"),
    claimedAt: instant(claim.claimedAt),
    lastActiveAt: instant(lastActive),
    idleTimeout: pod.metadata.annotations?.[ANNOTATION.idleTimeout],
    deadline: deadline === undefined ? undefined : instant(deadline),
    containerImages: imagesOf(pod),
    metadata: claim.metadata,
    endpoints: Object.fromEntries(endpoints),
    terminatedAt: ending?.at === undefined ? undefined : instant(ending.at),
    failureReason: failure?.reason,
    failureMessage: failure?.message,
    exitCode: failure?.exitCode,
  };
}

function replyOf(api: Api, sandbox: Sandbox & { token?: string }): z.output<typeof sandboxReply> {
  const view = { ...viewOf(api, sandbox), accessToken: sandbox.ending ? undefined : sandbox.token };
  return { ...view, sandbox: view };
}

export const sandboxRoutes = [
  route({
    method: "POST",
    path: "/v1/sandboxes",
    summary: "Claim a sandbox. The reply comes once it is routable.",
    status: 201,
    query: z.object({ namespace: dnsLabel.optional() }),
    body: z.strictObject({
      poolName: z.string().min(1).max(253),
      namespace: dnsLabel.optional().describe("For the admin key. Defaults to `default`."),
      image: z.string().max(512).optional().describe("Another image for the first container."),
      containerImages: boundedText(16).optional().describe("Other images, by container name."),
      labels: boundedText(16).optional(),
      annotations: boundedText(32).optional(),
      metadata: metadata.optional(),
      envVars: envVars.optional().describe("For the commands that the agent runs."),
      startupTimeout: duration
        .refine(
          (text) => durationMs(text) > 0 && durationMs(text) <= MAX_STARTUP_MS,
          "must be more than 0s and at most 1h",
        )
        .optional(),
      idleTimeout: timeout.optional(),
      access: z
        .enum(["private", "public"])
        .default("private")
        .describe("public opens the sandbox's own ports to anyone who knows its id."),
      allowInternetAccess: z.boolean().default(true),
    }),
    reply: sandboxReply,
    async handle({ api, http, caller, query, body, signal }) {
      const pool = await poolFor(
        api,
        namespaceFor(caller, body.namespace ?? query.namespace),
        body.poolName,
      );
      const startupTimeoutMs =
        body.startupTimeout === undefined ? undefined : durationMs(body.startupTimeout);
      const idempotencyKey = http.req.header("idempotency-key");
      const request = {
        ...body,
        caller,
        pool,
        internet: body.allowInternetAccess,
        startupTimeoutMs,
        idempotencyKey,
      };
      return replyOf(api, await api.claimer.claim(request, signal));
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxes",
    summary: "List sandboxes, newest first.",
    query: z.object({
      namespace: z
        .string()
        .optional()
        .describe("For the admin key, which otherwise lists all namespaces."),
      poolName: z.string().optional(),
      status: z
        .string()
        .optional()
        .describe("Statuses, with commas between. Defaults to Starting,Running."),
      limit: wholeNumber(1, 1000).default(20),
      offset: wholeNumber(0, 1e9).default(0),
    }),
    reply: z.object({
      items: z.array(sandboxView),
      total: z.int(),
      limit: z.int(),
      offset: z.int(),
    }),
    handle({
      api,
      caller,
      query: { namespace, poolName, status = "starting,running", limit, offset },
    }) {
      if (namespace) namespaceFor(caller, namespace);
      const statuses = status.toLowerCase().split(",");
      const found = [...api.registry.list(), ...api.registry.listEnded()]
        .filter(
          (it) => maySee(caller, it.namespace) && it.namespace === (namespace ?? it.namespace),
        )
        .filter(
          (it) =>
            it.pool === (poolName ?? it.pool) &&
            statuses.includes(it.ending?.status.toLowerCase() ?? it.phase),
        )
        .sort((a, b) => b.claim.claimedAt - a.claim.claimedAt || (a.id < b.id ? -1 : 1));
      return {
        items: found.slice(offset, offset + limit).map((it) => viewOf(api, it)),
        total: found.length,
        limit,
        offset,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxes/:name",
    summary: "Get a sandbox. One that failed lately says why; one that was released is not found.",
    reply: sandboxReply,
    async handle(call) {
      const sandbox = await knownSandbox(call);
      if (!sandbox || (sandbox.ending && sandbox.ending.status !== "Failed"))
        throw notFound(call.name, sandbox);
      return replyOf(call.api, sandbox);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/sandboxes/:name",
    summary: "Release a sandbox. It is unroutable once this returns.",
    status: 202,
    reply: sandboxView
      .pick({ sandboxId: true, namespace: true, poolName: true, podName: true })
      .extend({ status: z.literal("Stopping") }),
    async handle(call) {
      const sandbox = await liveSandbox(call);
      await call.api.writer.release(sandbox, COMPLETED);
      const { id: sandboxId, namespace, pool: poolName, pod } = sandbox;
      return {
        sandboxId,
        namespace,
        poolName,
        podName: pod.metadata.name,
        status: "Stopping" as const,
      };
    },
  }),
  route({
    method: "PUT",
    path: "/v1/sandboxes/:name/timeout",
    summary: "Set the idle timeout, counted from now. Of a sandbox with a deadline, move that.",
    status: 204,
    body: z.strictObject({ timeout }),
    async handle(call) {
      const { timeout } = call.body;
      const updated = await call.api.writer.update(await liveSandbox(call), (sandbox) => {
        const now = Date.now();
        if (sandbox.ending) return undefined;
        if (sandbox.deadline !== undefined && durationMs(timeout) > 0)
          return deadlineChange(now + durationMs(timeout));
        const annotations = {
          ...activityChange(sandbox, now)?.annotations,
          [ANNOTATION.idleTimeout]: timeout,
          [ANNOTATION.deadline]: null,
        };
        return { annotations };
      });
      if (!updated || updated.ending) throw notFound(call.name, updated);
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxes/:name/is_ready",
    summary: "200 if the sandbox runs and its Pod is ready, and otherwise 503.",
    reply: z.object({ sandboxId: z.string(), ready: z.boolean() }),
    async handle(call) {
      const { id, phase, pod } = await liveSandbox(call);
      const ready = phase === "running" && isPodReady(pod);
      return Response.json({ sandboxId: id, ready }, { status: ready ? 200 : 503 });
    },
  }),
];
