// How old each instance's last good backup is. Only the leader reports it.
import { Gauge } from "prom-client";

export interface BackupAge {
  readonly labels: { namespace: string; kind: string; name: string };
  readonly ageSeconds: number | undefined;
  readonly overdueSeconds: number | undefined;
}

/** Set for each term as leader, and read at each scrape. */
export const backupAges = { read: (): BackupAge[] => [] };

function gauge(name: string, help: string, field: "ageSeconds" | "overdueSeconds"): void {
  new Gauge({
    name,
    help,
    labelNames: ["namespace", "kind", "name"],
    collect() {
      this.reset();
      for (const { labels, [field]: value } of backupAges.read())
        if (value !== undefined) this.set(labels, value);
    },
  });
}

gauge("davit_valkey_backup_age_seconds", "Age of an instance's last good backup", "ageSeconds");
gauge(
  "davit_valkey_backup_overdue_seconds",
  "Time since an instance's schedule called for a backup that it does not have yet",
  "overdueSeconds",
);
