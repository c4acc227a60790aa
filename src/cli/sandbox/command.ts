import type { Command } from "commander";
import { formatAge } from "../../lib/duration.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { LineSplitter } from "../../lib/streams.ts";
import type { SandboxView } from "../../sandbox/api/rest/sandboxes.ts";
import type { LogEntry } from "../../sandbox/service/containers.ts";
import { print, printAs, printError, table, write } from "../output.ts";
import { type ApiOptions, queryOf, SandboxApi, sandboxPath, withApiOptions } from "./api-client.ts";
import { defineForward } from "./forward.ts";
import { defineKeyCommands } from "./keys.ts";
import { attach } from "./shell.ts";
import { defineSnapshotCommands } from "./snapshots.ts";

const PAGE_SIZE = 1000;
const MAX_TIMEOUT_SECONDS = 86_400;

export function define(command: Command): void {
  command.enablePositionalOptions();
  withApiOptions(command.command("create [pool]"), { output: true })
    .description("Claim a sandbox and print its id")
    .option("--snapshot <id-or-name>", "start from this snapshot, in place of a pool")
    .option("--auto-pause", "pause it at its idle timeout, and resume it at its next request")
    .option("--image <image>", "another image for the first container")
    .option("--idle-timeout <duration>", "such as 30m; 0 is none")
    .option("--startup-timeout <duration>", "how long to wait for a Pod")
    .action(create);
  withApiOptions(command.command("list"), { output: true, allNamespaces: true })
    .description("List sandboxes")
    .option("--pool <name>", "only those of this pool")
    .option("--status <list>", "such as Failed or Released; default: Starting,Running,Paused")
    .action(list);
  withApiOptions(command.command("exec <id> <command...>"))
    .description("Run a command and exit with its code: davit sandbox exec ID -- ls -l")
    .option("--timeout <seconds>", "0 is none", "300")
    .action(exec);
  withApiOptions(command.command("shell <id>"))
    .description("Open a shell")
    .action(async (id: string, options: ApiOptions) => attach(await SandboxApi.open(options), id));
  withApiOptions(command.command("logs <id>"))
    .description("Print the container's log")
    .option("-f, --follow", "keep printing")
    .option("-c, --container <name>", "default: the first")
    .option("--tail <lines>", "how many of the last lines", "1000")
    .action(logs);
  withApiOptions(command.command("kill <ids...>")).description("Release sandboxes").action(kill);
  defineForward(command);
  defineSnapshotCommands(command);
  defineKeyCommands(command.command("key").description("Manage tenants' API keys"));
}

async function create(
  poolName: string | undefined,
  options: ApiOptions & {
    snapshot?: string;
    autoPause?: boolean;
    image?: string;
    idleTimeout?: string;
    startupTimeout?: string;
  },
): Promise<void> {
  const { snapshot, autoPause, image, idleTimeout, startupTimeout } = options;
  if (!poolName === !snapshot)
    throw new UserError("name a pool, or else a snapshot with --snapshot");
  const api = await SandboxApi.open(options);
  const request = {
    poolName,
    snapshot,
    namespace: api.namespace,
    image,
    idleTimeout,
    startupTimeout,
    autoPause,
    autoResume: autoPause,
  };
  const { sandbox } = await (snapshot
    ? api.transfer<{ sandbox: SandboxView }>("/sandboxes", request)
    : api.json<{ sandbox: SandboxView }>("POST", "/sandboxes", request));
  await printAs(options.output, sandbox, () => sandbox.sandboxId);
}

async function list(options: ApiOptions & { pool?: string; status?: string }): Promise<void> {
  const api = await SandboxApi.open(options);
  const namespace = options.allNamespaces ? undefined : api.namespace;
  const items: SandboxView[] = [];
  let nextToken: string | undefined;
  do {
    const query = queryOf({
      namespace,
      poolName: options.pool,
      status: options.status,
      limit: PAGE_SIZE,
      nextToken,
    });
    const page = await api.json<{ items: SandboxView[]; nextToken?: string }>(
      "GET",
      `/sandboxes?${query}`,
    );
    items.push(...page.items);
    nextToken = page.nextToken;
  } while (nextToken);
  const rows = items.map((it) => [
    it.namespace,
    it.sandboxId,
    it.poolName,
    it.podName || "-",
    it.failureReason ?? (it.nodeLost ? "NodeLost" : it.status),
    formatAge(Date.now() - Date.parse(it.claimedAt)),
  ]);
  await printAs(options.output, { items }, () =>
    items.length === 0
      ? `No sandboxes${namespace ? ` in the namespace ${namespace}` : ""}.`
      : table(
          [["NAMESPACE", "ID", "POOL", "POD", "STATUS", "AGE"], ...rows].map((row) =>
            row.slice(options.allNamespaces ? 0 : 1),
          ),
        ),
  );
}

async function exec(
  id: string,
  command: string[],
  options: ApiOptions & { timeout: string },
): Promise<void> {
  const seconds = Number(options.timeout);
  if (!(seconds >= 0 && seconds <= MAX_TIMEOUT_SECONDS))
    throw new UserError(`--timeout must be from 0 to ${MAX_TIMEOUT_SECONDS} seconds`);
  await attach(await SandboxApi.open(options), id, command, seconds);
}

async function logs(
  id: string,
  options: ApiOptions & { follow?: boolean; container?: string; tail: string },
): Promise<void> {
  const api = await SandboxApi.open(options);
  const query = queryOf({ container: options.container, lines: options.tail });
  const show = (entries: LogEntry[]) => write(entries.map(({ log }) => `${log}\n`).join(""));
  if (!options.follow)
    return show(
      (await api.json<{ entries: LogEntry[] }>("GET", sandboxPath(id, `/logs?${query}`))).entries,
    );
  const lines = new LineSplitter();
  for await (const chunk of (await api.send("GET", sandboxPath(id, `/logs/stream?${query}`)))
    .body ?? []) {
    await show(lines.push(chunk).map((line) => JSON.parse(line) as LogEntry));
  }
}

async function kill(ids: string[], options: ApiOptions): Promise<void> {
  const api = await SandboxApi.open(options);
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
