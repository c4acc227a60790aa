// Makes a stack's new claims. How a claim is laid out is settled then, and never again.
import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Draft, KubeObject } from "../../kube/resource.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { marked } from "../../runtime/ownership/apply.ts";
import {
  identityOf,
  isOwnedBy,
  OWNER_ANNOTATION,
  type Owner,
} from "../../runtime/ownership/marks.ts";
import { WORKLOAD_LABEL } from "../names.ts";
import { workloadOf } from "../observed.ts";
import { DATA_FOLDER, FOLDER_ANNOTATION } from "../render/volumes.ts";

/**
 * A create, and not an apply: it cannot mark a claim that holds data at its root, and no later
 * apply, not even an older davit's, takes the mark off. Returns the claim that is there.
 */
export async function createClaim(
  kube: KubeClient,
  draft: Draft<PersistentVolumeClaim>,
  owner: Owner,
): Promise<PersistentVolumeClaim> {
  const live = await kube.get(PersistentVolumeClaims, draft.metadata);
  if (live && !isOwnedBy(live, owner)) throw new Stall("Conflict", takeoverAdvice(live, owner));
  const wanted = marked(PersistentVolumeClaims, draft, owner);
  if (live) {
    // The cache is behind, or cannot see a claim that has lost its labels.
    const { uid, resourceVersion } = live.metadata;
    const labels = {
      ...wanted.metadata.labels,
      [WORKLOAD_LABEL]: workloadOf(live) || workloadOf(draft),
    };
    return kube.patch(PersistentVolumeClaims, live.metadata, {
      metadata: { uid, resourceVersion, labels },
    });
  }
  const annotations = { ...wanted.metadata.annotations, [FOLDER_ANNOTATION]: DATA_FOLDER };
  return kube.create(PersistentVolumeClaims, {
    ...wanted,
    metadata: { ...wanted.metadata, annotations },
  });
}

/** For a claim that is in the way. It may hold data, so this never says to remove it. */
export function takeoverAdvice(claim: KubeObject, owner: Owner): string {
  const { name, namespace, annotations } = claim.metadata;
  const [kind, , former] = annotations?.[OWNER_ANNOTATION]?.split("/") ?? [];
  if (kind !== owner.kind || !workloadOf(claim))
    return `The claim ${name} exists and belongs to something else. Give this volume another id.`;
  const command = `kubectl annotate -n ${namespace} pvc/${name} --overwrite ${OWNER_ANNOTATION}=${identityOf(owner)}`;
  return `The claim ${name} holds the data of the ${kind} ${former}. To take it over once that no longer uses it, run: ${command}`;
}
