// Server-side apply that never takes over a stranger's object, and writes nothing at rest.
//
// An object that does not visibly hold its draft is checked for drift, and the answer is remembered
// until the draft or the object changes.

import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import { type Draft, type KubeObject, keyOf, type Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { hashOf } from "../../lib/digest.ts";
import { lruMap } from "../../lib/lru.ts";
import { Stall } from "../controller/outcomes.ts";
import { contains } from "./compare.ts";
import { applying, contentOf, driftOf, trimmingLists, writeIfChanging } from "./drift.ts";
import { isOwnedBy, type Owner, ownerMarks } from "./marks.ts";

/** Shows that a field has left our intent, which a comparison of values cannot. */
const INTENT_ANNOTATION = "davit.dev/intent";

export interface ApplyOptions<T extends KubeObject> {
  /** Its marks are added. Add `ownerReference(owner)` to the draft if it should go with it. */
  readonly owner: Owner;
  /** Saves a read on every pass. It must select the draft, and may be metadata-only. */
  readonly cache?: Informer<T> | undefined;
  /** Also removes the list items that others have added to the spec, which an apply leaves. */
  readonly ownsLists?: boolean;
}

/** For each cached object, the digest of the draft that it is known to satisfy. */
const satisfied = new WeakMap<KubeObject, string>();
/** By UID, the draft and the content that the server last saw agree. It outlasts a status update. */
const agreed = lruMap<string>(20_000);

/**
 * Makes the object match the draft and returns it; from a metadata-only cache, perhaps just its
 * metadata. Throws a `Stall` if an object of that name is not this owner's.
 */
export async function applyOwned<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  draft: Draft<T>,
  { owner, cache, ownsLists }: ApplyOptions<T>,
): Promise<T> {
  const wanted = marked(resource, draft, owner);
  const digest = hashOf(wanted, 32);
  const cached = cache?.get(wanted.metadata);
  if (cached && satisfied.get(cached) === digest) return cached;

  // No stored object has this version, so the apply can only create.
  const create = (): Promise<T> =>
    kube.apply(resource, { ...wanted, metadata: { ...wanted.metadata, resourceVersion: "1" } });
  const agreement = (live: T): string => `${digest} ${hashOf(contentOf(live), 32)}`;
  const update = async (live: T | undefined): Promise<T> => {
    if (!live) return create();
    if (!isOwnedBy(live, owner)) throw conflict(live);
    const { uid, annotations } = live.metadata;
    if (contains(live, wanted) || agreed.get(uid) === agreement(live)) return live;
    const isNewDraft =
      annotations?.[INTENT_ANNOTATION] !== wanted.metadata.annotations?.[INTENT_ANNOTATION];
    if (!isNewDraft && !(await driftOf(kube, resource, live, wanted, { ownsLists }))) return live;
    const applied = await applying(kube, resource, live, wanted)(false);
    const trim = ownsLists && trimmingLists(kube, resource, applied, wanted);
    return trim ? writeIfChanging(trim, applied) : applied;
  };
  const readAndUpdate = async (): Promise<T> => update(await kube.get(resource, wanted.metadata));

  let result: T;
  if (cached && !cache?.options.metadataOnly) result = await update(cached);
  else if (cached || !cache?.synced) result = await readAndUpdate();
  else
    result = await create().catch((error) =>
      hasStatus(error, 409) ? readAndUpdate() : Promise.reject(error),
    );

  if (!contains(result, wanted)) agreed.set(result.metadata.uid, agreement(result));
  cache?.absorb(result);
  const stored = cache?.get(wanted.metadata);
  if (stored?.metadata.resourceVersion === result.metadata.resourceVersion)
    satisfied.set(stored, digest);
  return result;
}

/** Deletes the owner's objects that `keep` does not name. An unsynced cache deletes nothing. */
export async function pruneOwned<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  candidates: readonly T[],
  { owner, keep }: { owner: Owner; keep: ReadonlySet<string> },
): Promise<void> {
  for (const object of candidates) {
    const { name, deletionTimestamp } = object.metadata;
    if (isOwnedBy(object, owner) && !keep.has(name) && !deletionTimestamp)
      await kube.delete(resource, object);
  }
}

/** The draft as it is applied: with the marks of its owner and its intent. */
export function marked<T extends KubeObject>(
  resource: Resource<T>,
  draft: Draft<T>,
  owner: Owner,
): Draft<T> {
  const marks = ownerMarks(owner);
  const { labels, annotations } = draft.metadata;
  // A digest of a Secret's values would let a reader of its metadata test guesses.
  const { data } = draft as { data?: object };
  const intent = hashOf(
    resource.kind === "Secret" ? { ...draft, data: Object.keys(data ?? {}).sort() } : draft,
  );
  return {
    ...draft,
    metadata: {
      ...draft.metadata,
      labels: { ...labels, ...marks.labels },
      annotations: { ...annotations, ...marks.annotations, [INTENT_ANNOTATION]: intent },
    },
  };
}

function conflict({ kind, metadata }: KubeObject): Stall {
  const message = `The ${kind} ${keyOf(metadata)} exists and belongs to something else. Remove it, or choose another name.`;
  return new Stall("Conflict", message);
}
