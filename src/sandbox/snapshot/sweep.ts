// Deletes stored bytes that no SandboxSnapshot names: an upload that outlived its record, or what a
// removed finalizer left.

import { Namespaces } from "../../kube/builtin.ts";
import { blobKeyOf } from "../../objects/blobs.ts";
import type { ObjectStore } from "../../objects/store.ts";
import type { Leader } from "../../runtime/part.ts";
import type { History } from "../history/history.ts";
import { SandboxSnapshots } from "../kinds.ts";
import { OBJECT_PREFIX } from "./storage.ts";

const FIRST_SWEEP_MS = 600_000;
const SWEEP_EVERY_MS = 6 * 3_600_000;
/** Far longer than any upload, and than two clocks differ. */
const MIN_AGE_MS = 24 * 3_600_000;

export async function runSweeps(
  leader: Leader,
  objects: ObjectStore,
  history: History,
): Promise<void> {
  const { clock, signal, log } = leader;
  for (
    await clock.sleep(FIRST_SWEEP_MS, signal);
    !signal.aborted;
    await clock.sleep(SWEEP_EVERY_MS, signal)
  )
    await sweep(leader, objects)
      .then(() => history.prune(leader.assertLeading))
      .catch((err: unknown) => log.warn({ err }, "The object store was not swept"));
}

/** Only under the UIDs of this cluster's namespaces, since another cluster may share the store. */
export async function sweep(
  { kube, clock, log, assertLeading }: Leader,
  objects: ObjectStore,
): Promise<void> {
  const namespaces = await kube.list(Namespaces, { metadataOnly: true });
  const ours = new Set(namespaces.map(({ metadata }) => metadata.uid));
  const named = new Set((await kube.list(SandboxSnapshots)).map(({ spec }) => spec.object));
  const before = clock.now() - MIN_AGE_MS;
  for await (const { key, modifiedAt } of objects.list(OBJECT_PREFIX)) {
    if (!ours.has(key.split("/")[1] ?? "") || named.has(blobKeyOf(key)) || !(modifiedAt < before))
      continue;
    assertLeading();
    await objects.delete(key);
    log.info({ key }, "Swept an object that no snapshot names");
  }
}
