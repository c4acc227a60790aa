// Whether a stored object has drifted from its draft, for controllers and for plans alike.
//
// That is for the API server to say: it adds defaults, drops zero values and runs webhooks. So a
// write is first sent as a dry run, and there is drift only if the answer differs from what is
// stored. A field that somebody removed does; one that a webhook changes again does not.

import type { KubeClient } from "../../kube/client.ts";
import type { Draft, KubeObject, Resource } from "../../kube/resource.ts";
import { contains, hasMoreItems } from "./compare.ts";

export type Write<T> = (dryRun: boolean) => Promise<T>;

/** Without what changes by itself. */
export function contentOf(object: KubeObject): object {
  const metadata = { ...object.metadata, resourceVersion: undefined, generation: undefined };
  return { ...object, metadata, status: undefined };
}

/** The object as the write would leave it. Undefined if that is as it is now. */
async function changeBy<T extends KubeObject>(write: Write<T>, live: T): Promise<T | undefined> {
  const result = await write(true);
  return Bun.deepEquals(contentOf(result), contentOf(live)) ? undefined : result;
}

export async function writeIfChanging<T extends KubeObject>(write: Write<T>, live: T): Promise<T> {
  return (await changeBy(write, live)) ? write(false) : live;
}

export function applying<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  { metadata: { uid } }: T,
  wanted: Draft<T>,
): Write<T> {
  return (dryRun) =>
    kube.apply(resource, { ...wanted, metadata: { ...wanted.metadata, uid } }, { dryRun });
}

/** Removes the list items that others have added to the spec, which an apply leaves. */
export function trimmingLists<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  live: T,
  wanted: Draft<T>,
): Write<T> | undefined {
  const { spec } = wanted as { spec?: object };
  if (!hasMoreItems((live as { spec?: object }).spec, spec)) return undefined;
  const patch = { metadata: { resourceVersion: live.metadata.resourceVersion }, spec };
  return (dryRun) => kube.patch(resource, live.metadata, patch, { dryRun });
}

/** What `applyOwned` would make of the object. Undefined if there is no drift. */
export async function driftOf<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  live: T,
  wanted: Draft<T>,
  { ownsLists = false } = {},
): Promise<T | undefined> {
  if (contains(live, wanted)) return undefined;
  // Only the write that would come last is asked. A webhook may treat its sidecar otherwise when it
  // is there already, and then an apply and a trim would undo each other for ever.
  const isRestInPlace = ownsLists && contains(live, { ...wanted, spec: undefined });
  const trim = isRestInPlace ? trimmingLists(kube, resource, live, wanted) : undefined;
  return changeBy(trim ?? applying(kube, resource, live, wanted), live);
}
