// Starts the controllers, and says what wakes each.

import type { Informer } from "../kube/informer.ts";
import { keyOf, type NamespacedObject } from "../kube/resource.ts";
import { openObjectStore } from "../objects/open.ts";
import type { Controller } from "../runtime/controller/controller.ts";
import { reconcileKind } from "../runtime/controller/reconciler.ts";
import { ownerKeys } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { startBackupControllers } from "./backup/controllers.ts";
import type { ValkeyCaches } from "./caches.ts";
import { watchValkey } from "./caches.ts";
import { ValkeyClusters } from "./cluster/kind.ts";
import { reconcileCluster } from "./cluster/reconciler.ts";
import { ValkeyFailovers } from "./failover/kind.ts";
import { finalizeFailover, reconcileFailover } from "./failover/reconciler.ts";
import { sentinelNameOf } from "./failover/sentinels.ts";
import type { PodFields } from "./fields.ts";
import { Instance } from "./instance/instance.ts";
import { ValkeySentinels } from "./sentinel/kind.ts";
import { reconcileSentinel } from "./sentinel/reconciler.ts";
import { ServerLinks } from "./servers/links.ts";
import type { ValkeySettings } from "./settings.ts";
import { sourceSecretOf } from "./tls/material.ts";
import { ValkeyUsers } from "./users/kind.ts";
import { finalizeUser, reconcileUser } from "./users/reconciler.ts";
import { releaseClaims } from "./workloads/volumes.ts";

/** A pass mostly waits, for a silent node or a migration, and must not keep other instances waiting. */
const WORKERS = 64;

export function startControllers(leader: Leader, settings: ValkeySettings): void {
  const caches = watchValkey(leader);
  const links = new ServerLinks(leader.signal);
  const context = {
    leader,
    caches,
    links,
    clusterDomain: settings.clusterDomain,
    objects: openObjectStore(leader.config, leader.kube),
    slotHolds: new Map<object, string>(),
  };
  const { clusters, failovers, sentinels, users, secrets } = caches;
  const needs = [
    clusters,
    failovers,
    sentinels,
    users,
    secrets,
    caches.backups,
    ...ownedCaches(caches),
  ];
  const options = (kind: string) => ({
    needs,
    workers: WORKERS,
    forget(key: string): void {
      links.drop(`${kind}/${key}`);
      links.drop(`${kind}/${key}/sentinels`);
      links.drop(`${kind}/${key}/fence`);
      caches.userReports.set(`${kind}/${key}`, undefined);
    },
  });

  const cluster = reconcileKind(leader, ValkeyClusters, {
    ...options(ValkeyClusters.kind),
    reconcile: (object, pass) => reconcileCluster(context, object, pass),
    finalize: (object, pass) =>
      releaseClaims(new Instance(context, object, pass)).then(() => "done"),
  });
  const failover = reconcileKind(leader, ValkeyFailovers, {
    ...options(ValkeyFailovers.kind),
    reconcile: (object, pass) => reconcileFailover(context, object, pass),
    finalize: (object, pass) => finalizeFailover(context, object, pass),
  });
  const sentinel = reconcileKind(leader, ValkeySentinels, {
    ...options(ValkeySentinels.kind),
    reconcile: (object, pass) => reconcileSentinel(context, object, pass),
  });
  const user = reconcileKind(leader, ValkeyUsers, {
    needs,
    reconcile: (object, pass) => reconcileUser(caches, object, pass),
    finalize: async (object) => finalizeUser(caches, object),
  });

  startBackupControllers(context, needs);

  followInputs(caches, cluster, clusters);
  followInputs(caches, failover, failovers);
  followInputs(caches, sentinel, sentinels);
  failover.follow(sentinels, ownerKeys(ValkeyFailovers.kind));
  sentinel.follow(failovers, (object) => {
    const name = sentinelNameOf(object);
    return name ? [keyOf({ ...object.metadata, name })] : [];
  });
  user.follow(secrets, ownerKeys(ValkeyUsers.kind));
  caches.userReports.on("change", (instance) => {
    for (const { metadata } of caches.usersOf(instance)) user.enqueue(keyOf(metadata));
  });
}

function ownedCaches({ pods, statefulSets, services, budgets, volumeClaims }: ValkeyCaches) {
  return [pods.cache, statefulSets.cache, services.cache, budgets.cache, volumeClaims.cache];
}

function followInputs<T extends NamespacedObject & { spec: PodFields }>(
  caches: ValkeyCaches,
  controller: Controller,
  instances: Informer<T>,
): void {
  const { kind } = instances.resource;
  for (const cache of ownedCaches(caches))
    controller.follow(cache as unknown as Informer<NamespacedObject>, ownerKeys(kind));

  const secretKeys = ({ metadata }: NamespacedObject, names: (string | undefined)[]): string[] =>
    names.flatMap((name) => (name ? [keyOf({ ...metadata, name })] : []));
  const readers = instances.index(
    (it) => secretKeys(it, [...(it.spec.auth?.passwordSecrets ?? []), sourceSecretOf(it)]),
    controller.signal,
  );
  const userReaders = caches.users.index(
    (it) => secretKeys(it, it.spec.passwordSecrets),
    controller.signal,
  );
  const instanceOf = (user: ReturnType<typeof userReaders>[number]): string[] =>
    user.spec.instance.kind === kind ? secretKeys(user, [user.spec.instance.name]) : [];
  controller.follow(caches.users, instanceOf);
  controller.follow(caches.secrets, (secret) => [
    ...ownerKeys(kind)(secret),
    ...readers(keyOf(secret.metadata)).map(({ metadata }) => keyOf(metadata)),
    ...userReaders(keyOf(secret.metadata)).flatMap(instanceOf),
  ]);
}
