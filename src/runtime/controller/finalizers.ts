// Each write is conditional on the object as it was read, so no other finalizer is lost.
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject, Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";

/** davit's one finalizer. */
export const FINALIZER = "davit.dev/finalizer";

export function hasFinalizer({ metadata }: KubeObject, finalizer = FINALIZER): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

export function addFinalizer<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  { metadata }: T,
): Promise<T> {
  const { resourceVersion, finalizers = [] } = metadata;
  return kube.patch(resource, metadata, {
    metadata: { resourceVersion, finalizers: [...finalizers, FINALIZER] },
  });
}

export async function removeFinalizer(
  kube: KubeClient,
  resource: Resource,
  { metadata }: KubeObject,
  finalizer = FINALIZER,
): Promise<void> {
  const finalizers = metadata.finalizers?.filter((name) => name !== finalizer);
  try {
    await kube.patch(resource, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion, finalizers },
    });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
  }
}

/**
 * Whether it is being deleted with `--cascade=orphan`. Kubernetes takes the owner references off
 * `dependents` and then its own finalizer, so one of the two shows it.
 */
export function isOrphaning(owner: KubeObject, dependents: readonly KubeObject[]): boolean {
  if (owner.metadata.finalizers?.includes("orphan")) return true;
  return dependents.some(({ metadata }) => !metadata.ownerReferences?.length);
}
