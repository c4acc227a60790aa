// Starts the four controllers, and says what wakes each.

import type { Informer } from "../kube/informer.ts";
import { keyOf, type NamespacedObject } from "../kube/resource.ts";
import type { Controller } from "../runtime/controller/controller.ts";
import { reconcileKind } from "../runtime/controller/reconciler.ts";
import { ownerKeys } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { ValkeyClusters } from "./cluster/kind.ts";
import { reconcileCluster } from "./cluster/reconciler.ts";
import { ValkeyFailovers } from "./failover/kind.ts";
import { finalizeFailover, reconcileFailover } from "./failover/reconciler.ts";
import { sentinelNameOf } from "./failover/sentinels.ts";
import type { PodFields } from "./fields.ts";
import { ValkeySentinels } from "./sentinel/kind.ts";
import { reconcileSentinel } from "./sentinel/reconciler.ts";
import type { ValkeySettings } from "./settings.ts";
import { sourceSecretOf } from "./tls/material.ts";
import { ValkeyUsers } from "./users/kind.ts";
import { finalizeUser, reconcileUser } from "./users/reconciler.ts";
import { createWorld, type World } from "./world.ts";

/** A pass mostly waits, for a silent node or a migration, and must not keep other instances waiting. */
const WORKERS = 64;

export function startControllers(leader: Leader, settings: ValkeySettings): void {
  const world = createWorld(leader, settings);
  const { clusters, failovers, sentinels, users, secrets } = world;
  const needs = [clusters, failovers, sentinels, users, secrets, ...ownedCaches(world)];
  const options = (kind: string) => ({
    needs,
    workers: WORKERS,
    forget(key: string): void {
      world.links.drop(`${kind}/${key}`);
      world.links.drop(`${kind}/${key}/sentinels`);
      world.userReports.set(`${kind}/${key}`, undefined);
    },
  });

  const cluster = reconcileKind(leader, ValkeyClusters, {
    ...options(ValkeyClusters.kind),
    reconcile: (object, pass) => reconcileCluster(world, object, pass),
  });
  const failover = reconcileKind(leader, ValkeyFailovers, {
    ...options(ValkeyFailovers.kind),
    reconcile: (object, pass) => reconcileFailover(world, object, pass),
    finalize: (object, pass) => finalizeFailover(world, object, pass),
  });
  const sentinel = reconcileKind(leader, ValkeySentinels, {
    ...options(ValkeySentinels.kind),
    reconcile: (object, pass) => reconcileSentinel(world, object, pass),
  });
  const user = reconcileKind(leader, ValkeyUsers, {
    needs,
    reconcile: (object, pass) => reconcileUser(world, object, pass),
    finalize: async (object) => finalizeUser(world, object),
  });

  followInputs(world, cluster, clusters);
  followInputs(world, failover, failovers);
  followInputs(world, sentinel, sentinels);
  failover.follow(sentinels, ownerKeys(ValkeyFailovers.kind));
  sentinel.follow(failovers, (object) => {
    const name = sentinelNameOf(object);
    return name ? [keyOf({ ...object.metadata, name })] : [];
  });
  user.follow(secrets, ownerKeys(ValkeyUsers.kind));
  world.userReports.onChange = (instance) => {
    for (const { metadata } of world.usersOf(instance)) user.enqueue(keyOf(metadata));
  };
}

function ownedCaches({ pods, statefulSets, services, budgets, claims }: World) {
  return [pods.cache, statefulSets.cache, services.cache, budgets.cache, claims.cache];
}

function followInputs<T extends NamespacedObject & { spec: PodFields }>(
  world: World,
  controller: Controller,
  instances: Informer<T>,
): void {
  const { kind } = instances.resource;
  for (const cache of ownedCaches(world))
    controller.follow(cache as unknown as Informer<NamespacedObject>, ownerKeys(kind));

  const secretKeys = ({ metadata }: NamespacedObject, names: (string | undefined)[]): string[] =>
    names.flatMap((name) => (name ? [keyOf({ ...metadata, name })] : []));
  const readers = instances.index(
    (it) => secretKeys(it, [...(it.spec.auth?.passwordSecrets ?? []), sourceSecretOf(it)]),
    controller.signal,
  );
  const userReaders = world.users.index(
    (it) => secretKeys(it, it.spec.passwordSecrets),
    controller.signal,
  );
  const instanceOf = (user: ReturnType<typeof userReaders>[number]): string[] =>
    user.spec.instance.kind === kind ? secretKeys(user, [user.spec.instance.name]) : [];
  controller.follow(world.users, instanceOf);
  controller.follow(world.secrets, (secret) => [
    ...ownerKeys(kind)(secret),
    ...readers(keyOf(secret.metadata)).map(({ metadata }) => keyOf(metadata)),
    ...userReaders(keyOf(secret.metadata)).flatMap(instanceOf),
  ]);
}
