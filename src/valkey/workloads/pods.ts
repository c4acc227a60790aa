// What davit writes to an instance's Pods, and says of them.

import { type Pod, Pods } from "../../kube/builtin.ts";
import { hasStatus } from "../../kube/transport.ts";
import { formatAddress } from "../../lib/address.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import type { NodeStatus } from "../fields.ts";
import type { Instance } from "../instance/instance.ts";
import { ROLE_LABEL } from "../instance/layout.ts";
import type { Member } from "../servers/member.ts";

const FILES_ANNOTATION = "davit.dev/files";

/** The Pod that was observed, and never its successor. */
export function podOf(instance: Instance, { pod, uid }: Member): Pod | undefined {
  const found = instance.caches.pods.cache.get(instance.ref(pod));
  return found?.metadata.uid === uid ? found : undefined;
}

export function nodeStatus(member: Member): NodeStatus {
  const { pod, server, silence, internal, announced, nodeName } = member;
  return {
    pod,
    role: server?.role ?? "unknown",
    inSync: server?.upstream?.up,
    version: server?.version,
    ip: internal?.host,
    announced: announced && formatAddress(announced),
    nodeName,
    problem: silence,
  };
}

/**
 * A replica gets its label once it is in sync, and after that is left to its readiness probe.
 * Any change to a Pod that is not ready has the kubelet run that probe at once.
 */
export async function labelRoles(
  instance: Instance,
  members: readonly Member[],
  primaryOf: (shard: number) => string | undefined,
): Promise<void> {
  const roleOf = ({ pod, shard, server, ready }: Member, present: string | undefined) => {
    const primary = primaryOf(shard);
    if (pod === primary) return "primary";
    if (server?.upstream?.up || (present === "replica" && ready)) return "replica";
    return present === "primary" && !primary && !server ? present : undefined;
  };
  // The old primary loses its label before the new one gets it.
  const isPrimary = ({ pod, shard }: Member): number => Number(pod === primaryOf(shard));
  for (const member of members.toSorted((a, b) => isPrimary(a) - isPrimary(b))) {
    const present = podOf(instance, member)?.metadata.labels?.[ROLE_LABEL];
    const role = roleOf(member, present);
    if (role !== present) await patch(instance, member, { labels: { [ROLE_LABEL]: role ?? null } });
  }
}

/** The kubelet updates a mounted Secret within a minute or so, but at once if the Pod changes. */
export async function refreshMounts(
  instance: Instance,
  members: readonly Member[],
  digest: string,
): Promise<void> {
  for (const member of members.filter(({ server, terminating }) => server && !terminating)) {
    const present = podOf(instance, member)?.metadata.annotations?.[FILES_ANNOTATION];
    if (present !== digest)
      await patch(instance, member, { annotations: { [FILES_ANNOTATION]: digest } });
  }
}

/**
 * Says what it waits for, if the Pod may not go yet. A Pod that serves is evicted and not deleted,
 * so the API server decides between this restart and a node drain that wants its neighbour.
 */
export async function restartPod(
  instance: Instance,
  member: Member,
  isServing: boolean,
): Promise<Health | undefined> {
  const { caches, pass, object } = instance;
  const pod = podOf(instance, member);
  // Until its controller has seen the new template, a set would bring the old Pod back.
  const isSeen = caches.statefulSets
    .of(object)
    .every(({ status, metadata }) => status?.observedGeneration === metadata.generation);
  if (!pod || !isSeen) return reconciling("Restarting", `About to restart ${member.pod}.`);
  if (!isServing) await pass.kube.delete(Pods, pod);
  else if (!(await pass.kube.evict(Pods, pod)))
    return reconciling(
      "WaitingForBudget",
      `${member.pod} will restart once its PodDisruptionBudget has room.`,
    );
  // The next pass must not take it for a healthy Pod, and restart its neighbour too.
  const stopping = await pass.kube.get(Pods, pod.metadata);
  if (stopping) caches.pods.cache.absorb(stopping);
  return undefined;
}

/** Kubernetes waits for a lost node for ever. With no volume to share, its Pods can be let go. */
export async function releaseLostPods(
  instance: Instance,
  unneeded: readonly Member[],
): Promise<void> {
  for (const member of instance.spec.storage ? [] : unneeded) {
    const pod = podOf(instance, member);
    const isOverdue = Date.parse(pod?.metadata.deletionTimestamp ?? "") < Date.now();
    if (pod && isOverdue && !member.server)
      await instance.pass.kube.delete(Pods, pod, { gracePeriodSeconds: 0 });
  }
}

async function patch(instance: Instance, member: Member, changes: object): Promise<void> {
  const pod = podOf(instance, member);
  if (!pod) return;
  try {
    const body = { metadata: { ...changes, uid: pod.metadata.uid } };
    instance.caches.pods.cache.absorb(await instance.pass.kube.patch(Pods, pod.metadata, body));
  } catch (error) {
    if (!hasStatus(error, 404, 409, 422)) throw error;
  }
}
