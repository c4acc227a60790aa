// What to write next, given what is wanted and what is there.
//
// Workloads come in dependency order, so one walk knows the state of each one's dependencies. A
// workload that must wait still gets its volumes and Services, but its Deployment is left as it is,
// so the old version keeps serving. Volumes are never pruned here.

import {
  type Deployment,
  Deployments,
  PersistentVolumeClaims,
  type Pod,
  type Service,
  Services,
} from "../../kube/builtin.ts";
import { isPodReady } from "../../kube/pod-status.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { HttpRoutes, routeStatusOf } from "../gateway-api.ts";
import { endOf, type Job, Jobs } from "../jobs.ts";
import { jobName, nameOf } from "../names.ts";
import { dependsOnOf, type Manifest, type Observed, workloadOf } from "../observed.ts";
import type { Rendered } from "../render/render.ts";
import { graphOf } from "../spec/graph.ts";
import { valkeysOf } from "../spec/references.ts";
import type { Registry, WorkloadStatus } from "../spec/schema.ts";
import { jobProgress } from "./job-progress.ts";
import {
  currentPods,
  failed,
  hasStarted,
  type Progress,
  progressOf,
  revisionOf,
} from "./progress.ts";

/** A Pod on a lost node never goes away. This long past its deadline, it holds up nothing. */
export const LOST_POD_MS = 30_000;

export interface RolloutAction {
  readonly status: WorkloadStatus;
  /** In order. */
  readonly apply: readonly Manifest[];
  /** To be scaled to zero as it is, because its values are not to be had. */
  readonly stop?: Deployment | undefined;
}

export interface UpPlan {
  readonly steps: readonly RolloutAction[];
  readonly prune: readonly KubeObject[];
}

export function planUp(
  rendered: readonly Rendered[],
  seen: Observed,
  unavailable: ReadonlySet<string> = new Set(),
): UpPlan {
  const states = new Map<string, WorkloadStatus["state"]>();
  const byId = new Map(rendered.map((item) => [item.workload.id, item]));
  const isStarted = (item: Rendered | undefined) =>
    item &&
    item.replicas > 0 &&
    currentPods([...seen.podsOf(item.name), ...seen.endedPodsOf(item.name)], item.revision).some(
      hasStarted,
    );
  // A job that has run is not run again, so its dependents take over its waiting.
  const passedOn = new Map<string, string[]>();
  const leaving = seen.podsOfAllBut(new Set(rendered.map(({ name }) => name)));
  const steps = rendered.map((item) => {
    const { dependsOn, startsAfter } = item.workload;
    const unready = item.dependencies.filter(
      (id) =>
        states.get(id) !== "Ready" &&
        !(startsAfter?.[id] === true && dependsOn?.[id] !== true && isStarted(byId.get(id))),
    );
    const valkey = valkeysOf(item.workload).find((name) => unavailable.has(name));
    const inherited = item.dependencies.flatMap((id) => passedOn.get(id) ?? []);
    const blockers = [...new Set([...unready, ...inherited])];
    const wait = waitFor(blockers, valkey) ?? waitForVolumes(item, leaving);
    const step = (item.workload.job ? jobStepOf : stepOf)(item, wait, seen);
    states.set(item.workload.id, step.status.state);
    if (item.workload.job && step.status.state === "Ready")
      passedOn.set(
        item.workload.id,
        blockers.filter((id) => states.get(id) !== "Stopped"),
      );
    return step;
  });
  // Old Pods may still mount what the new version no longer has.
  const rolling = new Set(
    rendered
      .filter(({ workload }) => !["Ready", "Stopped"].includes(states.get(workload.id) ?? ""))
      .map(({ name }) => name),
  );
  const isMounted = (object: KubeObject) =>
    ["ConfigMap", "Secret"].includes(object.kind) && rolling.has(workloadOf(object));
  // Until the next version's Job exists, the last one is the record of what has run.
  const awaited = new Set(
    rendered.filter((it) => it.workload.job && !jobOf(it, seen)).map(({ name }) => name),
  );
  const isRecord = (object: KubeObject) =>
    object.kind === Jobs.kind &&
    endOf(object as Job) === "Complete" &&
    awaited.has(workloadOf(object));
  const prune = unwanted(rendered, seen).filter(
    (it) => it.kind !== PersistentVolumeClaims.kind && !isMounted(it) && !isRecord(it),
  );
  const cancelled = rendered
    .flatMap((item) => (item.workload.job && item.replicas === 0 && jobOf(item, seen)) || [])
    .filter((job) => endOf(job) !== "Complete");
  const remade = rendered.flatMap(({ supporting }) =>
    supporting.flatMap((it) => unchangeable(it, seen) ?? []),
  );
  return { steps, prune: [...prune, ...cancelled, ...remade] };
}

