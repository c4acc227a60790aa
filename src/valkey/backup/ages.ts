import { nextTime } from "./fields.ts";
import type { ValkeyBackup } from "./kind.ts";
import type { BackupAge } from "./metrics.ts";
import { isGood, takenAtOf } from "./retention.ts";
import type { DataInstance } from "./visit.ts";

/** A backup of an earlier instance of the same name does not count. */
export function agesOf(
  instances: readonly DataInstance[],
  backups: readonly ValkeyBackup[],
  now: number,
): BackupAge[] {
  const good = Map.groupBy(backups.filter(isGood), ({ status }) => status?.source?.uid);
  return instances.map(({ kind, metadata: { namespace, name, uid, creationTimestamp }, spec }) => {
    const times = good.get(uid)?.map(takenAtOf);
    const last = times && Math.max(...times);
    const schedule = spec.suspend ? undefined : spec.backup?.schedule;
    const due = schedule
      ? nextTime(schedule, last ?? Date.parse(creationTimestamp ?? ""))
      : undefined;
    return {
      labels: { namespace, kind, name },
      ageSeconds: last && (now - last) / 1000,
      overdueSeconds: due && Math.max(0, now - due) / 1000,
    };
  });
}
