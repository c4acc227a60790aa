// The commands that pause, resume, save and copy sandboxes.

import type { Command } from "commander";
import { formatAge } from "../../lib/duration.ts";
import type { ForkReply, SnapshotView } from "../../sandbox/api/rest/snapshots.ts";
import { print, printAs, printError, table } from "../output.ts";
import { formatBytes } from "../progress-line.ts";
import { type ApiOptions, queryOf, SandboxApi, sandboxPath, withApiOptions } from "./api-client.ts";

export function defineSnapshotCommands(command: Command): void {
  withApiOptions(command.command("pause <id>"))
    .description("Freeze a sandbox; after its pool's keepPodFor, its files go to storage")
    .option("--files-only", "end its processes")
    .action(pause);
  withApiOptions(command.command("resume <id>"))
    .description("Thaw a paused sandbox, or restore it from storage")
    .option("--files-only", "start its processes afresh")
    .action(resume);
  withApiOptions(command.command("fork <id>"), { output: true })
    .description("Start sandboxes on copies of one's files, and print their ids")
    .option("--count <number>", "how many", "1")
    .action(fork);

  const snapshot = command
    .command("snapshot")
    .description("Save a sandbox's files: davit sandbox snapshot ID; list and delete snapshots");
  withApiOptions(snapshot.command("create <id>", { isDefault: true }), { output: true })
    .description("Save a sandbox's files, and print the snapshot's id")
    .option("--name <name>", "replaces an earlier snapshot of this name")
    .action(take);
  withApiOptions(snapshot.command("list"), { output: true, allNamespaces: true })
    .description("List snapshots")
    .action(list);
  withApiOptions(snapshot.command("delete <id-or-name>"))
    .description("Delete a snapshot")
    .action(remove);
}

async function pause(id: string, options: ApiOptions & { filesOnly?: boolean }): Promise<void> {
  const api = await SandboxApi.open(options);
  await api.json("POST", sandboxPath(id, "/pause"), { memory: !options.filesOnly });
  await print(`${id} paused`);
}

async function resume(id: string, options: ApiOptions & { filesOnly?: boolean }): Promise<void> {
  const api = await SandboxApi.open(options);
  await api.transfer(sandboxPath(id, "/resume"), { memory: !options.filesOnly });
  await print(`${id} running`);
}

async function fork(id: string, options: ApiOptions & { count: string }): Promise<void> {
  const api = await SandboxApi.open(options);
  const { items } = await api.transfer<ForkReply>(sandboxPath(id, "/fork"), {
    count: Number(options.count),
  });
  const ids = items.flatMap((it) => ("sandbox" in it ? it.sandbox.sandboxId : []));
  for (const it of items) if ("error" in it) printError(`davit: ${it.error}`);
  if (ids.length < items.length) process.exitCode = 1;
  if (ids.length > 0 || options.output)
    await printAs(options.output, { items }, () => ids.join("\n"));
}

async function take(id: string, options: ApiOptions & { name?: string }): Promise<void> {
  const api = await SandboxApi.open(options);
  const taken = await api.transfer<SnapshotView>(sandboxPath(id, "/snapshots"), {
    name: options.name,
  });
  await printAs(options.output, taken, () => taken.snapshotId);
}

async function list(options: ApiOptions): Promise<void> {
  const api = await SandboxApi.open(options);
  const namespace = options.allNamespaces ? undefined : api.namespace;
  const { items } = await api.json<{ items: SnapshotView[] }>(
    "GET",
    `/snapshots?${queryOf({ namespace })}`,
  );
  const rows = items.map((it) => [
    it.namespace,
    it.snapshotId,
    it.name ?? "-",
    it.poolName,
    formatBytes(it.size),
    formatAge(Date.now() - Date.parse(it.createdAt)),
  ]);
  await printAs(options.output, { items }, () =>
    items.length === 0
      ? `No snapshots${namespace ? ` in the namespace ${namespace}` : ""}.`
      : table(
          [["NAMESPACE", "ID", "NAME", "POOL", "SIZE", "AGE"], ...rows].map((row) =>
            row.slice(options.allNamespaces ? 0 : 1),
          ),
        ),
  );
}

async function remove(which: string, options: ApiOptions): Promise<void> {
  const api = await SandboxApi.open(options);
  await api.send(
    "DELETE",
    `/snapshots/${encodeURIComponent(which)}?${queryOf({ namespace: api.namespace })}`,
  );
  await print(`${which} deleted`);
}
