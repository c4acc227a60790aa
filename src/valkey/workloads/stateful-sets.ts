// The StatefulSets of an instance, with their volumes, Services and disruption budgets.

import { PersistentVolumeClaims, type StatefulSet } from "../../kube/builtin.ts";
import type { NamespacedObject } from "../../kube/resource.ts";
import { ownerMarks } from "../../runtime/ownership/marks.ts";
import type { Owned } from "../caches.ts";
import type { Instance } from "../instance/instance.ts";
import {
  headlessName,
  ordinalOf,
  SHARD_LABEL,
  shardOf,
  shardSelector,
  statefulSetName,
} from "../instance/layout.ts";
import { podTemplate } from "./pod-template.ts";
import { applyHeadlessService } from "./services.ts";
import { checkClaimIsFree, claimsOf } from "./volumes.ts";

/** The number of Pods in each shard. */
export type Sizes = Map<number, number>;

/** What exists. Only a planned step makes a shard smaller, so volumes count where a set is gone. */
export function presentSizes(instance: Instance): Sizes {
  const { caches, object } = instance;
  const sizes: Sizes = new Map();
  for (const set of caches.statefulSets.of(object)) {
    if (set.spec?.replicas && !set.metadata.deletionTimestamp)
      sizes.set(shardOf(set) ?? 0, set.spec.replicas);
  }
  const running = new Set(sizes.keys());
  const count = (item: NamespacedObject): void => {
    const shard = shardOf(item);
    if (shard === undefined || running.has(shard) || item.metadata.deletionTimestamp) return;
    sizes.set(shard, Math.max(sizes.get(shard) ?? 0, ordinalOf(item) + 1));
  };
  claimsOf(instance).forEach(count);
  // Pods that were orphaned, as opposed to those that their set's deletion is about to take.
  caches.pods
    .of(object)
    .filter(({ metadata }) => !metadata.ownerReferences?.length)
    .forEach(count);
  return sizes;
}

export async function applyShard(instance: Instance, shard: number, size: number): Promise<void> {
  const { caches, object, image } = instance;
  const name = statefulSetName(object, shard);
  const metadata = instance.meta(name, { labels: { [SHARD_LABEL]: String(shard) } });
  const selector = { matchLabels: shardSelector(object, shard) };
  const live = caches.statefulSets.cache.get(metadata);
  await applyHeadlessService(instance, shard);
  await instance.apply(caches.budgets.cache, {
    metadata,
    spec: { selector, maxUnavailable: 1 },
  });
  if (live?.metadata.deletionTimestamp) return;
  // A set that is resumed takes up what it had.
  for (let ordinal = live ? live.spec?.replicas || size : 0; ordinal < size; ordinal++)
    await checkClaimIsFree(instance, `${name}-${ordinal}`);
  await instance.apply(caches.statefulSets.cache, {
    metadata,
    spec: {
      replicas: size,
      serviceName: headlessName(object, shard),
      selector,
      podManagementPolicy: "Parallel",
      // davit picks the order, which depends on the roles.
      updateStrategy: { type: "OnDelete" },
      template: podTemplate(object, shard, image),
      volumeClaimTemplates: claimTemplates(instance, live),
    },
  });
}

/** A set's templates cannot change, so they keep their first size, and the claims are grown. */
function claimTemplates({ object, spec: { storage } }: Instance, live: StatefulSet | undefined) {
  if (!storage) return undefined;
  const fixed = live?.spec?.volumeClaimTemplates?.[0]?.spec;
  const spec = {
    accessModes: ["ReadWriteOnce"],
    storageClassName: fixed ? fixed.storageClassName : storage.storageClassName,
    resources: {
      requests: { storage: fixed?.resources?.requests?.storage ?? String(storage.capacity) },
    },
  };
  return [{ metadata: { name: "data", ...ownerMarks(object) }, spec }];
}

/** The volumes go too: they hold a drained shard or a spare copy, under an id that is forgotten. */
export async function shrinkShard(instance: Instance, shard: number, size: number): Promise<void> {
  const { caches, object, pass } = instance;
  const remove = async <T extends NamespacedObject>(owned: Owned<T>): Promise<void> => {
    for (const item of owned.of(object)) {
      if (shardOf(item) === shard) await pass.kube.delete(owned.resource, item);
    }
  };
  if (size > 0) await applyShard(instance, shard, size);
  for (const claim of claimsOf(instance)) {
    if (shardOf(claim) === shard && ordinalOf(claim) >= size)
      await pass.kube.delete(PersistentVolumeClaims, claim);
  }
  if (size > 0) return;
  await remove(caches.budgets);
  await remove(caches.services);
  await remove(caches.statefulSets);
}
