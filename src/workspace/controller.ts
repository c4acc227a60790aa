// Decides when each workspace gets a pass.

import { byAge, type KubeObject, keyOf, refOf } from "../kube/resource.ts";
import { healthOf, ready, reconciling } from "../runtime/controller/conditions.ts";
import type { Pass } from "../runtime/controller/controller.ts";
import { type Outcome, reconcileKind } from "../runtime/controller/reconciler.ts";
import type { Kind } from "../runtime/kinds/kind.ts";
import { ownerKeys } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { ExternalReader } from "../workloads/rollout/externals.ts";
import { ClusterUnreachable } from "./clusters/cluster.ts";
import { Clusters } from "./clusters/clusters.ts";
import type { UsedClusters } from "./clusters/used.ts";
import { IdleTimeouts } from "./idle/timeouts.ts";
import { type Workspace, WorkspaceClasses, WorkspaceDeployments } from "./kinds.ts";
import { namespaceOf } from "./namespace.ts";
import { RETRY_MS, WorkspacePass, type WorkspaceServices } from "./reconciler.ts";
import type { Sweeper } from "./sweep.ts";
import { Places } from "./tenancy/places.ts";

const PASSES_PER_CLUSTER = 16;
const SWEEP_WAIT_MS = 500;
/** A Gateway, a node or a broken watch concerns every workspace, so such news is passed on in batches. */
const SHARED_STATE_MS = 1000;

type Given = Pick<WorkspaceServices, "settings" | "installation" | "provider"> & {
  sweeper: Sweeper;
  used: UsedClusters;
  serviceKinds: readonly Kind[];
};

export function startWorkspaces(
  leader: Leader,
  { sweeper, used, serviceKinds, ...given }: Given,
): void {
  const { signal, events } = leader;
  const ownNamespace = leader.config.namespace;
  const workspaces = leader.watch(WorkspaceDeployments);
  const classes = leader.watch(WorkspaceClasses);
  const externals = new ExternalReader(leader, serviceKinds, ({ namespace = "" }) =>
    enqueue(declaredIn(namespace)),
  );
  const { secrets } = externals;
  const clusters = new Clusters(leader, secrets, used, onChange);
  let isSharedStateNew = false;
  const runningIn = workspaces.index((it) => [namespaceOf(it)], signal);
  const declaredIn = workspaces.index((it) => [it.metadata.namespace], signal);
  const ofClass = workspaces.index((it) => [it.spec.workspaceClassRef], signal);
  const places = new Places(declaredIn);
  const services = { ...given, clusters, classes, externals, events, places, ownNamespace };
  new IdleTimeouts(leader, workspaces);

  async function run<T>(
    workspace: Workspace,
    pass: Pass,
    step: (pass: WorkspacePass) => Promise<T>,
  ): Promise<T | Outcome<Workspace>> {
    if (sweeper.isSweeping(workspace.metadata.name))
      return {
        health: reconciling(
          "Sweeping",
          "What an earlier workspace of this name left is being removed.",
        ),
        requeueAfterMs: SWEEP_WAIT_MS,
      };
    try {
      return await step(new WorkspacePass(services, workspace, pass));
    } catch (error) {
      if (!(error instanceof ClusterUnreachable)) throw error;
      const message = `Its cluster cannot be watched: ${error.message}. Check the cluster, and the kubeconfig's address and rights.`;
      return { health: reconciling("ClusterUnreachable", message), requeueAfterMs: RETRY_MS };
    }
  }

  reconcileKind(leader, WorkspaceClasses, {
    reconcile: async () => ({ health: ready("The class is valid.") }),
  });
  const controller = reconcileKind(leader, WorkspaceDeployments, {
    needs: [classes, secrets.index],
    workers: PASSES_PER_CLUSTER,
    // A cluster that is slow holds up only its own workspaces.
    groupOf(key) {
      const cluster = workspaces.get(key)?.spec.clusterRef?.name;
      return cluster ? keyOf({ ...refOf(key), name: cluster }) : "";
    },
    reconcile: (workspace, pass) => run(workspace, pass, (it) => it.reconcile()),
    finalize: (workspace, pass) => run(workspace, pass, (it) => it.finalize()),
    forget: (key) => {
      clusters.release(key);
      places.forget(key);
      enqueue(
        declaredIn(refOf(key).namespace ?? "")
          .filter(lacksPlace)
          .sort(byAge),
      );
      enqueue(waiting());
    },
  });

  const keysOf = (some: readonly Workspace[]) => some.map(({ metadata }) => keyOf(metadata));
  function enqueue(some: readonly Workspace[]): void {
    for (const key of keysOf(some)) controller.enqueue(key);
  }

  /** Those that lack a host or a port, the oldest first. */
  function waiting(): Workspace[] {
    return workspaces
      .list()
      .filter(({ status }) => status?.access?.some(({ url }) => !url))
      .sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
  }

  function onChange(object: KubeObject, isGone: boolean): void {
    const { kind, metadata } = object;
    // A team's Pod Security level, and a workspace's witness, are outside its own namespace.
    if (kind === "Namespace") enqueue(declaredIn(metadata.name));
    if (isGone && kind === "ConfigMap")
      for (const key of ownerKeys(WorkspaceDeployments.kind)(object)) controller.enqueue(key);
    if (isShared(object, ownNamespace)) isSharedStateNew = true;
    if (kind === "ReferenceGrant") enqueue(runningIn(metadata.name));
    if (isGone && kind.endsWith("Route")) enqueue(waiting());
    enqueue(runningIn(metadata.namespace ?? metadata.name));
  }

  controller.follow(classes, ({ metadata }) => keysOf(ofClass(metadata.name)));

  let problems = "";
  leader.clock.every(SHARED_STATE_MS, signal, () => {
    const now = clusters.all.map((cluster) => cluster.problems).join("");
    if (isSharedStateNew || now !== problems) enqueue(workspaces.list());
    problems = now;
    isSharedStateNew = false;
  });
}

/** In davit's own namespace are the login's Service and its callback route. */
function isShared({ kind, metadata }: KubeObject, ownNamespace: string): boolean {
  if (kind === "Gateway" || kind === "Node") return true;
  return metadata.namespace === ownNamespace && (kind === "Service" || kind === "HTTPRoute");
}

function lacksPlace({ status }: Workspace): boolean {
  return healthOf(status?.conditions)?.reason === "TooManyWorkspaces";
}
