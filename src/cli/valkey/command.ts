// `davit valkey`. It asks through annotations and reads status, so it needs no way to the Pods.

import type { Command } from "commander";
import type { KubeClient } from "../../kube/client.ts";
import type { Resource } from "../../kube/resource.ts";
import { UserError } from "../../lib/errors.ts";
import { type ValkeyCluster, ValkeyClusters } from "../../valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../valkey/failover/kind.ts";
import { REQUESTS } from "../../valkey/fields.ts";
import { ValkeySentinels } from "../../valkey/sentinel/kind.ts";
import { type ClusterFlags, openCluster, withClusterOptions } from "../cluster-options.ts";
import { print, printAs } from "../output.ts";
import { keyslot } from "./keyslot.ts";
import type { AnyValkey } from "./status.ts";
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

async function find(name: string, options: ClusterFlags) {
  const { kube, namespace } = openCluster(options);
  const kinds = [ValkeyClusters, ValkeyFailovers, ValkeySentinels] as Resource<AnyValkey>[];
  const all = await Promise.all(kinds.map((kind) => kube.get(kind, { namespace, name })));
  // Of two with one name, only the first has servers.
  const object = all.find((it) => it?.status?.nodes) ?? all.find(Boolean);
  if (!object)
    throw new UserError(`there is no Valkey instance ${name} in the namespace ${namespace}`);
  return handleOn(kube, kinds[all.indexOf(object)] as Resource<AnyValkey>, object);
}

function handleOn(kube: KubeClient, kind: Resource<AnyValkey>, object: AnyValkey) {
  return {
    object,
    read: () => kube.get(kind, object.metadata),
    annotate(key: string, value: string | null): Promise<AnyValkey> {
      if (object.spec.paused || object.spec.suspend)
        throw new UserError(
          `${object.metadata.name} is ${object.spec.paused ? "paused" : "suspended"}`,
        );
      return kube.patch(kind, object.metadata, {
        metadata: { uid: object.metadata.uid, annotations: { [key]: value } },
      });
    },
  };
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
