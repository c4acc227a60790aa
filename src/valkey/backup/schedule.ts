// Makes a ValkeyBackup when an instance's schedule says so. The backup's own controller does the rest.

import { hasStatus } from "../../kube/transport.ts";
import { instant } from "../../lib/clock.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { problemOf } from "../../runtime/controller/outcomes.ts";
import type { ValkeyContext } from "../context.ts";
import type { Instance } from "../instance/instance.ts";
import { nextTime } from "./fields.ts";
import { ValkeyBackups } from "./kind.ts";
import { SCHEDULED_BY_LABEL } from "./retention.ts";
import { requireStore } from "./stored.ts";
import type { DataInstance } from "./visit.ts";

/** Such as `orders-20260301-030000`. */
export function backupName(instance: string, time: number): string {
  return `${instance}-${instant(time).slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}`;
}

/** Times that were missed, or that came while one was unfinished, are made up by a single backup. */
export function scheduleBackup(
  { leader, objects, caches }: ValkeyContext,
  instance: Instance<DataInstance>,
): Promise<Health | undefined> {
  return problemOf(async () => {
    const { kind, metadata, spec, status } = instance.object;
    if (!spec.backup) return;
    requireStore(objects);
    const earlier = caches.backupsScheduledBy(instance.object);
    // The objects count too, in case davit was killed before it could note the last one.
    const times = [metadata, ...earlier.map((it) => it.metadata)].map((it) => it.creationTimestamp);
    const last = Math.max(
      ...[...times, status?.backupScheduledAt].map((it) => Date.parse(it ?? "") || 0),
    );
    const now = leader.clock.now();
    const isDue = (nextTime(spec.backup.schedule, last) ?? Infinity) <= now;
    if (!isDue || spec.suspend || earlier.some((it) => !it.status?.takenAt)) return;
    const labels = { [SCHEDULED_BY_LABEL]: metadata.uid };
    const draft = {
      metadata: { ...instance.ref(backupName(metadata.name, now)), labels },
      spec: { instance: { kind: kind as "ValkeyCluster", name: metadata.name }, retain: true },
    };
    try {
      caches.backups.absorb(await instance.pass.kube.create(ValkeyBackups, draft));
    } catch (error) {
      // Someone's backup has this second's name. The next pass has another.
      if (hasStatus(error, 409)) return;
      throw error;
    }
    await instance.record({ backupScheduledAt: instant(now) });
  });
}
