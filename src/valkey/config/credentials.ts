// An instance's passwords, and the ACL accounts that davit itself needs.

import { randomHex, sha256 } from "../../lib/digest.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { attempt, Stall } from "../../runtime/controller/outcomes.ts";
import type { Instance, SecretValues } from "../instance/instance.ts";
import type { Mode } from "../instance/layout.ts";

export const OPERATOR = "davit-operator";
export const REPLICATION_PREFIX = "davit-replication-";
export const replicationUser = (shard: number): string => `${REPLICATION_PREFIX}${shard}`;
export const SENTINEL = "davit-sentinel";
export const EXPORTER = "davit-exporter";

export interface AclAccount {
  readonly username: string;
  readonly rules: readonly string[];
  /** SHA-256 of each password. With none, any password is taken. */
  readonly hashes: readonly string[];
  /** The ValkeyUser that asked for it. */
  readonly from?: string;
}

export interface SystemPasswords {
  readonly operator: string;
  readonly replication: string;
  readonly sentinel: string;
}

export interface InstanceCredentials extends SystemPasswords {
  readonly exporter: string;
  /** The default user's passwords. The last is the one to publish. */
  readonly passwords: readonly string[];
  /** What the connection Secret says now. It works until its successor works everywhere. */
  readonly published: string | undefined;
  /** A password Secret is missing or bad, so the default user stays as it is. */
  readonly problem: Health | undefined;
}

/** Undefined until the files have been written. */
export function storedPasswords(files: SecretValues): SystemPasswords | undefined {
  const {
    "operator-password": operator,
    "replication-password": replication,
    "sentinel-password": sentinel,
  } = files;
  return operator && replication && sentinel ? { operator, replication, sentinel } : undefined;
}

/**
 * The Secrets `<name>-auth` and `<name>-files` both hold the system passwords, so that one that is
 * deleted is made again from the other. A new password would lock davit out of the running servers.
 */
export async function resolveCredentials(
  instance: Instance,
  files: SecretValues,
): Promise<InstanceCredentials> {
  const { spec } = instance;
  const stored = await instance.readSecret("auth");
  const published = (await instance.readSecret("connection")).password || undefined;
  const generate = (): string => randomHex(24);
  const system = (key: string): string => files[key] || stored[key] || generate();
  const values = {
    "operator-password": system("operator-password"),
    "replication-password": system("replication-password"),
    "sentinel-password": system("sentinel-password"),
    "exporter-password": system("exporter-password"),
    // Removing just this key asks for a new password.
    password: stored.password || (!stored["operator-password"] && published) || generate(),
  };
  await instance.writeSecret("auth", values);

  const names = spec.auth?.passwordSecrets;
  const own = spec.auth?.enabled === false ? [] : [values.password];
  const { value: passwords, problem } = await attempt(async () =>
    names ? Promise.all(names.map((name) => instance.password(name))) : own,
  );
  // A new instance has no password to fall back on.
  if (problem && !published && !files["operator-password"])
    throw new Stall(problem.reason, problem.message);
  return {
    operator: values["operator-password"],
    replication: values["replication-password"],
    sentinel: values["sentinel-password"],
    exporter: values["exporter-password"],
    passwords: passwords ?? [published ?? values.password],
    published,
    problem,
  };
}

const words = (text: string): string[] => text.trim().split(/\s+/);

const OPERATOR_RULES = `+@connection +info +role +config|get +config|set +acl`;
/** For backups. */
const SNAPSHOT_RULES = "+sync +replconf";
const DATA_RULES = {
  cluster: {
    operator: `${OPERATOR_RULES} ${SNAPSHOT_RULES} +cluster +migrate +restore-asking +function|list
      +function|load +scan +xinfo|groups +memory|usage ~*`,
    // cluster/replication.ts adds the rest, server by server.
    replication: "+replconf +ping",
  },
  failover: {
    operator: `${OPERATOR_RULES} ${SNAPSHOT_RULES} +replicaof +failover`,
    replication: "+psync +sync +replconf +ping",
  },
};
const SENTINEL_RULES = `&__sentinel__:hello +multi +exec +slaveof +replicaof +ping +subscribe +publish
  +role +info +config|rewrite +client|setname +client|kill +script|kill +failover +client|pause
  +client|unpause`;
const DISCOVERY_RULES = `&* +@connection -@dangerous +info +role +subscribe +psubscribe +unsubscribe
  +punsubscribe +sentinel|get-master-addr-by-name +sentinel|master +sentinel|masters
  +sentinel|replicas +sentinel|slaves +sentinel|sentinels +sentinel|ckquorum +sentinel|myid`;
const EXPORTER_RULES = `+@connection -@dangerous +info +config|get +slowlog|get +slowlog|len
  +latency|latest +latency|histogram +cluster|info`;

export function defaultAccount(
  mode: Mode,
  { passwords, published }: InstanceCredentials,
): AclAccount {
  const live = passwords.length > 0 && published ? [published, ...passwords] : passwords;
  // With no password, a stranger's Sentinel that reaches a reused IP would be the default user.
  const rules = live.length > 0 ? "~* &* +@all" : "~* &* +@all -@admin";
  return {
    username: "default",
    rules: words(mode === "sentinel" ? DISCOVERY_RULES : rules),
    hashes: [...new Set(live.map(sha256))].sort(),
  };
}

export function systemAccounts(
  { mode, spec }: Instance,
  credentials: InstanceCredentials,
  shards: readonly number[],
): AclAccount[] {
  const account = (username: string, password: string, rules: string): AclAccount => ({
    username,
    rules: words(rules),
    hashes: [sha256(password)],
  });
  const { operator, replication, sentinel, exporter } = credentials;
  const accounts =
    mode === "sentinel"
      ? [account(OPERATOR, operator, "&* +@all")]
      : [
          account(OPERATOR, operator, DATA_RULES[mode].operator),
          ...shards.map((shard) =>
            account(replicationUser(shard), replication, DATA_RULES[mode].replication),
          ),
        ];
  if (mode === "failover") accounts.push(account(SENTINEL, sentinel, SENTINEL_RULES));
  if (spec.exporter)
    accounts.push(
      account(EXPORTER, exporter, mode === "sentinel" ? DISCOVERY_RULES : EXPORTER_RULES),
    );
  return accounts;
}

/** What follows the name in ACL SETUSER, and in a `user` directive. */
export function aclArguments({ rules, hashes }: AclAccount): string[] {
  const passwords = hashes.length > 0 ? hashes.map((hash) => `#${hash}`) : ["nopass"];
  return ["reset", "on", ...passwords, ...rules];
}