function jobOf({ workload, revision }: Rendered, seen: Observed): Job | undefined {
  return seen.get(Jobs, jobName(workload.id, revision));
}

/** A Service cannot become headless, or stop being so. It is deleted, and the next pass makes it. */
function unchangeable({ resource, draft }: Manifest, seen: Observed): Service | undefined {
  const live = resource === Services ? seen.get(Services, draft.metadata.name) : undefined;
  const isHeadless = (it: object) => (it as Service).spec?.clusterIP === "None";
  return live && isHeadless(live) !== isHeadless(draft) ? live : undefined;
}

/** Applying a claim that holds another workload's data would give it this one's marks. */
function applicable({ supporting }: Rendered, seen: Observed): Manifest[] {
  return supporting.filter((manifest) => {
    const { resource, draft } = manifest;
    const claim = resource === PersistentVolumeClaims && seen.get(resource, draft.metadata.name);
    return claim ? workloadOf(claim) === workloadOf(draft) : !unchangeable(manifest, seen);
  });
}

function jobStepOf(
  item: Rendered,
  dependencyWait: Progress | undefined,
  seen: Observed,
): RolloutAction {
  const { name, replicas, revision, runtime } = item;
  const supporting = applicable(item, seen);
  const job = jobOf(item, seen);
  const pods = seen.podsOf(name);
  const report = (progress: Progress): WorkloadStatus => ({
    id: item.workload.id,
    ...progress,
    replicas: `${progress.state === "Ready" ? 1 : 0}/${replicas}`,
  });
  if (replicas === 0)
    return {
      status: report({ state: pods.length > 0 ? "Stopping" : "Stopped" }),
      apply: supporting,
    };
  const isBusy =
    pods.length > 0 || seen.all(Jobs).some((it) => workloadOf(it) === name && !endOf(it));
  const lastRun: Progress | undefined = isBusy
    ? { state: "Starting", reason: "RollingOut", message: "Its last run is stopping." }
    : undefined;
  const hold = holdOf(item, seen) ?? (job ? undefined : (dependencyWait ?? lastRun));
  if (hold) return { status: report(hold), apply: supporting };
  const ended = currentPods(seen.endedPodsOf(name), revision);
  return {
    status: report(jobProgress(job, currentPods(pods, revision), ended)),
    // A Job's Pod cannot be edited, so there is nothing to repair.
    apply: [...supporting, ...runtime.filter(({ resource }) => !job || resource !== Jobs)],
  };
}

export function unwanted(rendered: readonly Rendered[], seen: Observed): KubeObject[] {
  const wanted = new Set(
    rendered
      .flatMap(({ supporting, runtime }) => [...supporting, ...runtime])
      .map(({ resource, draft }) => `${resource.kind}/${draft.metadata.name}`),
  );
  return seen.objects.filter(
    ({ kind, metadata }) => !wanted.has(`${kind}/${metadata.name}`) && !metadata.deletionTimestamp,
  );
}

function stepOf(
  item: Rendered,
  dependencyWait: Progress | undefined,
  seen: Observed,
): RolloutAction {
  const { name, replicas, revision, runtime, waits } = item;
  const supporting = applicable(item, seen);
  const live = seen.get(Deployments, name);
  const pods = seen.podsOf(name);
  const isRunning = (live?.spec?.replicas ?? 0) > 0;
  const report = (progress: Progress): WorkloadStatus => ({
    id: item.workload.id,
    ...progress,
    replicas: `${currentPods(pods, revision).filter(isPodReady).length}/${replicas}`,
    ...(item.outputs.host && { outputs: item.outputs }),
  });
  const everything = [...supporting, ...runtime];

  if (replicas === 0) {
    const status = report({ state: isRunning || pods.length > 0 ? "Stopping" : "Stopped" });
    if (waits.length === 0) return { status, apply: everything };
    return { status, apply: supporting, stop: isRunning ? live : undefined };
  }
  // Dependencies hold back a start or a new version, but not the repair of what already runs.
  const isRepair = isRunning && revisionOf(live) === revision;
  const hold = holdOf(item, seen) ?? (isRepair ? undefined : dependencyWait);
  if (hold) return { status: report(hold), apply: supporting };
  const progress = progressOf(item, live, pods);
  return {
    status: report(progress.state === "Ready" ? reachOf(item, seen) : progress),
    apply: everything,
  };
}

function waitFor(unready: readonly string[], valkey: string | undefined): Progress | undefined {
  if (valkey)
    return {
      state: "Waiting",
      reason: "ValkeyNotReady",
      message: `Waiting for the Valkey ${valkey}.`,
    };
  if (unready.length === 0) return undefined;
  const more = unready.length > 8 ? ` and ${unready.length - 8} more` : "";
  const message = `Waiting for ${unready.slice(0, 8).join(", ")}${more}.`;
  return { state: "Waiting", reason: "DependencyNotReady", message };
}

