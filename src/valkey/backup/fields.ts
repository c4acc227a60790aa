// What clusters and failover sets have for backups and restores.
import { z } from "zod";
import { dnsName } from "../../runtime/kinds/names.ts";

/** The first time after `after` that a cron expression names, in UTC. Undefined if it names none. */
export function nextTime(schedule: string, after: number): number | undefined {
  try {
    return Bun.cron.parse(schedule, after, { tz: "UTC" })?.getTime();
  } catch {
    return undefined;
  }
}

export const backupFields = {
  backup: z
    .strictObject({
      schedule: z
        .string()
        .max(128)
        .refine((it) => nextTime(it, 0) !== undefined, "must be a cron schedule such as 0 3 * * *")
        .describe("When to take a backup: five cron fields, or a name such as @daily, in UTC."),
      keepLast: z
        .int()
        .min(1)
        .max(1000)
        .default(7)
        .describe("How many good scheduled backups to keep."),
    })
    .optional()
    .describe("Backups on a schedule. They need objectStore in davit's config file."),
  restoreFrom: z
    .strictObject({
      backup: dnsName.describe("Its name in this namespace. The ValkeyBackup need not exist."),
    })
    .optional()
    .describe("A backup to load, once, if the instance is empty. Clients wait until it is in."),
};

const restoreStatus = z.object({
  backup: z.string().describe("The backup's name."),
  phase: z
    .enum(["Loading", "Complete", "Refused"])
    .describe("Refused if the instance had data of its own."),
  bytes: z.int().optional().describe("How much of the backup is in."),
  size: z.int().optional().describe("How much it has."),
  problem: z
    .object({
      state: z.enum(["reconciling", "stalled"]).describe("stalled if someone has to act."),
      reason: z.string().describe("One word for it."),
      message: z.string().describe("What is wrong."),
    })
    .optional()
    .describe("Why the last attempt ended."),
});

export type RestoreStatus = z.output<typeof restoreStatus>;

export const backupStatusFields = {
  backupScheduledAt: z.string().describe("When the schedule last made a ValkeyBackup."),
  restore: restoreStatus.describe("How far restoreFrom has got."),
};

export type BackupSpec = z.output<z.ZodObject<typeof backupFields>>;
export type BackupStatus = z.output<z.ZodObject<typeof backupStatusFields>>;
