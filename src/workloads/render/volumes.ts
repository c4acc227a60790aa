// A workload's volumes, and which of them go with their owner.
import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../kube/builtin.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import type { DraftMeta } from "../../kube/resource.ts";
import { isOwnedBy, type Owner } from "../../runtime/ownership/marks.ts";
import { RETENTION_ANNOTATION, volumeClaimName } from "../names.ts";
import { type Manifest, manifest } from "../observed.ts";
import { isMap } from "../spec/check.ts";
import type { StackVolume } from "../spec/schema.ts";

/** The class that a claim was made with, if it was not left to the cluster. */
const CLASS_ANNOTATION = "davit.dev/storage-class";

/** The folder of the volume that Pods see, so that they see no lost+found. Older claims have none. */
export const FOLDER_ANNOTATION = "davit.dev/folder";
export const DATA_FOLDER = "data";

/** A claim that is yet to be made will have one. */
export function hasDataFolder(live: PersistentVolumeClaim | undefined): boolean {
  return !live || live.metadata.annotations?.[FOLDER_ANNOTATION] === DATA_FOLDER;
}

/** A claim keeps its class and never shrinks, and can grow only once it is bound. */
export function renderClaim(
  metadata: DraftMeta,
  { sizeGiB, retention }: StackVolume,
  storageClassName: string | undefined,
  live: PersistentVolumeClaim | undefined,
): Manifest {
  const present = live?.spec?.resources?.requests?.storage;
  const grows =
    live?.status?.phase === "Bound" && sizeGiB * 2 ** 30 > (parseQuantity(present ?? 0) ?? 0);
  const storage = present && !grows ? present : `${sizeGiB}Gi`;
  const className = live ? live.metadata.annotations?.[CLASS_ANNOTATION] : storageClassName;
  return manifest(PersistentVolumeClaims, {
    metadata: {
      ...metadata,
      ownerReferences: undefined,
      annotations: {
        [RETENTION_ANNOTATION]: retention,
        ...(className && { [CLASS_ANNOTATION]: className }),
      },
    },
    spec: {
      accessModes: ["ReadWriteOnce"],
      storageClassName: className,
      resources: { requests: { storage } },
    },
  });
}

/**
 * Tells which claims are deleted with their owner. A claim's own mark must say so. The owner's last
 * `workloads` and `volumes`, valid or not, can only save it: the mark may lag behind an edit.
 */
export function disposableWith(
  owner: Owner,
  workloads: unknown,
  volumes?: unknown,
): (claim: PersistentVolumeClaim) => boolean {
  const entriesOf = (map: unknown) => (isMap(map) ? Object.entries(map) : []);
  const kept = new Set<string>();
  const keep = (holder: string, declared: unknown): void => {
    for (const [key, volume] of entriesOf(declared)) {
      if (!isMap(volume) || volume.retention !== "delete-on-destroy")
        kept.add(volumeClaimName(holder, key));
    }
  };
  for (const [id, workload] of entriesOf(workloads))
    keep(id, isMap(workload) && workload.persistence);
  keep(owner.metadata.name, volumes);
  return (claim) => {
    const { name, annotations } = claim.metadata;
    const isMarked = annotations?.[RETENTION_ANNOTATION] === "delete-on-destroy";
    return isOwnedBy(claim, owner) && isMarked && !kept.has(name);
  };
}
