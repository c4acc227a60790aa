// Claiming, listing and releasing sandboxes.

import { z } from "zod";
import type { App } from "../../../http/app.ts";
import { json, jsonBody, wholeNumber } from "../../../http/app.ts";
import { instant } from "../../../lib/clock.ts";
import { durationMs } from "../../../lib/duration.ts";
import { duration } from "../../../runtime/kinds/fields.ts";
import { dnsLabel } from "../../../runtime/kinds/names.ts";
import type { Logger } from "../../../runtime/log.ts";
import { sandboxNotFound } from "../../model/errors.ts";
import type { Sandbox } from "../../model/sandbox.ts";
import { statusOf } from "../../model/sandbox.ts";
import { pageOf } from "../paging.ts";
import type { ApiServices } from "../shared.ts";
import { boundedText, envVars, metadata, params } from "../shared.ts";
import { commonFilters, STATUSES, statusList, timeOrDuration } from "./filters.ts";
import { withProgress } from "./progress.ts";
import { replies } from "./replies.ts";

const MAX_STARTUP_MS = 3_600_000;
const MAX_TIMEOUT_MS = 366 * 86_400_000;

export const timeout = z
  .union(
    [z.literal("0"), duration.refine((text) => durationMs(text) <= MAX_TIMEOUT_MS)],
    "must be 0, or a duration such as 30m of at most a year",
  )
  .describe("A duration such as 30m. 0 is none.");
const textMap = z.record(z.string(), z.string());

export const sandboxView = z.object({
  sandboxId: z.string(),
  namespace: z.string(),
  poolName: z.string(),
  podName: z.string(),
  nodeName: z.string().optional(),
  status: z.enum(STATUSES),
  key: z.string().describe("The id of the tenant key that claimed it, or admin."),
  keyName: z.string().optional().describe("In a list."),
  template: z.string().optional().describe("The built template or snapshot that it began as."),
  nodeLost: z.boolean().optional().describe("Its node has stopped reporting, and may come back."),
  claimedAt: z.string(),
  lastActiveAt: z.string().describe("As last recorded, which may be up to a minute behind."),
  idleTimeout: z.string().optional(),
  deadline: z.string().optional(),
  containerImages: textMap,
  metadata: textMap,
  endpoints: z
    .record(z.string(), z.object({ url: z.string() }))
    .describe("One for each port that the template declares."),
  portUrl: z.string().describe("The address of any port, with {port} in its place."),
  accessToken: z
    .string()
    .optional()
    .describe("Opens this sandbox alone, in the header X-Access-Token."),
  autoPause: z.boolean().optional(),
  autoResume: z.boolean().optional(),
  pausedAt: z.string().optional(),
  pauseKeeps: z
    .enum(["Memory", "Files"])
    .optional()
    .describe("Memory means that its processes will go on."),
  pauseProblem: z.string().optional().describe("Why its files have not gone to storage."),
  expiresAt: z.string().optional().describe("When the paused sandbox is deleted."),
  terminatedAt: z.string().optional(),
  failureReason: z.string().optional(),
  failureMessage: z.string().optional(),
  exitCode: z.int().optional(),
});

export type SandboxView = z.output<typeof sandboxView>;

/** The fields stand twice: some clients read them at the top, and others under `sandbox`. */
export const sandboxReply = sandboxView.extend({ sandbox: sandboxView });

const createBody = z
  .strictObject({
    poolName: z.string().min(1).max(253).optional().describe("Or use snapshot."),
    snapshot: z
      .string()
      .min(1)
      .max(128)
      .optional()
      .describe("The id or name of a snapshot to start from, in its own pool."),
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
    autoPause: z.boolean().optional().describe("Its idle timeout pauses it, and does not end it."),
    autoResume: z
      .boolean()
      .optional()
      .describe("While it is paused, a request for one of its ports resumes it."),
  })
  .refine(({ poolName, snapshot }) => !poolName !== !snapshot, {
    path: ["poolName"],
    error: "is required, or else snapshot, and not both",
  });

const listQuery = z.object({
  ...commonFilters,
  status: statusList.prefault("Starting,Running,Paused"),
  deadlineBefore: timeOrDuration(1).optional().describe("A time, or a duration from now."),
  limit: wholeNumber(1, 1000).default(20),
  nextToken: z.string().optional().describe("From the page before."),
  offset: wholeNumber(0, 1e9)
    .default(0)
    .describe("Unlike nextToken, it slips as the list changes."),
});

const listReply = z.object({
  items: z.array(sandboxView),
  total: z.int(),
  limit: z.int(),
  offset: z.int(),
  nextToken: z.string().optional().describe("Absent on the last page."),
});
const releaseReply = sandboxView
  .pick({ sandboxId: true, namespace: true, poolName: true, podName: true })
  .extend({ status: z.literal("Stopping") });
const readiness = z.object({ sandboxId: z.string(), ready: z.boolean() });

function namesOf({ id, namespace, pool, placement }: Sandbox) {
  return { sandboxId: id, namespace, poolName: pool, podName: placement?.name ?? "" };
}

