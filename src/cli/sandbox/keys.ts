// Tenants' keys. These commands need a kubeconfig, and no running davit.
//
// An admin of davit's namespace stores a key in a Secret there, which every release reads. Anyone
// else's key, and any that expires, is a SandboxKey in the namespace that it opens.

import type { Command } from "commander";
import { hasExpired, SandboxKeys, tenantKeyOf } from "../../http/keys/kind.ts";
import {
  newApiKey,
  TENANT_LABEL,
  type TenantKey,
  tenantKeyIn,
  tenantKeySecret,
} from "../../http/keys/secrets.ts";
import { Namespaces, Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { hasStatus } from "../../kube/transport.ts";
import { namespaceTag } from "../../lib/bound-keys.ts";
import { instant } from "../../lib/clock.ts";
import { randomHex, sha256 } from "../../lib/digest.ts";
import { durationMs, formatAge } from "../../lib/duration.ts";
import { UserError } from "../../lib/errors.ts";
import { duration } from "../../runtime/kinds/fields.ts";
import {
  type ClusterFlags,
  openCluster,
  withClusterOptions,
  withDavitNamespace,
} from "../cluster-options.ts";
import { print, printAs, printError, table } from "../output.ts";

type KeyOptions = ClusterFlags & { davitNamespace: string };

const MAX_LIFETIME_MS = 100 * 365 * 86_400_000;

export interface StoredKey extends TenantKey {
  revoke(): Promise<unknown>;
}

export function defineKeyCommands(key: Command): void {
  const add = (usage: string, also?: Parameters<typeof withClusterOptions>[1]) =>
    withDavitNamespace(withClusterOptions(key.command(usage), also));
  add("create [name]", { output: true })
    .description("Make a key that opens one namespace, and print it once")
    .option("--expires-in <duration>", "such as 720h; default: never")
    .action(create);
  add("list", { output: true, allNamespaces: true }).description("List keys").action(list);
  add("revoke <id-or-name>").description("Revoke a key. Its sandboxes run on").action(revoke);
}

export async function createOwnKey(
  kube: KubeClient,
  namespace: string,
  name: string | undefined,
  lifetimeMs: number | undefined,
): Promise<StoredKey & { key: string }> {
  const key = newApiKey() + namespaceTag(namespace);
  const expiresAt = lifetimeMs === undefined ? undefined : instant(Date.now() + lifetimeMs);
  const stored = await kube.create(SandboxKeys, {
    metadata: { namespace, name: `key-${randomHex(6)}` },
    spec: { sha256: sha256(key), name, expiresAt },
  });
  return { ...tenantKeyOf(stored), key, revoke: () => kube.delete(SandboxKeys, stored) };
}

async function createSecretKey(kube: KubeClient, namespace: string, name: string, home: string) {
  const uidOf = async (name: string): Promise<string> => {
    const found = await kube.get(Namespaces, { name });
    if (!found) throw new UserError(`there is no namespace ${name}`);
    return found.metadata.uid;
  };
  const namespaceUid = await uidOf(namespace);
  await uidOf(home);
  const key = newApiKey();
  const stored = await kube.create(
    Secrets,
    tenantKeySecret(key, { namespace, namespaceUid, name }, home),
  );
  return { ...(tenantKeyIn(stored) as TenantKey), key };
}

async function create(
  name: string | undefined,
  options: KeyOptions & { expiresIn?: string },
): Promise<void> {
  const { kube, namespace } = openCluster(options);
  const { expiresIn, davitNamespace } = options;
  if (name && !/^[\w.@-]{1,63}$/.test(name))
    throw new UserError("a key's name has at most 63 letters, digits and . _ @ -");
  const lifetimeMs = expiresIn === undefined ? undefined : durationMs(expiresIn);
  if (
    !duration.optional().safeParse(expiresIn).success ||
    lifetimeMs === 0 ||
    (lifetimeMs ?? 0) > MAX_LIFETIME_MS
  )
    throw new UserError("--expires-in must be a duration such as 12h or 720h");
  const own = () => createOwnKey(kube, namespace, name, lifetimeMs);
  const { id, key, expiresAt } = await (expiresIn
    ? own()
    : createSecretKey(kube, namespace, name ?? "", davitNamespace).catch((error: unknown) =>
        hasStatus(error, 403) ? own() : Promise.reject(error),
      ));
  if (!options.output)
    printError(
      `The key ${id} opens the namespace ${namespace}${expiresAt ? ` until ${expiresAt}` : ""}. Only its hash is stored, so keep it now:`,
    );
  await printAs(options.output, { id, name, namespace, expiresAt, key }, () => key);
}

/** Of both sorts, as far as the user may see them. */
async function storedKeys(options: KeyOptions): Promise<StoredKey[]> {
  const { kube, listIn } = openCluster(options);
  const [secrets, own] = await Promise.allSettled([
    kube.list(Secrets, { namespace: options.davitNamespace, labelSelector: TENANT_LABEL }),
    kube.list(SandboxKeys, { namespace: listIn }),
  ]);
  const found = <T>(result: PromiseSettledResult<T[]>): T[] => {
    if (result.status === "fulfilled") return result.value;
    const isOtherRead = secrets.status !== own.status;
    if (isOtherRead && hasStatus(result.reason, 403, 404)) return [];
    throw result.reason;
  };
  return [
    ...found(own).map((it) => ({ ...tenantKeyOf(it), revoke: () => kube.delete(SandboxKeys, it) })),
    ...found(secrets).flatMap((secret) => {
      const key = tenantKeyIn(secret);
      return key ? [{ ...key, revoke: () => kube.delete(Secrets, secret) }] : [];
    }),
  ];
}

async function list(options: KeyOptions): Promise<void> {
  const { listIn } = openCluster(options);
  const keys = (await storedKeys(options)).filter(
    (key) => key.namespace === (listIn ?? key.namespace),
  );
  const now = Date.now();
  const rows = keys.map((key) => [
    key.id,
    key.name || "-",
    key.namespace,
    formatAge(now - Date.parse(key.createdAt)),
    hasExpired(key, now) ? "expired" : (key.expiresAt ?? "never"),
  ]);
  const items = keys.map(({ id, name, namespace, createdAt, expiresAt }) => ({
    id,
    name,
    namespace,
    createdAt,
    expiresAt,
  }));
  await printAs(options.output, { items }, () =>
    items.length === 0
      ? `No keys${listIn ? ` for the namespace ${listIn}` : ""}.`
      : table([["ID", "NAME", "NAMESPACE", "AGE", "EXPIRES"], ...rows]),
  );
}

async function revoke(which: string, options: KeyOptions): Promise<void> {
  const { namespace } = openCluster(options);
  const [key, second] = (await storedKeys(options)).filter(
    (it) => it.id === which || (it.name === which && it.namespace === namespace),
  );
  if (!key) throw new UserError(`there is no key "${which}"; see davit sandbox key list -A`);
  if (second) throw new UserError(`several keys are named "${which}"; revoke one by its id`);
  await key.revoke();
  await print(`${key.id} revoked`);
}
