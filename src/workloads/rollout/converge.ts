// Brings a registry up, stops it, or removes it: one pass each.

import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { inParallel } from "../../lib/parallel.ts";
import { type Health, reconciling, resting } from "../../runtime/controller/conditions.ts";
import { attempt } from "../../runtime/controller/outcomes.ts";
import type { Observed, WorkloadLocation } from "../observed.ts";
import { render } from "../render/render.ts";
import { disposableWith } from "../render/volumes.ts";
import type { Registry, WorkloadSet, WorkloadStatus } from "../spec/schema.ts";
import type { WorkloadCaches } from "./caches.ts";
import type { Externals } from "./externals.ts";
import {
  type DownPlan,
  LOST_POD_MS,
  planDown,
  planUp,
  type RolloutAction,
  statusesWhileDown,
} from "./plan.ts";
import { failed } from "./progress.ts";
import { summarize } from "./summary.ts";

const WRITERS = 8;
/** What refused a write, such as a stranger's object or a quota, is not watched. */
const REFUSAL_RETRY_MS = 10_000;

export interface RolloutTarget extends WorkloadLocation {
  readonly workloadCaches: WorkloadCaches;
  readonly kube: KubeClient;
}

export interface Report {
  readonly health: Health;
  readonly workloads: WorkloadStatus[];
  readonly requeueAfterMs?: number | undefined;
}

export async function bringUp(
  target: RolloutTarget,
  workloadSet: WorkloadSet,
  { secrets, unavailable }: Externals,
): Promise<Report> {
  const { workloadCaches, kube } = target;
  const seen = await workloadCaches.observe(kube, target, secrets);
  const { steps, prune } = planUp(render(workloadSet, target, seen), seen, unavailable);
  const workloads = await inParallel(steps, WRITERS, (step) => take(target, step, seen));
  await inParallel(prune, WRITERS, (object) => workloadCaches.delete(kube, object));
  const wasRefused = workloads.some((status, i) => status !== steps[i]?.status);
  return {
    health: summarize(workloads),
    workloads,
    requeueAfterMs: wasRefused ? REFUSAL_RETRY_MS : undefined,
  };
}

/** A refusal fails this workload alone. */
async function take(
  { workloadCaches, kube, owner }: RolloutTarget,
  step: RolloutAction,
  seen: Observed,
): Promise<WorkloadStatus> {
  let { status } = step;
  if (step.stop) await workloadCaches.stop(kube, step.stop);
  for (const item of step.apply) {
    const { resource, draft } = item;
    const { problem } = await attempt(
      () => workloadCaches.apply(kube, item, owner),
      `its ${resource.kind}`,
    );
    if (!problem) continue;
    status = { ...status, ...failed(problem.reason, problem.message) };
    // A volume that cannot grow still serves, so the rest of the workload is kept in shape.
    if (resource !== PersistentVolumeClaims || !seen.get(resource, draft.metadata.name)) break;
  }
  return status;
}

export async function bringDown(target: RolloutTarget, workloads: Registry): Promise<Report> {
  const plan = await stopNext(target);
  const statuses = statusesWhileDown(workloads, plan, target.workloadCaches.cached(target));
  if (plan.running.size > 0) return { ...stopping(plan), workloads: statuses };
  const health = resting("Suspended", "Every workload is stopped, and all data is kept.");
  return { health, workloads: statuses };
}

/** Stops dependents first, then deletes everything but the volumes that are to be kept. */
export async function tearDown(
  target: RolloutTarget,
  lastWorkloads: unknown,
): Promise<Omit<Report, "workloads"> | "done"> {
  const { workloadCaches, kube, owner } = target;
  const plan = await stopNext(target);
  if (plan.running.size > 0) return stopping(plan);
  const isDisposable = disposableWith(owner, lastWorkloads);
  const doomed = workloadCaches
    .cached(target)
    .objects.filter(
      (it) => it.kind !== PersistentVolumeClaims.kind || isDisposable(it as PersistentVolumeClaim),
    );
  await inParallel(doomed, WRITERS, (object) => workloadCaches.delete(kube, object));
  return "done";
}

async function stopNext(target: RolloutTarget): Promise<DownPlan> {
  const plan = planDown(target.workloadCaches.cached(target), Date.now());
  await inParallel(plan.stop, WRITERS, (deployment) =>
    target.workloadCaches.stop(target.kube, deployment),
  );
  return plan;
}

function stopping({ running }: DownPlan): Omit<Report, "workloads"> {
  const names = [...running].sort().slice(0, 8).join(", ");
  const health = reconciling("Stopping", `Stopping ${names}, dependents first.`);
  return { health, requeueAfterMs: LOST_POD_MS };
}
