// The reply to INFO.
import type { Address } from "../../lib/address.ts";

/** A replica's link to its primary. */
export interface ReplicationLink extends Address {
  readonly up: boolean;
  /** False until it first syncs after a start: what it holds then is from its disk, or nothing. */
  readonly hasSynced: boolean;
  /** Since it last heard from its primary, or lost the link. */
  readonly quietSeconds: number;
}

export interface ServerInfo {
  readonly version: string;
  readonly isRedis: boolean;
  /** New at each start of the process. */
  readonly runId: string;
  readonly role: "primary" | "replica" | "sentinel";
  readonly upstream: ReplicationLink | undefined;
  /** The replicas that have finished their first sync, at the addresses they announce. */
  readonly replicas: readonly Address[];
  readonly offset: number;
  readonly handingOver: boolean;
  readonly keys: number;
  /** The databases that hold keys. */
  readonly databases: readonly number[];
  /** Of functions. */
  readonly libraries: number;
  readonly evictedKeys: number;
  readonly usedMemory: number;
  /** The part of `usedMemory` that would move with the keys. */
  readonly dataMemory: number;
  /** 0 if there is no limit. */
  readonly maxMemory: number;
  /** At `maxMemory` it drops keys, as a cache does. */
  readonly evicts: boolean;
  /** Its last write to the append-only file failed, so it answers writes with MISCONF. */
  readonly cannotPersist: boolean;
  readonly isOutOfClients: boolean;
}

export function parseFields(text: string): Map<string, string> {
  const fields = new Map<string, string>();
  for (const line of text.split("\r\n")) {
    const colon = line.indexOf(":");
    if (colon > 0 && !line.startsWith("#")) fields.set(line.slice(0, colon), line.slice(colon + 1));
  }
  return fields;
}

/** Throws unless the reply tells for sure what the server holds. */
export function parseInfo(text: string): ServerInfo {
  const fields = parseFields(text);
  const number = (name: string): number => Number(fields.get(name) ?? 0);
  const version = fields.get("valkey_version") ?? fields.get("redis_version");
  const runId = fields.get("run_id");
  const role = roleOf(fields);
  const isWhole = role === "sentinel" || (text.includes("# Keyspace\r\n") && text.endsWith("\n"));
  if (!version || !runId || !role || !isWhole) throw new Error("the INFO reply is malformed");
  if (number("loading") !== 0) throw new Error("the server is loading its data");
  const databases = numbered(fields, "db");
  const keys = databases.reduce((sum, [, values]) => sum + Number(values.keys), 0);
  const offset = number(role === "replica" ? "slave_repl_offset" : "master_repl_offset");
  if (!Number.isFinite(keys + offset)) throw new Error("the INFO reply is malformed");
  const overhead =
    number("used_memory_startup") +
    number("mem_total_replication_buffers") +
    number("mem_clients_normal") +
    number("mem_aof_buffer");
  // Replicas and the cluster bus count towards maxclients too.
  const clients =
    number("connected_clients") + number("connected_slaves") + number("cluster_connections");
  return {
    version,
    isRedis: !fields.has("valkey_version"),
    runId,
    role,
    upstream: role === "replica" ? parseUpstream(fields) : undefined,
    replicas: numbered(fields, "slave")
      .filter(([, { state }]) => state === "online")
      .map(([, { ip = "", port }]) => ({ host: ip, port: Number(port) })),
    offset,
    handingOver: (fields.get("master_failover_state") ?? "no-failover") !== "no-failover",
    keys,
    databases: databases.map(([index]) => index),
    libraries: number("number_of_libraries"),
    evictedKeys: number("evicted_keys"),
    usedMemory: number("used_memory"),
    dataMemory: Math.max(0, number("used_memory") - overhead),
    maxMemory: number("maxmemory"),
    evicts: fields.get("maxmemory_policy") !== "noeviction",
    cannotPersist: number("aof_enabled") === 1 && fields.get("aof_last_write_status") === "err",
    isOutOfClients: number("maxclients") > 0 && clients >= number("maxclients"),
  };
}

export function parseUpstream(fields: ReadonlyMap<string, string>): ReplicationLink {
  const up = fields.get("master_link_status") === "up";
  const seconds = Number(
    fields.get(up ? "master_last_io_seconds_ago" : "master_link_down_since_seconds"),
  );
  return {
    host: fields.get("master_host") ?? "",
    port: Number(fields.get("master_port")),
    up,
    hasSynced: up || seconds >= 0,
    quietSeconds: Math.max(seconds, 0) || 0,
  };
}

/** Orders versions by major and minor. Patch releases share their formats. */
export function compareVersions(a: string, b: string): number {
  const [majorA = 0, minorA = 0] = a.split(".").map(Number);
  const [majorB = 0, minorB = 0] = b.split(".").map(Number);
  return majorA - majorB || minorA - minorB;
}

function roleOf(fields: ReadonlyMap<string, string>): ServerInfo["role"] | undefined {
  if ((fields.get("server_mode") ?? fields.get("redis_mode")) === "sentinel") return "sentinel";
  if (fields.get("role") === "master") return "primary";
  return fields.get("role") === "slave" ? "replica" : undefined;
}

/** The lines such as `db0:keys=1,expires=0`. */
function numbered(fields: ReadonlyMap<string, string>, prefix: string) {
  const lines: [number, Record<string, string | undefined>][] = [];
  for (const [name, value] of fields) {
    const index = name.startsWith(prefix) ? name.slice(prefix.length) : "";
    if (/^\d+$/.test(index))
      lines.push([Number(index), Object.fromEntries(value.split(",").map((p) => p.split("=")))]);
  }
  return lines;
}
