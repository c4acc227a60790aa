// Server-side apply that never takes over a stranger's object, and writes nothing at rest.
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { type Draft, type KubeObject, keyOf, type Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { Stall } from "../../lib/errors.ts";
import { hashOf } from "../kinds/names.ts";
import { isOwnedBy, type Owner, ownerMarks } from "./marks.ts";

/** Shows that a field has left our intent, which a comparison of values cannot. */
const INTENT_ANNOTATION = "davit.dev/intent";

export interface ApplyOptions<T extends KubeObject> {
  /** Its marks are added. Add `ownerReference(owner)` to the draft if it should go with it. */
  readonly owner: Owner;
  /** Saves a read on every pass. It must select the draft, and may be metadata-only. */
  readonly cache?: Informer<T> | undefined;
  /** For what we apply but others may change, such as an autoscaler's replicas, use two managers. */
  readonly fieldManager?: string;
}

/** For each cached object, the digest of the draft that it is known to satisfy. */
const satisfied = new WeakMap<KubeObject, string>();

/**
 * Makes the object match the draft and returns it; from a metadata-only cache, perhaps just its
 * metadata. Throws a `Stall` if an object of that name is not this owner's.
 */
export async function applyOwned<T extends KubeObject>(
  kube: KubeClient,
  resource: Resource<T>,
  draft: Draft<T>,
  { owner, cache, fieldManager }: ApplyOptions<T>,
): Promise<T> {
  const wanted = marked(resource, draft, owner);
  const digest = hashOf(wanted, 32);
  const cached = cache?.get(wanted.metadata);
  if (cached && satisfied.get(cached) === digest) return cached;

  const write = (condition: { uid: string } | { resourceVersion: string }): Promise<T> =>
    kube.apply(
      resource,
      { ...wanted, metadata: { ...wanted.metadata, ...condition } },
      { fieldManager },
    );
  // No stored object has this version, so the apply can only create.
  const create = (): Promise<T> => write({ resourceVersion: "1" });
  const update = async (live: T | undefined): Promise<T> => {
    if (!live) return create();
    if (!isOwnedBy(live, owner)) throw conflict(live);
    return contains(live, wanted) ? live : write({ uid: live.metadata.uid });
  };
  const readAndUpdate = async (): Promise<T> => update(await kube.get(resource, wanted.metadata));

  let result: T;
  if (cached && !cache?.options.metadataOnly) result = await update(cached);
  else if (cached || !cache?.synced) result = await readAndUpdate();
  else
    result = await create().catch((error) =>
      hasStatus(error, 409) ? readAndUpdate() : Promise.reject(error),
    );

  cache?.absorb(result);
  const stored = cache?.get(wanted.metadata);
  if (stored?.metadata.resourceVersion === result.metadata.resourceVersion)
    satisfied.set(stored, digest);
  return result;
}

/** Whether `applyOwned` would leave this object as it is. */
export function isApplied<T extends KubeObject>(
  resource: Resource<T>,
  live: T,
  draft: Draft<T>,
  owner: Owner,
): boolean {
  return contains(live, marked(resource, draft, owner));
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

function marked<T extends KubeObject>(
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

const QUANTITY_MAPS = new Set(["requests", "limits"]);

/** Whether `live` has all that `wanted` has. The server adds defaults, and drops empty values. */
export function contains(live: unknown, wanted: unknown, field = "", parent = ""): boolean {
  if (wanted === undefined || wanted === null || live === wanted) return true;
  if (Array.isArray(wanted)) {
    const items: unknown = live ?? [];
    return (
      Array.isArray(items) &&
      items.length === wanted.length &&
      wanted.every((item, i) => contains(items[i], item))
    );
  }
  if (typeof wanted === "object") {
    const fields = (live ?? {}) as Record<string, unknown>;
    return Object.entries(wanted).every(([name, value]) =>
      contains(fields[name], value, name, field),
    );
  }
  if (live === undefined) return !wanted && parent !== "data" && field !== "replicas";
  if (!QUANTITY_MAPS.has(parent) && field !== "sizeLimit") return false;
  return parseQuantity(live as string) === parseQuantity(wanted as string);
}
