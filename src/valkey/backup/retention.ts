// Which scheduled backups have had their time.

import { healthOf } from "../../runtime/controller/conditions.ts";
import type { ValkeyBackup } from "./kind.ts";

/**
 * Holds the UID of the instance whose schedule made the backup. A new instance of the same name may
 * be empty, and its backups must not push out those of the one that had the data.
 */
export const SCHEDULED_BY_LABEL = "davit.dev/scheduled-by";

export function isGood({ metadata, status }: ValkeyBackup): boolean {
  return !metadata.deletionTimestamp && healthOf(status?.conditions)?.state === "ready";
}

export function takenAtOf({ status }: ValkeyBackup): number {
  return Date.parse(status?.takenAt ?? "");
}

/**
 * Those that are older than the last `keepLast` good ones. Only the newest good backup has any to
 * name, so that none goes unless a newer one has just been read in full.
 */
export function surplusFor(
  self: ValkeyBackup,
  scheduled: readonly ValkeyBackup[],
  keepLast: number,
): ValkeyBackup[] {
  const others = scheduled.filter(({ metadata }) => metadata.uid !== self.metadata.uid);
  const times = others.filter(isGood).map(takenAtOf);
  if (times.some((time) => time >= takenAtOf(self))) return [];
  const oldestKept = [takenAtOf(self), ...times].sort((a, b) => b - a)[keepLast - 1] ?? 0;
  return others.filter((it) => takenAtOf(it) < oldestKept && !it.metadata.deletionTimestamp);
}
