// E2B's routes for a sandbox's log and metrics, which its agent keeps.

import { z } from "zod";
import type { AgentEvent, AgentMetrics } from "../../../agent/contract.ts";
import { type App, wholeNumber } from "../../../http/app.ts";
import { instant } from "../../../lib/clock.ts";
import { type ApiServices, params } from "../shared.ts";
import { hidden } from "./conventions.ts";

const LEVELS = ["debug", "info", "warn", "error"] as const;

const time = z.coerce.number<string>().optional();
const logQuery = z.object({
  start: time,
  cursor: time,
  limit: wholeNumber(0, 1000).default(1000),
  direction: z.enum(["forward", "backward"]).default("forward"),
  level: z.enum(LEVELS).default("debug"),
  search: z.string().default(""),
});
const idsQuery = z.object({
  sandbox_ids: z.coerce
    .string<string>()
    .transform((it) => it.split(","))
    .pipe(z.array(z.string()).max(100)),
});

/** Before the route of one sandbox, which would take `metrics` for an id. */
export function addE2bObservationRoutes(app: App, { sandboxes, clock }: ApiServices): void {
  app.openapi(
    { ...hidden, method: "get", path: "/sandboxes/metrics", request: { query: idsQuery } },
    async (c) => {
      const samples = c.req.valid("query").sandbox_ids.map(async (id) => {
        const sample = await sandboxes
          .metrics(c.var.caller, id, c.var.signal)
          .catch(() => undefined);
        return sample ? [[id, sampleOf(sample)]] : [];
      });
      return c.json({ sandboxes: Object.fromEntries((await Promise.all(samples)).flat()) });
    },
  );

  const query = z.object({ start: time, end: time });
  app.openapi(
    { ...hidden, method: "get", path: "/sandboxes/{name}/metrics", request: { params, query } },
    async (c) => {
      const asked = [c.var.caller, c.req.valid("param").name, c.var.signal] as const;
      const now = Math.floor(clock.now() / 1000);
      const [latest, { samples }] = await Promise.all([
        sandboxes.metrics(...asked),
        sandboxes.history(...asked),
      ]);
      const series = [
        ...samples.filter(({ ts }) => ts < now),
        ...(latest ? [{ ...latest, ts: now }] : []),
      ];
      const { start = 0, end = now } = c.req.valid("query");
      // A range that ends at its client's present should get the present sample.
      const isAsked = ({ ts }: AgentMetrics) =>
        ts >= start - 1 && ts <= (end >= now - 5 ? now : end);
      return c.json(series.filter(isAsked).map(sampleOf));
    },
  );

  for (const path of ["/sandboxes/{name}/logs", "/v2/sandboxes/{name}/logs"] as const)
    app.openapi(
      { ...hidden, method: "get", path, request: { params, query: logQuery } },
      async (c) => {
        const { events } = await sandboxes.history(
          c.var.caller,
          c.req.valid("param").name,
          c.var.signal,
        );
        const entries = select(events, c.req.valid("query")).map(({ at, level, message }) => ({
          timestamp: instant(at),
          level,
          message,
          fields: {},
        }));
        if (path.startsWith("/v2")) return c.json({ logs: entries });
        const logs = entries.map((entry) => ({
          timestamp: entry.timestamp,
          line: JSON.stringify(entry),
        }));
        return c.json({ logs, logEntries: entries });
      },
    );
}

function select(events: readonly AgentEvent[], query: z.output<typeof logQuery>): AgentEvent[] {
  const { start, cursor = start, limit, direction, level, search } = query;
  const isForward = direction === "forward";
  return (isForward ? events : events.toReversed())
    .filter(({ at }) => cursor === undefined || (isForward ? at >= cursor : at <= cursor))
    .filter(
      (it) => LEVELS.indexOf(it.level) >= LEVELS.indexOf(level) && it.message.includes(search),
    )
    .slice(0, limit);
}

function sampleOf(sample: AgentMetrics) {
  return {
    timestamp: instant(sample.ts * 1000),
    timestampUnix: sample.ts,
    cpuCount: sample.cpu_count,
    cpuUsedPct: sample.cpu_used_pct,
    memUsed: sample.mem_used,
    memTotal: sample.mem_total,
    memCache: sample.mem_cache ?? 0,
    diskUsed: sample.disk_used,
    diskTotal: sample.disk_total,
  };
}
