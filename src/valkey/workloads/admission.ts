// Why a StatefulSet has not made a Pod. Its controller says so only in an Event, so davit asks the
// API server itself, by a dry run.

import { Pods } from "../../kube/builtin.ts";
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
  const missing = members.find(({ uid, shard, ordinal }) => {
    const set = caches.statefulSets.cache.get(instance.ref(statefulSetName(object, shard)));
    return !uid && ordinal < (set?.spec?.replicas ?? 0);
  });
  if (!missing) return undefined;
  const ref = instance.ref(missing.pod);
  const { metadata, spec: pod } = podTemplate(object, missing.shard, image);
  const claim = { name: "data", persistentVolumeClaim: { claimName: claimNameOf(missing.pod) } };
  const volumes = [...(pod.volumes ?? []), ...(spec.storage ? [claim] : [])];
  const draft = { metadata: { ...metadata, ...ref }, spec: { ...pod, volumes } };
  try {
    await pass.kube.create(Pods, draft, { dryRun: true });
    return undefined;
  } catch (error) {
    // If the Pod has been made since, it may itself be what fills the quota.
    if (!hasStatus(error, 400, 403, 422) || (await pass.kube.get(Pods, ref))) return undefined;
    return stallOf(error, `the Pod ${missing.pod}`);
  }
}
