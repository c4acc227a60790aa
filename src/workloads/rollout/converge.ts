// Brings a registry up, stops it, or removes it: one pass each.

import { type PersistentVolumeClaim, PersistentVolumeClaims } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { inParallel } from "../../lib/parallel.ts";
import { type Health, reconciling, resting } from "../../runtime/controller/conditions.ts";
import { attempt } from "../../runtime/controller/outcomes.ts";
import { isStack, type Observed, type WorkloadLocation, workloadOf } from "../observed.ts";
import { render } from "../render/render.ts";
import { disposableWith, hasDataFolder } from "../render/volumes.ts";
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
  renderer = render,
): Promise<Report> {
  const { workloadCaches, kube } = target;
  const seen = await workloadCaches.observe(kube, target, secrets);
  const { steps, prune } = planUp(renderer(workloadSet, target, seen), seen, unavailable);
  const claims = new Map<string, Promise<PersistentVolumeClaim>>();
  const workloads = await inParallel(steps, WRITERS, (step) => take(target, step, seen, claims));
  await inParallel(prune, WRITERS, (object) => workloadCaches.delete(kube, object));
  const wasRefused = workloads.some((status, i) => status !== steps[i]?.status);
  return {
    health: summarize(workloads),
    workloads,
    requeueAfterMs: wasRefused ? REFUSAL_RETRY_MS : undefined,
  };
}

/** A refusal fails this workload alone. `claims` are those made in this pass, by name. */
async function take(
  { workloadCaches, kube, owner }: RolloutTarget,
  step: RolloutAction,
  seen: Observed,
  claims: Map<string, Promise<PersistentVolumeClaim>>,
): Promise<WorkloadStatus> {
  let { status } = step;
  if (step.stop) await workloadCaches.stop(kube, step.stop);
  for (const item of step.apply) {
    const { resource, draft } = item;
    const { name } = draft.metadata;
    const isNewClaim = resource === PersistentVolumeClaims && !seen.get(resource, name);
    const { value: claim, problem } = await attempt(async () => {
      if (!isNewClaim || !isStack({ owner }))
        return void (await workloadCaches.apply(kube, item, owner));
      if (!claims.has(name)) claims.set(name, workloadCaches.createClaim(kube, draft, owner));
      return claims.get(name);
    }, `its ${resource.kind}`);
    // The cache was behind, and the Pod was rendered for a new claim. The next pass knows better.
    if (claim && !(hasDataFolder(claim) && workloadOf(claim) === workloadOf(draft))) break;
    if (!problem) continue;
    status = { ...status, ...failed(problem.reason, problem.message) };
    // A volume that cannot grow still serves, so the rest of the workload is kept in shape.
    if (resource !== PersistentVolumeClaims || isNewClaim) break;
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
  lastVolumes?: unknown,
): Promise<Omit<Report, "workloads"> | "done"> {
  const { workloadCaches, kube, owner } = target;
  const plan = await stopNext(target);
  if (plan.running.size > 0) return stopping(plan);
  const isDisposable = disposableWith(owner, lastWorkloads, lastVolumes);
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
  await inParallel(plan.cancel, WRITERS, (job) => target.workloadCaches.delete(target.kube, job));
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
