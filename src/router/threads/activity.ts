import type { Activity } from "./messages.ts";

/** The latest use of each sandbox that any of the routers saw. */
export function mergeActivity(reports: readonly Activity[]): Activity {
  const merged: Activity = new Map();
  for (const report of reports) {
    for (const [id, at] of report) merged.set(id, Math.max(at, merged.get(id) ?? 0));
  }
  return merged;
}
