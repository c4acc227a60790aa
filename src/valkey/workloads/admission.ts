// Why a StatefulSet has not made a Pod. Its controller says so only in an Event, so davit asks the
// API server itself, by a dry run.

import { Pods, type StatefulSet } from "../../kube/builtin.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { stallOf } from "../../runtime/controller/outcomes.ts";
import type { Instance } from "../instance/instance.ts";
import { claimNameOf, statefulSetName } from "../instance/layout.ts";
import type { Member } from "../servers/member.ts";
import { podTemplate } from "./pod-template.ts";

export async function whyNotAdmitted(
  instance: Instance,
  members: readonly Member[],
): Promise<Health | undefined> {
  const { caches, object, spec, image, pass } = instance;
  const setOf = ({ shard }: Member) =>
    caches.statefulSets.cache.get(instance.ref(statefulSetName(object, shard)));
  const missing = members.find((it) => !it.uid && hasFailedToMake(setOf(it), it.ordinal));
  const set = missing && setOf(missing);
  if (!missing || !set) return undefined;
  const ref = instance.ref(missing.pod);
  const { metadata, spec: pod } = podTemplate(object, missing.shard, image);
  const claim = { name: "data", persistentVolumeClaim: { claimName: claimNameOf(missing.pod) } };
  const volumes = [...(pod.volumes ?? []), ...(spec.storage ? [claim] : [])];
  // A policy may refuse a Pod that has no controller.
  const { name, uid } = set.metadata;
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "StatefulSet", name, uid, controller: true },
  ];
  const draft = { metadata: { ...metadata, ...ref, ownerReferences }, spec: { ...pod, volumes } };
  try {
    await pass.kube.create(Pods, draft, { dryRun: true });
    return undefined;
  } catch (error) {
    // If the Pod has been made since, it may itself be what fills the quota.
    if (!hasStatus(error, 400, 403, 422) || (await pass.kube.get(Pods, ref))) return undefined;
    return stallOf(error, `the Pod ${missing.pod}`);
  }
}

function hasFailedToMake(set: StatefulSet | undefined, ordinal: number): boolean {
  const wanted = set?.spec?.replicas ?? 0;
  const hasTried = set?.status?.observedGeneration === set?.metadata.generation;
  return ordinal < wanted && hasTried && (set?.status?.replicas ?? 0) < wanted;
}
