// Kubernetes' Job, which runs a workload once.
import type { V1Job } from "@kubernetes/client-node";
import { defineResource, type NamespacedObject, type Wire } from "../kube/resource.ts";

export type Job = Pick<Wire<V1Job>, "spec" | "status"> & NamespacedObject;

export const Jobs = defineResource<Job>("batch/v1", "Job", "jobs");

/** Undefined while it may still run a Pod. */
export function endOf(job: Job | undefined): "Complete" | "Failed" | undefined {
  const holds = (type: string) =>
    job?.status?.conditions?.some((it) => it.type === type && it.status === "True");
  return (["Complete", "Failed"] as const).find(holds);
}
