// How far a job is. Its Job is the record that this version has run.
import type { Pod } from "../../kube/builtin.ts";
import { endOf, type Job } from "../jobs.ts";
import { failed, faultOf, type Progress, waitOf } from "./progress.ts";

export function jobProgress(
  job: Job | undefined,
  running: readonly Pod[],
  ended: readonly Pod[],
): Progress {
  const end = endOf(job);
  if (end === "Complete")
    return { state: "Ready", reason: "Completed", message: "It has run to its end." };
  if (job && end === "Failed") return failureOf(job, ended);
  if (job && running.length + ended.length === 0) {
    // A Job says nowhere but in its Events that its Pods are refused.
    const look = `kubectl describe -n ${job.metadata.namespace} job/${job.metadata.name}`;
    return {
      state: "Starting",
      reason: "RollingOut",
      message: `It has no Pod yet. If that lasts, see: ${look}`,
    };
  }
  const fault = running.flatMap((pod) => faultOf(pod) ?? [])[0];
  if (fault) return fault;
  if (!running.some((pod) => pod.status?.phase === "Running")) return waitOf(running);
  return { state: "Starting", reason: "Running", message: "It runs, and is ready once it ends." };
}

function failureOf({ metadata: { namespace, name } }: Job, ended: readonly Pod[]): Progress {
  const last = ended
    .flatMap(({ status }) => [
      ...(status?.initContainerStatuses ?? []),
      ...(status?.containerStatuses ?? []),
    ])
    .flatMap(({ state }) => (state?.terminated?.exitCode ? state.terminated : []))
    .toSorted((a, b) => (a.finishedAt ?? "").localeCompare(b.finishedAt ?? ""))
    .at(-1);
  // What the process wrote is left out: it may hold a secret value.
  let how = last ? `It exited with code ${last.exitCode}` : "It failed";
  if (last?.reason === "OOMKilled") how = "It ran out of memory";
  if (last?.reason === "StartError") how = `It could not start: ${last.message}`;
  const logs = `kubectl logs -n ${namespace} --all-containers job/${name}`;
  return failed(
    "JobFailed",
    `${how}. \`davit stack up\` runs it again, as does deleting the Job. See: ${logs}`,
  );
}
