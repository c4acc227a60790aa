// A workload's `mounts`: the stack's own volumes, which workloads may share, and scratch folders.
import type { Container, Volume } from "../../kube/builtin.ts";
import { hashOf } from "../../lib/digest.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { nameOf, sortedEntries, volumeClaimName } from "../names.ts";
import type { Registry, Workload } from "../spec/schema.ts";
import { DATA_FOLDER } from "./volumes.ts";

type VolumeMount = NonNullable<Container["volumeMounts"]>[number];

export const stackVolumeName = (volume: string): string => fitName(`stack-${nameOf(volume)}`);

export function mountedVolumes({ mounts = {} }: Workload): string[] {
  return [...new Set(Object.values(mounts).flatMap(({ volume }) => volume ?? []))].sort();
}

/** The volumes that several Pods mount. A claim attaches to one node, so they must run together. */
export function sharedVolumes(workloads: Registry): Set<string> {
  const users = Object.values(workloads).flatMap((workload) =>
    mountedVolumes(workload).map((volume) => ({ volume, replicas: workload.replicas ?? 1 })),
  );
  const shared = [...Map.groupBy(users, ({ volume }) => volume)].filter(
    ([, all]) => all.length > 1 || all.some(({ replicas }) => replicas > 1),
  );
  return new Set(shared.map(([volume]) => volume));
}

export function renderMounts(
  workload: Workload,
  stack: string,
): { mounts: VolumeMount[]; volumes: Volume[] } {
  const volumes = new Map<string, Omit<Volume, "name">>();
  const mounts = sortedEntries(workload.mounts).map(([mountPath, mount]): VolumeMount => {
    const { volume, medium, readOnly } = mount;
    if (volume !== undefined) {
      const name = stackVolumeName(volume);
      volumes.set(name, { persistentVolumeClaim: { claimName: volumeClaimName(stack, volume) } });
      return { name, mountPath, subPath: DATA_FOLDER, readOnly: readOnly || undefined };
    }
    const name = medium ? "scratch-memory" : "scratch";
    volumes.set(name, { emptyDir: medium ? { medium: "Memory" } : {} });
    return { name, mountPath, subPath: hashOf(mountPath), readOnly: readOnly || undefined };
  });
  return { mounts, volumes: [...volumes].map(([name, source]) => ({ name, ...source })) };
}
