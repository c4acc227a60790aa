// Which PersistentVolumeClaims an instance may mount, grow and delete.
//
// A claim has the owner's mark and no owner reference, so Kubernetes never collects it. Only the
// finalizer deletes it, by what `storage.retain` says at that moment: a reference would hold an
// older word, if the spec had changed while davit was paused or away.

import {
  type PersistentVolumeClaim,
  PersistentVolumeClaims,
  StatefulSets,
} from "../../kube/builtin.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { isOrphaning } from "../../runtime/controller/finalizers.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { identityOf, isOwnedBy, OWNER_ANNOTATION } from "../../runtime/ownership/marks.ts";
import type { Instance } from "../instance/instance.ts";
import { claimNameOf } from "../instance/layout.ts";

/** In Unix seconds. */
export const PRIMARY_SINCE_ANNOTATION = "davit.dev/primary-since";

/** An instance with no storage has none, whatever an earlier one of its name left. */
export function claimsOf({ caches, object, spec }: Instance): PersistentVolumeClaim[] {
  if (!spec.storage) return [];
  return caches.volumeClaims.of(object).filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** A StatefulSet mounts whatever claim has the right name. */
export async function checkClaimIsFree(instance: Instance, pod: string): Promise<void> {
  const { spec, object, pass } = instance;
  const name = claimNameOf(pod);
  const claim = spec.storage && (await pass.kube.get(PersistentVolumeClaims, instance.ref(name)));
  if (!claim || isOwnedBy(claim, object)) return;
  const message = `The PersistentVolumeClaim ${name} is not this instance's, and ${pod} would write to it. Choose another name, or hand it over with the annotation ${OWNER_ANNOTATION}=${identityOf(object)}.`;
  throw new Stall("Conflict", message);
}

export async function updateClaims(instance: Instance): Promise<void> {
  await dropReferences(instance);
  const capacity = String(instance.spec.storage?.capacity);
  const wanted = parseQuantity(capacity) ?? 0;
  for (const claim of claimsOf(instance).filter(({ status }) => status?.phase === "Bound")) {
    const requested = claim.spec?.resources?.requests?.storage ?? "0";
    const size = parseQuantity(requested) ?? 0;
    if (size > wanted) {
      const message = `The volume ${claim.metadata.name} cannot shrink. Set storage.capacity to ${requested} or more.`;
      throw new Stall("StorageCannotShrink", message);
    }
    if (size < wanted)
      await patch(instance, claim, {}, { resources: { requests: { storage: capacity } } });
  }
}

/** For an instance that is being deleted. Its spec need not be valid. */
export async function releaseClaims(instance: Instance): Promise<void> {
  const { caches, object, spec, pass } = instance;
  await dropReferences(instance);
  if (spec.storage?.retain !== false || isOrphaning(object, caches.statefulSets.of(object))) return;
  // A set that outlived its claims would make them again.
  for (const set of caches.statefulSets.of(object)) await pass.kube.delete(StatefulSets, set);
  for (const claim of claimsOf(instance)) await pass.kube.delete(PersistentVolumeClaims, claim);
}

/**
 * Leaves word for the next set of this name. The status goes with the object, and a Pod marks its
 * own volume only at its next probe, which may never come.
 */
export async function notePrimary(instance: Instance, pod: string, since: number): Promise<void> {
  const claim = claimsOf(instance).find(({ metadata }) => metadata.name === claimNameOf(pod));
  if (claim && claim.metadata.annotations?.[PRIMARY_SINCE_ANNOTATION] !== String(since))
    await patch(instance, claim, { annotations: { [PRIMARY_SINCE_ANNOTATION]: String(since) } });
}

/** The first release gave a claim an owner reference unless it was to be retained. */
async function dropReferences(instance: Instance): Promise<void> {
  for (const claim of claimsOf(instance)) {
    const references = claim.metadata.ownerReferences ?? [];
    const others = references.filter(({ uid }) => uid !== instance.object.metadata.uid);
    if (others.length < references.length)
      await patch(instance, claim, { ownerReferences: others });
  }
}

async function patch(
  { caches, pass }: Instance,
  claim: PersistentVolumeClaim,
  metadata: object,
  spec?: object,
): Promise<void> {
  const body = { metadata: { ...metadata, resourceVersion: claim.metadata.resourceVersion }, spec };
  caches.volumeClaims.cache.absorb(
    await pass.kube.patch(PersistentVolumeClaims, claim.metadata, body),
  );
}
