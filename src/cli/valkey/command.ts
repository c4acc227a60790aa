// `davit valkey`. It talks only to the API server, so it needs no way to the Pods.

import { type Command, Option } from "commander";
import { UserError } from "../../lib/errors.ts";
import type { ValkeyCluster } from "../../valkey/cluster/kind.ts";
import { REQUESTS } from "../../valkey/fields.ts";
import { type ClusterFlags, withClusterOptions } from "../cluster-options.ts";
import { print, printAs } from "../output.ts";
import { backUp, restore } from "./backup.ts";
import { openClient } from "./client.ts";
import { find } from "./find.ts";
import { keyslot } from "./keyslot.ts";
import { describeInstance } from "./status.ts";

const HANDOVER_WAIT_MS = 60_000;

export function define(command: Command): void {
  const named = (name: string, summary: string, also = {}): Command =>
    withClusterOptions(command.command(name).description(summary), also).argument(
      "<name>",
      "the instance",
    );

  named("status", "Show the slots and the nodes", { output: true }).action(
    async (name: string, options: ClusterFlags) => {
      const { object } = await find(name, options);
      await printAs(options.output, object.status ?? {}, () => describeInstance(object));
    },
  );
  named("failover", "Hand a primary's role to one of its replicas, losing no write")
    .option("--shard <index>", "the shard of a cluster")
    .option("--to <pod>", "default: the first replica in sync")
    .action(failover);
  named("restart", "Restart every Pod, replicas first").action(
    async (name: string, options: ClusterFlags) => {
      const { object, annotate } = await find(name, options);
      await annotate(REQUESTS.restartedAt, new Date().toISOString());
      await print(
        `${object.kind} ${name} will restart. Follow it with: davit valkey status ${name}`,
      );
    },
  );
  named("backup", "Store a copy of the data in the object store")
    .option("--as <backup>", "default: the instance's name and the time")
    .action(backUp);
  named("restore", "Load a backup into a new instance, or into one that is empty")
    .requiredOption("--from <backup>", "its name; the object store is enough")
    .addOption(
      new Option("--mode <mode>", "default: the source's").choices(["cluster", "failover"]),
    )
    .option("--shards <count>", "default: the source's")
    .option("--replicas <count>", "of each primary; default: the source's")
    .option("--image <image>", "default: the source's")
    .action(restore);
  named("import", "Load RDB files, or the data of a running Redis or Valkey")
    .argument(
      "<sources...>",
      "files, or redis://[user@]host[:port] with the password in REDISCLI_AUTH",
    )
    .option("--merge", "allow an instance that has data, and replace keys of the same name")
    .option("--cacert <file>", "the CA of a rediss:// source")
    .action(async (name: string, sources: string[], options: ClusterFlags) => {
      const { importData } = await import("./import.ts");
      await importData(name, sources, options);
    });
  named("cli", "Run valkey-cli in a Pod, logged in as the default user")
    .argument("[words...]", "a command; put -- first if any starts with a dash")
    .option("--pod <pod>", "default: the first primary")
    .action(openClient);
  withClusterOptions(command.command("keyslot").description("Print the hash slot of each key"))
    .argument("[keys...]", "default: one key on each line of standard input")
    .option(
      "--cluster <name>",
      "also report the spread over this cluster's shards, on standard error",
    )
    .action(async (keys: string[], options: ClusterFlags & { cluster?: string }) => {
      const found =
        options.cluster === undefined ? undefined : (await find(options.cluster, options)).object;
      const shards = (found as ValkeyCluster | undefined)?.status?.shards;
      if (found && !shards)
        throw new UserError(`${options.cluster} is not a ValkeyCluster that has slots`);
      await keyslot(keys, shards);
    });
}

async function failover(
  name: string,
  options: ClusterFlags & { shard?: string; to?: string },
): Promise<void> {
  const { object, read, annotate } = await find(name, options);
  const nodes = object.status?.nodes ?? [];
  const { shard, to } = options;
  if (shard === undefined && to === undefined && nodes.some((node) => node.shard))
    throw new UserError(`${name} has several shards: give --shard or --to`);
  const target = nodes.find(
    (node) =>
      node.inSync &&
      node.pod === (to ?? node.pod) &&
      (shard === undefined || String(node.shard ?? 0) === shard),
  )?.pod;
  if (!target)
    throw new UserError(
      to ? `${to} is not a replica in sync` : "there is no replica in sync to take over",
    );

  await annotate(REQUESTS.handover, target);
  let answeredAt: number | undefined;
  for (const until = Date.now() + HANDOVER_WAIT_MS; Date.now() < until; await Bun.sleep(200)) {
    const { metadata, status } = (await read()) ?? {};
    if (status?.nodes?.some(({ pod, role }) => pod === target && role === "primary"))
      return print(`${target} is the primary`);
    if (!metadata?.annotations?.[REQUESTS.handover]) answeredAt ??= Date.now();
    // Status may be written a moment after the request is cleared.
    if (answeredAt && Date.now() - answeredAt > 5000)
      throw new UserError(`${target} did not take over: see the Events of ${name}`);
  }
  await annotate(REQUESTS.handover, null);
  throw new UserError(
    `${target} did not take over in time, so the request is withdrawn. Is davit running?`,
  );
}
