// Valkey instances from their status, and their servers' memory and lag from the servers themselves.

import { Hono } from "hono";
import { currentHealth } from "../cli/status.ts";
import { serverInfo } from "../cli/valkey/client.ts";
import { secretOf } from "../cli/valkey/secrets.ts";
import type { AnyValkey } from "../cli/valkey/status.ts";
import type { Resource } from "../kube/resource.ts";
import { inParallel } from "../lib/parallel.ts";
import { type ValkeyBackup, ValkeyBackups } from "../valkey/backup/kind.ts";
import { type ValkeyCluster, ValkeyClusters } from "../valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../valkey/failover/kind.ts";
import { ValkeySentinels } from "../valkey/sentinel/kind.ts";
import { parseRanges } from "../valkey/slots/slot-set.ts";
import { type ConsoleEnv, namespaceIn, objectIn } from "./request.ts";
import type { Session } from "./session.ts";
import type { ServerStats, ValkeyView } from "./views.ts";

const KINDS = [ValkeyClusters, ValkeyFailovers, ValkeySentinels] as Resource<AnyValkey>[];
const SERVERS_AT_ONCE = 4;

export function valkeyRoutes({ kube }: Session): Hono<ConsoleEnv> {
  const app = new Hono<ConsoleEnv>();

  app.get("/", async (c) => {
    const namespace = namespaceIn(c);
    const [backups, ...ofKinds] = await Promise.all([
      kube.list(ValkeyBackups, { namespace }),
      ...KINDS.map((kind) => kube.list(kind, { namespace })),
    ]);
    return c.json(ofKinds.flat().map((instance) => viewOf(instance, backups)));
  });

  for (const kind of KINDS)
    app.get(`/${kind.kind}/:namespace/:name`, async (c) => {
      const instance = await objectIn(c, kube, kind);
      const { password = "" } = await secretOf(kube, instance, "connection");
      const nodes = (instance.status?.nodes ?? []).filter(({ role }) => role !== "unknown");
      const infos = await inParallel(nodes, SERVERS_AT_ONCE, ({ pod }) =>
        serverInfo(kube, instance, pod, password),
      );
      return c.json(statsOf(nodes, infos));
    });
  return app;
}

function viewOf(instance: AnyValkey, backups: readonly ValkeyBackup[]): ValkeyView {
  const { kind, metadata, status } = instance;
  const { namespace, name } = metadata;
  const { shards = [], resharding } = (instance as ValkeyCluster).status ?? {};
  const own = backups.filter(
    (it) =>
      it.metadata.namespace === namespace &&
      it.spec.instance?.kind === kind &&
      it.spec.instance.name === name,
  );
  return {
    kind,
    namespace,
    name,
    health: currentHealth(instance),
    nodes: status?.nodes ?? [],
    shards: shards.map(({ index, slots }) => ({ index, ranges: parseRanges(slots) })),
    resharding,
    backups: own.map((it) => ({
      namespace,
      name: it.metadata.name,
      health: currentHealth(it),
      takenAt: it.status?.takenAt,
      bytes: it.status?.bytes,
    })),
  };
}

/** A primary knows each replica's offset by the address that the replica announces. */
function statsOf(
  nodes: readonly { pod: string; ip?: string | undefined; announced?: string | undefined }[],
  infos: readonly string[],
): ServerStats {
  const number = (info: string, name: string) =>
    Number(new RegExp(`^${name}:(\\d+)`, "m").exec(info)?.[1] ?? 0);
  const lags = infos.flatMap((info) =>
    [...info.matchAll(/^slave\d+:ip=([^,]+),port=(\d+),.*offset=(\d+)/gm)].map(
      ([, host = "", port, offset]) => ({
        host,
        address: `${host}:${port}`,
        bytes: number(info, "master_repl_offset") - Number(offset),
      }),
    ),
  );
  const entries = nodes.map(({ pod, ip, announced }, i) => {
    const lag = lags.find(
      ({ host, address }) => host === ip || address === announced || host.split(".")[0] === pod,
    );
    const info = infos[i] ?? "";
    const stats = { memory: number(info, "used_memory"), maxMemory: number(info, "maxmemory") };
    return [pod, { ...stats, lagBytes: lag?.bytes }] as const;
  });
  return Object.fromEntries(entries);
}
