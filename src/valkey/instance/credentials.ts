// An instance's passwords, and the ACL accounts that davit itself needs.
import { randomBytes } from "node:crypto";
import type { Instance, SecretValues } from "./instance.ts";
import type { Mode } from "./layout.ts";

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

export interface InstanceCredentials {
  readonly operator: string;
  readonly replication: string;
  readonly sentinel: string;
  readonly exporter: string;
  /** The default user's passwords. The last is the one to publish. */
  readonly passwords: readonly string[];
  /** What the connection Secret says now. It works until its successor works everywhere. */
  readonly published: string | undefined;
  /** A password Secret is missing or bad, so the default user stays as it is. */
  readonly isFrozen: boolean;
}

export const sha256 = (text: string): string => Bun.SHA256.hash(text, "hex");

/**
 * `<name>-auth` and `<name>-files` both hold the system passwords, and each restores the other:
 * a new operator password would lock davit out of the running servers.
 */
export async function resolveCredentials(
  instance: Instance,
  files: SecretValues,
): Promise<InstanceCredentials> {
  const { world, pass, spec } = instance;
  const stored = await instance.readSecret("auth");
  const published = (await instance.readSecret("connection")).password || undefined;
  const generate = (): string => randomBytes(24).toString("hex");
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

  const read = (names: readonly string[]) =>
    Promise.all(names.map((name) => world.secretValues.password(pass.kube, instance.ref(name))));
  const names = spec.auth?.passwordSecrets;
  let passwords = spec.auth?.enabled === false ? [] : [values.password];
  if (names) {
    const fallback = published ?? (files["operator-password"] && values.password);
    passwords = fallback ? ((await instance.attempt(() => read(names))) ?? []) : await read(names);
  }
  const isFrozen = names !== undefined && passwords.length === 0;
  return {
    operator: values["operator-password"],
    replication: values["replication-password"],
    sentinel: values["sentinel-password"],
    exporter: values["exporter-password"],
    passwords: isFrozen ? [published ?? values.password] : passwords,
    published,
    isFrozen,
  };
}

const words = (text: string): string[] => text.trim().split(/\s+/);

const OPERATOR_RULES = `+@connection +info +role +config|get +config|set +acl`;
const DATA_RULES = {
  cluster: {
    operator: `${OPERATOR_RULES} +cluster +migrate +restore-asking ~*`,
    // cluster/replication.ts adds the rest, server by server.
    replication: "+replconf +ping",
  },
  failover: {
    operator: `${OPERATOR_RULES} +replicaof +failover`,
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
