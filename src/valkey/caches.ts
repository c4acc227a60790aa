// What the Valkey controllers see of the cluster, for one term as leader.

import {
  PersistentVolumeClaims,
  PodDisruptionBudgets,
  Pods,
  Secrets,
  Services,
  StatefulSets,
} from "../kube/builtin.ts";
import type { Informer } from "../kube/informer.ts";
import type { KubeObject, Ref, Resource } from "../kube/resource.ts";
import { SecretCache } from "../kube/secret-cache.ts";
import { identityOf, MANAGED, OWNER_ANNOTATION, type Owner } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { ValkeyBackups } from "./backup/kind.ts";
import { SCHEDULED_BY_LABEL } from "./backup/retention.ts";
import { ValkeyClusters } from "./cluster/kind.ts";
import { ValkeyFailovers } from "./failover/kind.ts";
import { IMAGE_CHECK_NAME, NAME_LABEL } from "./instance/layout.ts";
import { ValkeySentinels } from "./sentinel/kind.ts";
import { ValkeyUsers } from "./users/kind.ts";
import { UserReports } from "./users/reports.ts";

export type ValkeyCaches = ReturnType<typeof watchValkey>;

export interface Owned<T extends KubeObject> {
  readonly resource: Resource<T>;
  readonly cache: Informer<T>;
  of(owner: Owner): T[];
}

export function watchValkey(leader: Leader) {
  const owned = <T extends KubeObject>(
    resource: Resource<T>,
    labelSelector = MANAGED,
  ): Owned<T> => {
    const cache = leader.watch(resource, { labelSelector });
    const find = cache.index(({ metadata }) => {
      const owner = metadata.annotations?.[OWNER_ANNOTATION];
      return owner?.startsWith("Valkey") ? [owner] : [];
    }, leader.signal);
    const of = (owner: Owner) => find(identityOf(owner));
    return { resource, cache, of };
  };
  const users = leader.watch(ValkeyUsers);
  const secrets = leader.watch(Secrets, { metadataOnly: true });
  const clusters = leader.watch(ValkeyClusters);
  const failovers = leader.watch(ValkeyFailovers);
  const backups = leader.watch(ValkeyBackups);
  const scheduled = backups.index(({ metadata: { namespace, labels } }) => {
    const uid = labels?.[SCHEDULED_BY_LABEL];
    return uid ? [`${namespace}/${uid}`] : [];
  }, leader.signal);
  return {
    clusters,
    failovers,
    dataInstance: (kind: string, ref: Ref) =>
      (kind === ValkeyClusters.kind ? clusters : failovers).get(ref),
    backups,
    backupsScheduledBy: ({ metadata }: KubeObject) =>
      scheduled(`${metadata.namespace}/${metadata.uid}`),
    sentinels: leader.watch(ValkeySentinels),
    users,
    /** By `Kind/namespace/name` of their instance. */
    usersOf: users.index(
      ({ metadata, spec }) => [`${spec.instance.kind}/${metadata.namespace}/${spec.instance.name}`],
      leader.signal,
    ),
    // Other parts' Pods may be many, and have caches of their own.
    pods: owned(Pods, `${MANAGED},${NAME_LABEL} in (valkey,${IMAGE_CHECK_NAME})`),
    statefulSets: owned(StatefulSets),
    services: owned(Services),
    budgets: owned(PodDisruptionBudgets),
    volumeClaims: owned(PersistentVolumeClaims),
    secrets,
    secretValues: new SecretCache(secrets),
    userReports: new UserReports(),
  };
}
