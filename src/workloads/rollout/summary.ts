// One health for a whole registry.
import { type Health, ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { WorkloadStatus } from "../spec/schema.ts";

/** It names a cause, rather than the dependents that wait behind it. */
export function summarize(statuses: readonly WorkloadStatus[]): Health {
  const words = (causes: readonly WorkloadStatus[]): string =>
    causes
      .slice(0, 5)
      .map(({ id, state, message }) => `${id}: ${message ?? `${state}.`}`)
      .join(" ");
  const broken = statuses.filter(({ state }) => state === "Failed");
  if (broken[0]) return stalled(broken[0].reason ?? "Failed", words(broken));

  const pending = statuses.filter(({ state }) => state !== "Ready" && state !== "Stopped");
  const lacking = pending.filter(
    (it) => it.state === "Waiting" && it.reason !== "DependencyNotReady",
  );
  if (lacking[0]) return reconciling(lacking[0].reason ?? "Waiting", words(lacking));
  const moving = pending.filter(({ state }) => state !== "Waiting");
  if (moving.length > 0) return reconciling("RollingOut", words(moving));
  if (pending.length > 0)
    return stalled(
      "DependencyStopped",
      `${words(pending)} A dependency has replicas: 0; raise it.`,
    );
  return ready(`${readyCount(statuses)} workloads are ready.`);
}

export function readyCount(statuses: readonly WorkloadStatus[]): string {
  return `${statuses.filter(({ state }) => state === "Ready").length}/${statuses.length}`;
}