/** A renamed database must not open its files while the old one still writes them. */
function waitForVolumes({ supporting }: Rendered, leaving: readonly Pod[]): Progress | undefined {
  for (const { resource, draft } of supporting) {
    if (resource !== PersistentVolumeClaims) continue;
    const { name } = draft.metadata;
    const pod = leaving.find(({ spec }) =>
      spec?.volumes?.some((it) => it.persistentVolumeClaim?.claimName === name),
    );
    if (!pod) continue;
    const message = `Waiting for ${workloadOf(pod)}, which is being removed, to leave the volume ${name}.`;
    return { state: "Waiting", reason: "VolumeInUse", message };
  }
  return undefined;
}

function holdOf({ waits, supporting }: Rendered, seen: Observed): Progress | undefined {
  for (const { resource, draft } of supporting) {
    const claim = seen.get(PersistentVolumeClaims, draft.metadata.name);
    if (resource.kind !== PersistentVolumeClaims.kind || !claim) continue;
    const volume = `The volume ${claim.metadata.name}`;
    if (workloadOf(claim) !== workloadOf(draft))
      return failed(
        "Conflict",
        `${volume} holds the data of ${workloadOf(claim)}. Give this volume another id.`,
      );
    if (claim.status?.phase === "Lost")
      return failed(
        "VolumeLost",
        `${volume} has lost its storage. Restore it, or delete the claim.`,
      );
  }
  const [first] = waits;
  if (!first) return undefined;
  const message = waits
    .slice(0, 5)
    .map((wait) => wait.message)
    .join(" ");
  return {
    state: first.reason === "InvalidValue" ? "Failed" : "Waiting",
    reason: first.reason,
    message,
  };
}

/** A missing outside address is noted and holds up nothing: some clusters never give one. */
function reachOf({ name, outputs }: Rendered, seen: Observed): Progress {
  const route = seen.get(HttpRoutes, name);
  const routeStatus = route && routeStatusOf(route);
  if (routeStatus?.state === "rejected") return failed("RouteRejected", routeStatus.message);
  if (routeStatus?.state === "pending")
    return { state: "Ready", reason: "RoutePending", message: routeStatus.message };
  if (outputs.host && !outputs.endpoint)
    return {
      state: "Ready",
      reason: "AddressPending",
      message: "Its load balancer has no address yet.",
    };
  return { state: "Ready" };
}

export interface DownPlan {
  /** The Deployments that nothing running depends on any more. */
  readonly stop: readonly Deployment[];
  /** Likewise, the jobs that have not succeeded. They run anew when the stack resumes. */
  readonly cancel: readonly Job[];
  /** The names of the workloads that have yet to stop. */
  readonly running: ReadonlySet<string>;
}

/** The order comes from the Deployments themselves, so it needs no spec and no Secret. */
export function planDown(seen: Observed, now: number): DownPlan {
  const isScaled = (it: Deployment) => it.spec?.replicas !== 0;
  const hasPods = ({ metadata, status }: Deployment) =>
    (status?.observedGeneration ?? 0) < (metadata.generation ?? 0) ||
    (status?.replicas ?? 0) > 0 ||
    seen
      .podsOf(metadata.name)
      .some((pod) => !(Date.parse(pod.metadata.deletionTimestamp ?? "") + LOST_POD_MS < now));
  const running = seen.all(Deployments).filter((it) => isScaled(it) || hasPods(it));
  const unfinished = seen.all(Jobs).filter((job) => endOf(job) !== "Complete");
  const live = [...running, ...unfinished];
  const needed = neededBy(live, seen);
  const isFree = (it: Deployment | Job) => !needed.has(workloadOf(it));
  // A half-applied edit can leave a cycle, in which none is free.
  const isNext = live.some(isFree) ? isFree : () => true;
  return {
    stop: running.filter(isNext).filter(isScaled),
    cancel: unfinished.filter(isNext),
    running: new Set(live.map(workloadOf)),
  };
}

/** Also through what has no Pod, as a server reaches its database through a finished migration. */
function neededBy(live: readonly (Deployment | Job)[], seen: Observed): Set<string> {
  const byName = Map.groupBy([...seen.all(Deployments), ...seen.all(Jobs)], workloadOf);
  const needed = new Set(live.flatMap(dependsOnOf));
  for (const name of needed)
    for (const next of byName.get(name)?.flatMap(dependsOnOf) ?? []) needed.add(next);
  return needed;
}

export function statusesWhileDown(
  workloads: Registry,
  { running }: DownPlan,
  seen: Observed,
): WorkloadStatus[] {
  return graphOf(workloads).nodes.map(({ workload: { id } }) => ({
    id,
    state: running.has(nameOf(id)) ? "Stopping" : "Stopped",
    replicas: `${seen.podsOf(nameOf(id)).filter(isPodReady).length}/0`,
  }));
}