function viewOf(sandbox: Sandbox, { scheme, domain }: ApiServices["gateway"]): SandboxView {
  const { id, placement, ending, deadline, policy } = sandbox;
  const pause = ending ? undefined : sandbox.pause;
  const urlOf = (port: number | string) => `${scheme}://${port}-${id}.${domain}`;
  const endpoints = placement?.ports.map(({ name, port }) => [
    name ?? String(port),
    { url: urlOf(port) },
  ]);
  const failure = ending?.status === "Failed" ? ending : undefined;
  return {
    ...namesOf(sandbox),
    nodeName: placement?.node,
    status: statusOf(sandbox),
    key: sandbox.owner ?? "admin",
    template: sandbox.options.template,
    nodeLost: placement?.isNodeLost || undefined,
    claimedAt: instant(sandbox.createdAt),
    lastActiveAt: instant(sandbox.lastActive),
    idleTimeout: sandbox.idleTimeout,
    deadline: deadline === undefined ? undefined : instant(deadline),
    containerImages: placement?.images ?? {},
    metadata: sandbox.metadata,
    endpoints: Object.fromEntries(endpoints ?? []),
    portUrl: urlOf("{port}"),
    autoPause: policy.autoPause && true,
    autoResume: policy.autoResume,
    pausedAt: pause && instant(pause.at),
    pauseKeeps: pause && (pause.hasMemory ? "Memory" : "Files"),
    pauseProblem: pause?.problem,
    expiresAt: pause?.expiresAt === undefined ? undefined : instant(pause.expiresAt),
    terminatedAt: ending?.at === undefined ? undefined : instant(ending.at),
    failureReason: failure?.reason,
    failureMessage: failure?.message,
    exitCode: failure?.exitCode,
  };
}

export function replyOf(
  sandbox: Sandbox,
  gateway: ApiServices["gateway"],
): z.output<typeof sandboxReply> {
  const view = {
    ...viewOf(sandbox, gateway),
    accessToken: sandbox.ending ? undefined : sandbox.tokens?.token,
  };
  return { ...view, sandbox: view };
}

export function addSandboxRoutes(
  app: App,
  { sandboxes, snapshots, gateway, keys, clock }: ApiServices,
  log: Logger,
): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/sandboxes",
      summary: "Claim a sandbox. The reply comes once it is routable.",
      request: { query: z.object({ namespace: dnsLabel.optional() }), body: jsonBody(createBody) },
      responses: replies({ 201: json(sandboxReply) }),
    },
    async (c) => {
      const body = c.req.valid("json");
      const request = {
        ...body,
        pool: body.poolName ?? "",
        policy: {
          autoPause: body.autoPause ? ("memory" as const) : undefined,
          autoResume: body.autoResume,
        },
        namespace: body.namespace ?? c.req.valid("query").namespace,
        internet: body.allowInternetAccess,
        startupTimeoutMs: body.startupTimeout ? durationMs(body.startupTimeout) : undefined,
        idempotencyKey: c.req.header("idempotency-key"),
      };
      const { caller, signal } = c.var;
      const { snapshot, namespace } = request;
      if (!snapshot)
        return c.json(replyOf(await sandboxes.create(caller, request, signal), gateway), 201);
      return withProgress(c, 201, log, async (onProgress) =>
        replyOf(
          await snapshots.start(caller, { snapshot, namespace }, request, signal, onProgress),
          gateway,
        ),
      );
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes",
      summary: "List sandboxes, newest first.",
      request: { query: listQuery },
      responses: replies({ 200: json(listReply) }),
    },
    (c) => {
      const {
        namespace,
        poolName: pool,
        status,
        limit,
        offset,
        nextToken,
        ...more
      } = c.req.valid("query");
      const found = sandboxes.list(c.var.caller, {
        namespace: namespace || undefined,
        pool,
        statuses: status,
        key: more.key,
        metadata: more.metadata,
        deadlineBefore: more.deadlineBefore?.(clock.now()),
      });
      const page = pageOf(found.slice(offset), { limit, nextToken });
      const items = page.items.map((it) => ({
        ...viewOf(it, gateway),
        keyName: keys.nameOf(it.owner),
      }));
      return c.json({ items, total: found.length, limit, offset, nextToken: page.next }, 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}",
      summary:
        "Get a sandbox. One that failed lately says why; one that was released is not found.",
      request: { params },
      responses: replies({ 200: json(sandboxReply) }),
    },
    async (c) => {
      const sandbox = await sandboxes.find(c.var.caller, c.req.valid("param").name);
      if (sandbox.ending && sandbox.ending.status !== "Failed")
        throw sandboxNotFound(sandbox.id, sandbox.ending);
      return c.json(replyOf(sandbox, gateway), 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/sandboxes/{name}",
      summary: "Release a sandbox. It is unroutable once this returns.",
      request: { params },
      responses: replies({ 202: json(releaseReply) }),
    },
    async (c) => {
      const sandbox = await sandboxes.end(c.var.caller, c.req.valid("param").name);
      return c.json({ ...namesOf(sandbox), status: "Stopping" as const }, 202);
    },
  );

  app.openapi(
    {
      method: "put",
      path: "/v1/sandboxes/{name}/timeout",
      summary: "Set the idle timeout, counted from now. Of a sandbox with a deadline, move that.",
      request: { params, body: jsonBody(z.strictObject({ timeout })) },
      responses: replies({ 204: { description: "Success" } }),
    },
    async (c) => {
      await sandboxes.setIdleTimeout(
        c.var.caller,
        c.req.valid("param").name,
        c.req.valid("json").timeout,
      );
      return c.body(null, 204);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/sandboxes/{name}/is_ready",
      summary: "200 if the sandbox runs and its Pod is ready, and otherwise 503.",
      request: { params },
      responses: replies({ 200: json(readiness), 503: json(readiness, "Not ready") }),
    },
    async (c) => {
      const {
        id: sandboxId,
        state,
        placement,
      } = await sandboxes.get(c.var.caller, c.req.valid("param").name);
      const ready = state === "running" && !!placement?.isReady;
      return c.json({ sandboxId, ready }, ready ? 200 : 503);
    },
  );
}
