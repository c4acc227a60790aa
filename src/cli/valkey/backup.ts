// `davit valkey backup` and `restore`. They write objects and wait, so they need no way to the store.

import type { KubeClient } from "../../kube/client.ts";
import type { Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { UserError } from "../../lib/errors.ts";
import { formatProblems } from "../../lib/validation.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import { type Kind, validateSpec } from "../../runtime/kinds/kind.ts";
import { type ValkeyBackup, ValkeyBackups } from "../../valkey/backup/kind.ts";
import { backupName } from "../../valkey/backup/schedule.ts";
import type { DataInstance } from "../../valkey/backup/visit.ts";
import { ValkeyClusters } from "../../valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../valkey/failover/kind.ts";
import { type ClusterFlags, openCluster } from "../cluster-options.ts";
import { print } from "../output.ts";
import { formatBytes } from "../progress-line.ts";
import { type Found, find, lookUp, withData } from "./find.ts";
import { follow, Stalled } from "./follow.ts";

type NamespacedRef = { namespace: string; name: string };

export interface RestoreFlags extends ClusterFlags {
  readonly from: string;
  readonly mode?: "cluster" | "failover";
  readonly shards?: string;
  readonly replicas?: string;
  readonly image?: string;
}

export async function backUp(name: string, options: ClusterFlags & { as?: string }): Promise<void> {
  const found = await find(name, options);
  const { kind, metadata } = withData(found);
  const ref = { namespace: metadata.namespace, name: options.as ?? backupName(name, Date.now()) };
  const spec = { instance: { kind: kind as "ValkeyCluster", name }, retain: true };
  const created = await found.kube
    .create(ValkeyBackups, { metadata: ref, spec })
    .catch((error: unknown) => {
      throw hasStatus(error, 409) ? new UserError(`the backup ${ref.name} exists already`) : error;
    });
  const { status } = await followNew(found.kube, created);
  await print(`${ref.name} is stored: ${status?.keys} keys, ${formatBytes(status?.bytes ?? 0)}`);
}

/** One that this command made is taken back if it stalls, or it would be taken unasked later. */
function followNew(kube: KubeClient, backup: ValkeyBackup): Promise<ValkeyBackup> {
  return followBackup(kube, backup).catch(async (error: unknown) => {
    if (error instanceof Stalled) await kube.delete(ValkeyBackups, backup);
    throw error;
  });
}

function followBackup(kube: KubeClient, backup: ValkeyBackup): Promise<ValkeyBackup> {
  return follow(kube, ValkeyBackups, backup, ({ status }) => {
    const stored = status?.bytes ? `Stored ${formatBytes(status.bytes)}.` : "";
    return `${stored} ${healthOf(status?.conditions)?.message ?? ""}`.trim() || undefined;
  });
}

export async function restore(name: string, options: RestoreFlags): Promise<void> {
  const { kube, namespace } = openCluster(options);
  const ref = { namespace, name };
  const existing = await lookUp(kube, ref);
  const { mode, shards, replicas, image, from } = options;
  if (existing && (mode ?? shards ?? replicas ?? image) !== undefined)
    throw new UserError(`${name} exists, so --mode, --shards, --replicas and --image do not apply`);
  if (mode === "failover" && shards !== undefined)
    throw new UserError("a failover set has no shards: leave out --shards");
  const backup = await findBackup(kube, { namespace, name: from });
  if (existing) await restoreInto(existing, from);
  else {
    const { kind, spec } = newInstance(name, backup, options);
    await followRestore(kube, kind, await kube.create(kind, { metadata: ref, spec } as never));
  }
  await print(`${name} is ready, with the data of ${from} from ${backup.status?.takenAt}`);
}

/** If only the store has it, a ValkeyBackup is made to stand for it. */
async function findBackup(kube: KubeClient, ref: NamespacedRef): Promise<ValkeyBackup> {
  const known = await kube.get(ValkeyBackups, ref);
  if (known) return followBackup(kube, known);
  return followNew(
    kube,
    await kube.create(ValkeyBackups, { metadata: ref, spec: { retain: true } }),
  );
}

async function restoreInto(found: Found, backup: string): Promise<void> {
  const { kube } = found;
  const { metadata, spec, status } = withData(found);
  const kind = found.kind as Resource<DataInstance>;
  const refusal = new UserError(
    `${metadata.name} has data, and a restore never overwrites that. Give the name of a new instance`,
  );
  if (status?.restore && status.restore.phase !== "Loading") throw refusal;
  const ask = (restoreFrom: object | null) =>
    kube.patch(kind, metadata, { metadata: { uid: metadata.uid }, spec: { restoreFrom } });
  await followRestore(kube, kind, await ask({ backup })).catch(async (error: unknown) => {
    if (!(error instanceof Stalled && error.health.reason === "NotEmpty")) throw error;
    await ask(spec.restoreFrom ?? null);
    throw refusal;
  });
}

function followRestore(kube: KubeClient, kind: Resource<DataInstance>, written: DataInstance) {
  return follow(kube, kind, written, ({ status }) => {
    const { bytes = 0, size } = status?.restore ?? {};
    return size ? `Loaded ${formatBytes(bytes)} of ${formatBytes(size)}.` : undefined;
  });
}

/** Like the backup's source, but for what the flags say. */
export function newInstance(name: string, { status }: ValkeyBackup, options: RestoreFlags) {
  const { shards, replicas, replicasPerShard, ...common } = status?.source?.spec ?? {};
  const wasCluster = status?.source?.kind === ValkeyClusters.kind;
  const isCluster = options.mode ? options.mode === "cluster" : wasCluster || !!options.shards;
  const count = Number(options.replicas ?? replicasPerShard ?? replicas);
  const shape = isCluster
    ? {
        shards: options.shards === undefined ? shards : Number(options.shards),
        replicasPerShard: count,
      }
    : { replicas: count };
  const image = options.image ?? common.image;
  const spec = { ...common, ...shape, image, restoreFrom: { backup: options.from } };
  const kind = (isCluster ? ValkeyClusters : ValkeyFailovers) as Kind<DataInstance>;
  const checked = validateSpec(kind, { metadata: { name }, spec });
  if (!checked.ok) throw new UserError(formatProblems(checked.problems));
  return { kind, spec };
}
