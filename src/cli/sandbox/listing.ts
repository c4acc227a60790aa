// `list`, `kill`, `history` and `usage`, which take the same filters.

import type { Command } from "commander";
import { formatAge } from "../../lib/duration.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { escapeControls } from "../../lib/text.ts";
import type { HistoryReply, UsageReply } from "../../sandbox/api/rest/history.ts";
import type { SandboxView } from "../../sandbox/api/rest/sandboxes.ts";
import { print, printAs, printError, table } from "../output.ts";
import { formatBytes } from "../progress-line.ts";
import { type ApiOptions, queryOf, SandboxApi, sandboxPath, withApiOptions } from "./api-client.ts";

const PAGE_SIZE = 1000;
const MAX_METADATA_WIDTH = 60;

interface Filters extends ApiOptions {
  readonly pool?: string;
  readonly key?: string;
  readonly metadata?: string[];
  readonly status?: string;
  readonly deadlineBefore?: string;
  readonly since?: string;
  readonly until?: string;
}

export function defineListingCommands(command: Command): void {
  const add = (usage: string, output = true) =>
    withApiOptions(command.command(usage), { output, allNamespaces: true })
      .option("--pool <name>", "only those of this pool, or of this built template")
      .option("--key <id-or-name>", "only those that this key claimed; admin is the admin key")
      .option("--metadata <key=value>", "only those with it; may be repeated", collect)
      .option(
        "--status <list>",
        "of Starting, Running, Paused, Completed, Released, Canceled, Failed and Ended",
      );
  const deadline = ["--deadline-before <when>", "a time, or a duration from now"] as const;
  const past = (usage: string) =>
    add(usage)
      .option("--since <when>", "of their end: a time, a date, or how long ago", "24h")
      .option("--until <when>", "likewise");
  add("list")
    .description("List sandboxes; by default those that have not ended")
    .option(...deadline)
    .action(list);
  add("kill [ids...]", false)
    .description("Release sandboxes: these, or all that the filters match")
    .option(...deadline)
    .option("--all", "every one in the namespace")
    .action(kill);
  past("history [id]")
    .description("List the sandboxes that have ended, and why")
    .option("--limit <count>", "how many of the last", "100")
    .action(history);
  past("usage")
    .description("Total what the sandboxes that have ended used")
    .option(
      "--by <list>",
      "of namespace, pool, template, key, reason, day, hour and metadata.<key>",
      "namespace,pool",
    )
    .action(usage);
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function queryFor(api: SandboxApi, options: Filters, more = {}): URLSearchParams {
  const { pool: poolName, key, status, deadlineBefore, since, until } = options;
  const namespace = options.allNamespaces ? undefined : api.namespace;
  const query = queryOf({
    namespace,
    poolName,
    key,
    status,
    deadlineBefore,
    since,
    until,
    ...more,
  });
  for (const pair of options.metadata ?? []) query.append("metadata", pair);
  return query;
}

export async function listSandboxes(
  api: SandboxApi,
  query: URLSearchParams,
): Promise<SandboxView[]> {
  const items: SandboxView[] = [];
  let nextToken: string | undefined;
  do {
    const path = `/sandboxes?${query}&${queryOf({ limit: PAGE_SIZE, nextToken })}`;
    const page = await api.json<{ items: SandboxView[]; nextToken?: string }>("GET", path);
    items.push(...page.items);
    nextToken = page.nextToken;
  } while (nextToken);
  return items;
}

async function list(options: Filters): Promise<void> {
  const api = await SandboxApi.open(options);
  const items = await listSandboxes(api, queryFor(api, options));
  const rows = items.map((it) => [
    it.namespace,
    it.sandboxId,
    it.poolName,
    it.podName || "-",
    it.failureReason ?? (it.nodeLost ? "NodeLost" : it.status),
    ago(it.claimedAt),
    it.keyName ?? it.key,
    it.deadline && !it.terminatedAt ? `in ${formatAge(Date.parse(it.deadline) - Date.now())}` : "-",
    metadataText(it.metadata),
  ]);
  const head = ["ID", "POOL", "POD", "STATUS", "AGE", "KEY", "DEADLINE", "METADATA"];
  await printAs(options.output, { items }, () => listing(api, options, head, rows));
}

async function kill(given: string[], options: Filters & { all?: boolean }): Promise<void> {
  const { all, pool, key, metadata, status, deadlineBefore } = options;
  const isFiltered = !!(all || pool || key || metadata || status || deadlineBefore);
  if (isFiltered === given.length > 0)
    throw new UserError("name the sandboxes, or else give a filter such as --pool, or --all");
  const api = await SandboxApi.open(options);
  const found = isFiltered ? await listSandboxes(api, queryFor(api, options)) : [];
  const ids = [...given, ...found.filter((it) => !it.terminatedAt).map((it) => it.sandboxId)];
  if (ids.length === 0) await print("No sandbox matches.");
  for (const id of ids) {
    try {
      await api.json("DELETE", sandboxPath(id));
      await print(`${id} released`);
    } catch (error) {
      printError(`davit: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
}

async function history(
  sandboxId: string | undefined,
  options: Filters & { limit: string },
): Promise<void> {
  const api = await SandboxApi.open(options);
  const query = queryFor(api, options, { sandboxId, limit: options.limit });
  const reply = await api.json<HistoryReply>("GET", `/history?${query}`);
  const rows = reply.items.map((it) => [
    it.namespace,
    it.sandboxId,
    it.template ?? it.pool,
    it.keyName ?? it.key,
    `${ago(it.endedAt)} ago`,
    seconds(it.runningSeconds),
    it.cpuSeconds === undefined ? "-" : seconds(it.cpuSeconds),
    it.peakMemory === undefined ? "-" : formatBytes(it.peakMemory),
    it.oomKills && it.reason !== "OOMKilled"
      ? `${it.reason}, ${it.oomKills} OOM-killed`
      : it.reason,
    metadataText(it.metadata),
  ]);
  const head = ["ID", "POOL", "KEY", "ENDED", "RAN", "CPU", "PEAK MEMORY", "WHY", "METADATA"];
  const why = sandboxId ? reply.items.map(({ message }) => `\n${escapeControls(message)}`) : [];
  await printAs(options.output, reply, () => listing(api, options, head, rows) + why.join(""));
  if (sandboxId && rows.length === 0 && !options.output)
    printError("One that has just ended can take about 10 s to show.");
  if (reply.more && !options.output)
    printError("Older ones match too: raise --limit, or set --until.");
  warnOfDamage(reply);
}

async function usage(options: Filters & { by: string }): Promise<void> {
  const api = await SandboxApi.open(options);
  const reply = await api.json<UsageReply>(
    "GET",
    `/usage?${queryFor(api, options, { by: options.by })}`,
  );
  const rows = reply.items.map((it) => [
    ...it.group.map((value) => escapeControls(value) || "-"),
    String(it.sandboxes),
    String(it.failed),
    seconds(it.runningSeconds),
    seconds(it.cpuSeconds),
    formatBytes(it.peakMemory),
    String(it.oomKills),
    String(it.unmeasured),
  ]);
  const groups = options.by.toUpperCase().split(",");
  const head = [
    ...groups,
    "SANDBOXES",
    "FAILED",
    "RAN",
    "CPU",
    "PEAK MEMORY",
    "OOM KILLS",
    "UNMEASURED",
  ];
  await printAs(options.output, reply, () =>
    rows.length > 0 ? table([head, ...rows]) : nothing(api, options),
  );
  warnOfDamage(reply);
}

/** Each row starts with its namespace. */
function listing(api: SandboxApi, options: Filters, head: string[], rows: string[][]): string {
  if (rows.length === 0) return nothing(api, options);
  return table(
    [["NAMESPACE", ...head], ...rows].map((row) => row.slice(options.allNamespaces ? 0 : 1)),
  );
}

function nothing({ namespace }: SandboxApi, { allNamespaces, since }: Filters): string {
  const where = namespace && !allNamespaces ? ` in the namespace ${namespace}` : "";
  return `No sandboxes${where}${since ? ` have ended since ${since}${/^\d{4}-/.test(since) ? "" : " ago"}` : ""}.`;
}

function warnOfDamage({ unreadable }: { unreadable: number }): void {
  if (unreadable > 0)
    printError(`davit: ${unreadable} stored batches are damaged, and were left out`);
}

function ago(time: string): string {
  return formatAge(Date.now() - Date.parse(time));
}

function seconds(count: number): string {
  return count < 3600 ? `${count.toFixed(1)}s` : `${(count / 3600).toFixed(1)}h`;
}

function metadataText(metadata: Record<string, string>): string {
  const text = escapeControls(
    Object.entries(metadata)
      .map((pair) => pair.join("="))
      .join(","),
  );
  return text.length > MAX_METADATA_WIDTH
    ? `${text.slice(0, MAX_METADATA_WIDTH - 1)}…`
    : text || "-";
}
