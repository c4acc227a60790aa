// The sandboxes that have ended, and their totals.

import { z } from "zod";
import { type App, json, wholeNumber } from "../../../http/app.ts";
import type { Caller } from "../../../http/keys/key-store.ts";
import type { HistoryFilter } from "../../history/entry.ts";
import { namespaceFor } from "../../service/catalog.ts";
import type { ApiServices } from "../shared.ts";
import { commonFilters, statusList, timeOrDuration } from "./filters.ts";
import { replies } from "./replies.ts";

const filters = z.object({
  ...commonFilters,
  sandboxId: z.string().optional(),
  status: statusList.optional(),
  since: timeOrDuration(-1).prefault("24h").describe("Of the end: a time, or how long ago."),
  until: timeOrDuration(-1).optional(),
});

const unreadable = z.int().describe("Stored batches that are damaged, and were left out.");

const historyReply = z.object({
  items: z.array(
    z.object({
      sandboxId: z.string(),
      namespace: z.string(),
      pool: z.string(),
      template: z.string().optional(),
      key: z.string().describe("A tenant key's id, or admin."),
      keyName: z.string().optional(),
      metadata: z.record(z.string(), z.string()),
      startedAt: z.string(),
      endedAt: z.string(),
      runningSeconds: z.number().describe("Without its pauses."),
      status: z.string(),
      reason: z.string(),
      message: z.string(),
      exitCode: z.int().optional(),
      cpuSeconds: z.number().optional(),
      peakMemory: z.number().optional().describe("In bytes."),
      oomKills: z.number().optional(),
    }),
  ),
  more: z.boolean().describe("Whether older ones match too."),
  unreadable,
});

const usageReply = z.object({
  items: z.array(
    z.object({
      group: z.array(z.string()).readonly().describe("One value for each name in `by`."),
      sandboxes: z.int(),
      failed: z.int(),
      runningSeconds: z.number(),
      cpuSeconds: z.number(),
      peakMemory: z.number().describe("Of any one sandbox, in bytes."),
      oomKills: z.number(),
      unmeasured: z.int().describe("Sandboxes whose CPU time and memory are not known."),
    }),
  ),
  unreadable,
});

export type HistoryReply = z.output<typeof historyReply>;
export type UsageReply = z.output<typeof usageReply>;

export function addHistoryRoutes(app: App, { history, clock }: ApiServices): void {
  function filterOf(caller: Caller, query: z.output<typeof filters>): HistoryFilter {
    const now = clock.now();
    return {
      ...query,
      namespace: namespaceFor(caller, query.namespace || undefined),
      pool: query.poolName,
      statuses: query.status,
      since: query.since(now),
      until: Math.max(0, query.until?.(now) ?? Number.POSITIVE_INFINITY),
    };
  }

  app.openapi(
    {
      method: "get",
      path: "/v1/history",
      summary: "The sandboxes that have ended, the last first.",
      request: { query: filters.extend({ limit: wholeNumber(1, 10_000).default(100) }) },
      responses: replies({ 200: json(historyReply) }),
    },
    async (c) => {
      const query = c.req.valid("query");
      return c.json(await history.list(filterOf(c.var.caller, query), query.limit), 200);
    },
  );

  const by = z
    .string()
    .max(1024)
    .default("namespace,pool")
    .describe("Any of namespace, pool, template, key, reason, day, hour and metadata.<key>.");
  app.openapi(
    {
      method: "get",
      path: "/v1/usage",
      summary: "Totals of the sandboxes that have ended.",
      request: { query: filters.extend({ by }) },
      responses: replies({ 200: json(usageReply) }),
    },
    async (c) => {
      const query = c.req.valid("query");
      return c.json(await history.usage(filterOf(c.var.caller, query), query.by.split(",")), 200);
    },
  );
}
