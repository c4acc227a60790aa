// Tells `--cascade=orphan` from an ordinary deletion.
//
// Kubernetes takes its `orphan` finalizer off within moments, perhaps while davit is down. What
// lasts is that it takes the owner reference off each dependent, and nothing in `ws-<name>` can have
// one. So each workspace has a witness beside it: an empty ConfigMap that it owns.

import { ConfigMaps, type Namespace, Namespaces } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Ref } from "../kube/resource.ts";
import { hasStatus, isRefusal } from "../kube/transport.ts";
import type { EventRecorder } from "../runtime/controller/events.ts";
import { isOrphaning } from "../runtime/controller/finalizers.ts";
import { isOwnedBy, ownerMarks, ownerReference } from "../runtime/ownership/marks.ts";
import type { ClusterLink } from "./clusters/cluster.ts";
import type { Workspace } from "./kinds.ts";
import { isOrphaned, ORPHANED_ANNOTATION } from "./namespace.ts";

/** By UID, so that an earlier workspace of the same name cannot speak for this one. */
function witnessOf({ metadata: { namespace, uid } }: Workspace): Ref {
  return { namespace, name: `davit-workspace-${uid}` };
}

/** It is never updated: that could put back the reference which Kubernetes has just taken off. */
export async function ensureWitness(
  { cluster, kube }: ClusterLink,
  workspace: Workspace,
  events: EventRecorder,
): Promise<void> {
  const ref = witnessOf(workspace);
  const cache = await cluster.managed(ConfigMaps);
  if (cache.get(ref)) return;
  const ownerReferences = [ownerReference(workspace)];
  const metadata = { ...ref, ...ownerMarks(workspace), ownerReferences };
  try {
    cache.absorb(await kube.create(ConfigMaps, { metadata }));
  } catch (error) {
    if (hasStatus(error, 409)) return;
    if (!isRefusal(error)) throw error;
    const message = `--cascade=orphan may not keep its volumes until davit can make a ConfigMap here: ${error.message}`;
    events.warning(workspace, "WitnessRefused", message);
  }
}

export interface HeldNamespace {
  readonly link: ClusterLink;
  readonly namespace: Namespace;
}

/** If the workspace is being orphaned, marks its namespaces to be left alone and returns true. */
export async function leaveIfOrphaned(
  home: KubeClient,
  workspace: Workspace,
  held: readonly HeldNamespace[],
): Promise<boolean> {
  const found = await home.get(ConfigMaps, witnessOf(workspace));
  const witnesses = found && isOwnedBy(found, workspace) ? [found] : [];
  // The marks answer for a pass that was cut short after it had deleted the witness.
  const isMarked = held.some(({ namespace }) => isOrphaned(namespace));
  if (!isMarked && !isOrphaning(workspace, witnesses)) return false;
  for (const { link, namespace } of held.filter((it) => !isOrphaned(it.namespace))) {
    const { metadata } = namespace;
    await link.kube.patch(Namespaces, metadata, {
      metadata: { uid: metadata.uid, annotations: { [ORPHANED_ANNOTATION]: "true" } },
    });
  }
  for (const witness of witnesses) await home.delete(ConfigMaps, witness);
  return true;
}
