// A sandbox's container log.
import { z } from "zod";
import { Pods } from "../../kube/builtin.ts";
import { pathOf } from "../../kube/resource.ts";
import type { Query } from "../../kube/transport.ts";
import { LineSplitter } from "../../kube/watch.ts";
import { instant } from "../pod-changes.ts";
import { Refusal } from "../refusal.ts";
import type { Sandbox } from "../sandbox.ts";
import { openSession, runningSandbox } from "./access.ts";
import { type Call, route, wholeNumber } from "./route.ts";

const MAX_BYTES = 4 * 1024 * 1024;
const MAX_LINE_LENGTH = 256 * 1024;

const logQuery = z.object({
  container: z.string().max(63).optional().describe("Defaults to the first."),
  lines: wholeNumber(1, 10_000).default(1000).describe("How many of the last lines to give."),
  source: z.enum(["stdout", "live"]).optional().describe("There is only the container's own log."),
});

const logEntry = z.object({ timestamp: z.string(), container: z.string(), log: z.string() });
export type LogEntry = z.output<typeof logEntry>;

async function* readLog(
  { api, query }: Call<undefined, z.output<typeof logQuery>>,
  { namespace, pool, pod, claim }: Sandbox,
  options: Query,
  signal: AbortSignal,
): AsyncGenerator<LogEntry[]> {
  const container = query.container ?? pod.spec.containers[0]?.name ?? "";
  // In a Pod that was recycled in place, what came before the claim is another user's.
  const since =
    api.pools.get({ namespace, name: pool })?.spec.recycle === "Replace" ? 0 : claim.claimedAt;
  const response = await api.context.kube.send({
    path: pathOf(Pods, pod.metadata, "log"),
    query: { container, timestamps: true, tailLines: query.lines, ...options },
    accept: "*/*",
    timeoutMs: false,
    signal,
  });
  const lines = new LineSplitter(MAX_LINE_LENGTH);
  const entriesOf = (found: string[]): LogEntry[] =>
    found
      .map((line) => ({
        timestamp: line.slice(0, line.indexOf(" ")),
        container,
        log: line.slice(line.indexOf(" ") + 1),
      }))
      .filter(({ timestamp }) => Date.parse(timestamp) >= since);
  for await (const chunk of response.body ?? []) yield entriesOf(lines.push(chunk));
  yield entriesOf(lines.push(Uint8Array.of(0x0a)));
}

async function sandboxWithContainer(
  call: Call<undefined, z.output<typeof logQuery>>,
): Promise<Sandbox> {
  const sandbox = await runningSandbox(call);
  const { container } = call.query;
  if (container === undefined || sandbox.pod.spec.containers.some(({ name }) => name === container))
    return sandbox;
  throw new Refusal(400, "INVALID_REQUEST", `The sandbox has no container "${container}".`);
}

export const logRoutes = [
  route({
    method: "GET",
    path: "/v1/sandboxes/:name/logs",
    summary: "Get the last lines of the container's log.",
    query: logQuery,
    reply: z.object({
      sandboxId: z.string(),
      namespace: z.string(),
      podName: z.string(),
      capturedAt: z.string(),
      entries: z.array(logEntry),
      truncated: z.boolean(),
      source: z.literal("live"),
    }),
    async handle(call) {
      const sandbox = await sandboxWithContainer(call);
      const signal = AbortSignal.any([call.signal, AbortSignal.timeout(30_000)]);
      const entries = (
        await Array.fromAsync(readLog(call, sandbox, { limitBytes: MAX_BYTES }, signal))
      ).flat();
      const size = entries.reduce(
        (sum, { timestamp, log }) => sum + timestamp.length + Buffer.byteLength(log) + 2,
        0,
      );
      return {
        sandboxId: sandbox.id,
        namespace: sandbox.namespace,
        podName: sandbox.pod.metadata.name,
        capturedAt: instant(Date.now()),
        entries,
        truncated: entries.length >= call.query.lines || size >= MAX_BYTES,
        source: "live" as const,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/sandboxes/:name/logs/stream",
    summary: "Follow the container's log, as one JSON object a line.",
    query: logQuery,
    async handle(call) {
      const sandbox = await sandboxWithContainer(call);
      const session = openSession(call, sandbox, call.signal);
      async function* lines(): AsyncGenerator<string> {
        try {
          for await (const entries of readLog(call, sandbox, { follow: true }, session.signal)) {
            yield entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
          }
        } catch (error) {
          if (!session.signal.aborted) throw error;
        } finally {
          session.abort();
        }
      }
      return new Response(lines(), { headers: { "content-type": "application/x-ndjson" } });
    },
  }),
];
