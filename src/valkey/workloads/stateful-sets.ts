// The StatefulSets of an instance, with their volumes, Services and disruption budgets.

import { PersistentVolumeClaims, type StatefulSet } from "../../kube/builtin.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import type { NamespacedObject } from "../../kube/resource.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { ownerMarks, ownerReference } from "../../runtime/ownership/marks.ts";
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

/** The number of Pods in each shard. */
export type Sizes = Map<number, number>;

/** What exists. Only a planned step makes a shard smaller, so volumes count where a set is gone. */
export function presentSizes({ caches, object }: Instance): Sizes {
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
  caches.volumeClaims.of(object).forEach(count);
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

export async function updateClaims({
  caches,
  object,
  spec: { storage },
  pass,
}: Instance): Promise<void> {
  if (!storage) return;
  const wanted = parseQuantity(storage.capacity) ?? 0;
  const claims = caches.volumeClaims
    .of(object)
    .filter(({ metadata }) => !metadata.deletionTimestamp);
  const patch = async (claim: (typeof claims)[number], metadata: object, spec?: object) => {
    const { resourceVersion } = claim.metadata;
    const body = { metadata: { ...metadata, resourceVersion }, spec };
    caches.volumeClaims.cache.absorb(
      await pass.kube.patch(PersistentVolumeClaims, claim.metadata, body),
    );
  };
  for (const claim of claims) {
    const references = claim.metadata.ownerReferences ?? [];
    const others = references.filter(({ uid }) => uid !== object.metadata.uid);
    const isRetained = others.length === references.length;
    const own = storage.retain ? [] : [{ ...ownerReference(object), controller: false }];
    if (isRetained !== storage.retain) await patch(claim, { ownerReferences: [...others, ...own] });
  }
  for (const claim of caches.volumeClaims
    .of(object)
    .filter(({ status }) => status?.phase === "Bound")) {
    const requested = claim.spec?.resources?.requests?.storage ?? "0";
    const size = parseQuantity(requested) ?? 0;
    if (size > wanted) {
      const message = `The volume ${claim.metadata.name} cannot shrink. Set storage.capacity to ${requested} or more.`;
      throw new Stall("StorageCannotShrink", message);
    }
    if (size < wanted)
      await patch(claim, {}, { resources: { requests: { storage: String(storage.capacity) } } });
  }
}

/** The volumes go too: they hold a drained shard or a spare copy, under an id that is forgotten. */
export async function shrinkShard(instance: Instance, shard: number, size: number): Promise<void> {
  const { caches, object, pass } = instance;
  const remove = async <T extends NamespacedObject>(owned: Owned<T>, from = 0): Promise<void> => {
    for (const item of owned.of(object)) {
      if (shardOf(item) === shard && !(ordinalOf(item) < from))
        await pass.kube.delete(owned.resource, item);
    }
  };
  if (size > 0) await applyShard(instance, shard, size);
  await remove(caches.volumeClaims, size);
  if (size > 0) return;
  await remove(caches.budgets);
  await remove(caches.services);
  await remove(caches.statefulSets);
}
