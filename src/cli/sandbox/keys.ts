// Tenants' keys. These commands write Secrets, so they need a kubeconfig and no running davit.

import type { Command } from "commander";
import { newApiKey, TENANT_LABEL, tenantKeyIn, tenantKeySecret } from "../../http/keys/secrets.ts";
import { Namespaces, Secrets } from "../../kube/builtin.ts";
import { formatAge } from "../../lib/duration.ts";
import { UserError } from "../../lib/errors.ts";
import {
  type ClusterFlags,
  openCluster,
  withClusterOptions,
  withDavitNamespace,
} from "../cluster-options.ts";
import { print, printAs, printError, table } from "../output.ts";

type KeyOptions = ClusterFlags & { davitNamespace: string };

export function defineKeyCommands(key: Command): void {
  const add = (usage: string, also?: Parameters<typeof withClusterOptions>[1]) =>
    withDavitNamespace(withClusterOptions(key.command(usage), also));
  add("create [name]", { output: true })
    .description("Make a key that opens one namespace, and print it once")
    .action(create);
  add("list", { output: true, allNamespaces: true }).description("List keys").action(list);
  add("revoke <id-or-name>").description("Revoke a key. Its sandboxes run on").action(revoke);
}

async function create(name: string | undefined, options: KeyOptions): Promise<void> {
  const { kube, namespace } = openCluster(options);
  if (name && !/^[\w.@-]{1,63}$/.test(name))
    throw new UserError("a key's name has at most 63 letters, digits and . _ @ -");
  const uidOf = async (name: string): Promise<string> => {
    const found = await kube.get(Namespaces, { name });
    if (!found) throw new UserError(`there is no namespace ${name}`);
    return found.metadata.uid;
  };
  const namespaceUid = await uidOf(namespace);
  await uidOf(options.davitNamespace);
  const key = newApiKey();
  const stored = await kube.create(
    Secrets,
    tenantKeySecret(key, { namespace, namespaceUid, name: name ?? "" }, options.davitNamespace),
  );
  const id = tenantKeyIn(stored)?.id;
  if (!options.output)
    printError(
      `The key ${id} opens the namespace ${namespace}. Only its hash is stored, so keep it now:`,
    );
  await printAs(options.output, { id, name, namespace, key }, () => key);
}

async function storedKeys(options: KeyOptions) {
  const { kube, listIn, namespace } = openCluster(options);
  const secrets = await kube.list(Secrets, {
    namespace: options.davitNamespace,
    labelSelector: TENANT_LABEL,
  });
  const keys = secrets.flatMap((secret) =>
    [tenantKeyIn(secret) ?? []].flat().map((key) => ({ ...key, secret })),
  );
  return { kube, keys, listIn, namespace };
}

async function list(options: KeyOptions): Promise<void> {
  const { keys, listIn } = await storedKeys(options);
  const items = keys
    .filter((key) => key.namespace === (listIn ?? key.namespace))
    .map(({ id, name, namespace, createdAt }) => ({ id, name, namespace, createdAt }));
  const rows = items.map(({ id, name, namespace, createdAt }) => [
    id,
    name || "-",
    namespace,
    formatAge(Date.now() - Date.parse(createdAt)),
  ]);
  await printAs(options.output, { items }, () =>
    items.length === 0
      ? `No keys${listIn ? ` for the namespace ${listIn}` : ""}.`
      : table([["ID", "NAME", "NAMESPACE", "AGE"], ...rows]),
  );
}

async function revoke(which: string, options: KeyOptions): Promise<void> {
  const { kube, keys, namespace } = await storedKeys(options);
  const [key, second] = keys.filter(
    (it) => it.id === which || (it.name === which && it.namespace === namespace),
  );
  if (!key) throw new UserError(`there is no key "${which}"; see davit sandbox key list -A`);
  if (second) throw new UserError(`several keys are named "${which}"; revoke one by its id`);
  await kube.delete(Secrets, key.secret);
  await print(`${key.id} revoked`);
}
