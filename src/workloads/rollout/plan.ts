// What to write next, given what is wanted and what is there.
//
// Workloads come in dependency order, so one walk knows the state of each one's dependencies. A
// workload that must wait still gets its volumes and Services, but its Deployment is left as it is,
// so the old version keeps serving. Volumes are never pruned here.

import { type Deployment, Deployments, PersistentVolumeClaims } from "../../kube/builtin.ts";
import { isPodReady } from "../../kube/pod-status.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { HttpRoutes, routeStatusOf } from "../gateway-api.ts";
import { DEPENDS_ON_ANNOTATION, nameOf } from "../names.ts";
import { type Manifest, type Observed, workloadOf } from "../observed.ts";
import type { Rendered } from "../render/render.ts";
import { graphOf } from "../spec/graph.ts";
import { valkeysOf } from "../spec/references.ts";
import type { Registry, WorkloadStatus } from "../spec/schema.ts";
import { currentPods, failed, type Progress, progressOf, revisionOf } from "./progress.ts";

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
  const steps = rendered.map((item) => {
    const unready = item.dependencies.filter((id) => states.get(id) !== "Ready");
    const valkey = valkeysOf(item.workload).find((name) => unavailable.has(name));
    const step = stepOf(item, waitFor(unready, valkey), seen);
    states.set(item.workload.id, step.status.state);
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
  const prune = unwanted(rendered, seen).filter(
    (object) => object.kind !== PersistentVolumeClaims.kind && !isMounted(object),
  );
  return { steps, prune };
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
  // Applying a claim that holds another workload's data would give it this one's marks.
  const supporting = item.supporting.filter(({ resource, draft }) => {
    const claim = resource === PersistentVolumeClaims && seen.get(resource, draft.metadata.name);
    return !claim || workloadOf(claim) === name;
  });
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

function holdOf({ name, waits, supporting }: Rendered, seen: Observed): Progress | undefined {
  for (const { resource, draft } of supporting) {
    const claim = seen.get(PersistentVolumeClaims, draft.metadata.name);
    if (resource.kind !== PersistentVolumeClaims.kind || !claim) continue;
    const volume = `The volume ${claim.metadata.name}`;
    if (workloadOf(claim) !== name)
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
  const needed = new Set(
    running.flatMap((it) => it.metadata.annotations?.[DEPENDS_ON_ANNOTATION]?.split(",") ?? []),
  );
  const free = running.filter(({ metadata }) => !needed.has(metadata.name));
  return {
    // A half-applied edit can leave a cycle, in which none is free.
    stop: (free.length > 0 ? free : running).filter(isScaled),
    running: new Set(running.map(({ metadata }) => metadata.name)),
  };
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
