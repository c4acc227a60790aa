import { type Command, Option } from "commander";
import { UserError } from "../../lib/errors.ts";
import { LineSplitter } from "../../lib/streams.ts";
import { escapeControls } from "../../lib/text.ts";
import type { SandboxView } from "../../sandbox/api/rest/sandboxes.ts";
import type { LogEntry } from "../../sandbox/service/containers.ts";
import { printAs, write } from "../output.ts";
import { type ApiOptions, queryOf, SandboxApi, sandboxPath, withApiOptions } from "./api-client.ts";
import { defineCopy } from "./copy.ts";
import { defineForward } from "./forward.ts";
import { defineKeyCommands } from "./keys.ts";
import { defineListingCommands } from "./listing.ts";
import { attach } from "./shell.ts";
import { defineSnapshotCommands } from "./snapshots.ts";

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
  defineListingCommands(command);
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
    .addOption(
      new Option("--commands", "print the starts and exits of its commands instead").conflicts([
        "follow",
        "container",
      ]),
    )
    .action(logs);
  defineCopy(command);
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
  options: ApiOptions & { follow?: boolean; container?: string; tail: string; commands?: boolean },
): Promise<void> {
  const api = await SandboxApi.open(options);
  if (options.commands) return printCommands(api, id, options.tail);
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

async function printCommands(api: SandboxApi, id: string, limit: string): Promise<void> {
  const path = `/v2${sandboxPath(id, `/logs?${queryOf({ limit, direction: "backward" })}`)}`;
  const { logs } = await api.e2b<{ logs: { timestamp: string; message: string }[] }>(path);
  const lines = logs.map(({ timestamp, message }) => `${timestamp} ${escapeControls(message)}\n`);
  await write(lines.reverse().join(""));
}
