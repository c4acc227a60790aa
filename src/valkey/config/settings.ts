// Which server settings are the user's, which are davit's, and what they are by default.

import { parseQuantity } from "../../kube/quantity.ts";
import { hashOf } from "../../lib/digest.ts";
import type { InstanceSpec } from "../fields.ts";

export type Settings = Readonly<Record<string, string>>;

const OWNED = new RegExp(
  `^(${[
    "port|bind|bind-source-addr|unixsocket.*|protected-mode|daemonize|supervised|pidfile|logfile",
    "dir|dbfilename|appenddirname|appendfilename|include|loadmodule|rename-command|sentinel",
    "user|aclfile|requirepass|(master|primary)(auth|user)|replicaof|slaveof",
    "(replica|slave)-(announce-ip|announce-port|priority|read-only)|repl-ping-(replica|slave)-period",
    "cluster-(enabled|config-file|port|announce-.*|allow-replica-migration|preferred-endpoint-type)",
    "tls-(port|cluster|replication|(client-)?(cert|key)-file.*|ca-cert-.*)",
  ].join("|")})$`,
);

function settingText(value: unknown): string {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return String(value);
}

/** The keys of `spec.config` that are not the user's to set. The spec need not be valid. */
export function ownedKeys({ config, storage }: { config?: object; storage?: unknown }): string[] {
  // A volume is worth nothing without the log: a restart would bring old data back.
  const dropsLog = (key: string, value: unknown) =>
    key === "appendonly" && storage && settingText(value) !== "yes";
  return Object.entries(config ?? {})
    .filter(([key, value]) => OWNED.test(key) || dropsLog(key, value))
    .map(([key]) => key);
}

export function userSettings(spec: InstanceSpec): Settings {
  const owned = ownedKeys(spec);
  return Object.fromEntries(
    Object.entries(spec.config ?? {})
      .filter(([key]) => !owned.includes(key))
      .map(([key, value]) => [key, settingText(value)]),
  );
}

/** Where davit's defaults differ from the server's. */
export function baseSettings({ storage }: Pick<InstanceSpec, "storage">): Settings {
  return {
    appendonly: storage ? "yes" : "no",
    save: "",
    "repl-diskless-sync-delay": "0",
    "cluster-require-full-coverage": "no",
  };
}

/** The rest of the limit is for buffers, fragmentation and the copy that a sync makes. */
export function derivedMaxMemory(limit: string | number | undefined): string {
  return String(Math.floor((parseQuantity(limit ?? 0) ?? 0) * 0.7));
}

/**
 * A server cannot be asked for a default. These are the same in every version, so removing one of
 * these keys needs no restart.
 */
export const SERVER_DEFAULTS: Settings = {
  "active-expire-effort": "1",
  activedefrag: "no",
  appendfsync: "everysec",
  "auto-aof-rewrite-min-size": "67108864",
  "auto-aof-rewrite-percentage": "100",
  "busy-reply-threshold": "5000",
  "cluster-allow-reads-when-down": "no",
  "cluster-node-timeout": "15000",
  "cluster-replica-validity-factor": "10",
  "hash-max-listpack-entries": "512",
  "hash-max-listpack-value": "64",
  hz: "10",
  "latency-monitor-threshold": "0",
  "lfu-decay-time": "1",
  "lfu-log-factor": "10",
  loglevel: "notice",
  maxclients: "10000",
  "maxmemory-clients": "0",
  "maxmemory-policy": "noeviction",
  "maxmemory-samples": "5",
  "min-replicas-max-lag": "10",
  "min-replicas-to-write": "0",
  "notify-keyspace-events": "",
  "proto-max-bulk-len": "536870912",
  "repl-backlog-ttl": "3600",
  "repl-timeout": "60",
  "replica-serve-stale-data": "yes",
  "slowlog-log-slower-than": "10000",
  "slowlog-max-len": "128",
  "tcp-keepalive": "300",
  timeout: "0",
};

/** Stands for one value of one key, in a server's tags. */
export function settingTag(key: string, value: string): string {
  return `${key}:${hashOf(value, 12)}`;
}
