// One pass over a workspace: its namespace, its workloads, then its routes. Or the reverse.

import { Deployments, type Namespace } from "../kube/builtin.ts";
import type { Informer } from "../kube/informer.ts";
import { keyOf } from "../kube/resource.ts";
import { messageOf } from "../lib/errors.ts";
import {
  extraCondition,
  type Health,
  ready,
  reconciling,
  resting,
} from "../runtime/controller/conditions.ts";
import type { Pass } from "../runtime/controller/controller.ts";
import type { EventRecorder } from "../runtime/controller/events.ts";
import { type Checked, Stall, stallOf } from "../runtime/controller/outcomes.ts";
import type { Outcome } from "../runtime/controller/reconciler.ts";
import {
  bringDown,
  bringUp,
  type Report,
  type RolloutTarget,
  tearDown,
} from "../workloads/rollout/converge.ts";
import type { ExternalReader } from "../workloads/rollout/externals.ts";
import type { Workload } from "../workloads/spec/schema.ts";
import type { ClusterLink, WorkspaceClusters } from "./clusters/cluster.ts";
import type { Clusters } from "./clusters/clusters.ts";
import { KUBECONFIG_SUFFIX } from "./clusters/kubeconfig.ts";
import { type Definition, definitionOf } from "./definition.ts";
import type { OwnerWithResources } from "./extended-resources.ts";
import { idleRuleOf } from "./idle/visibility.ts";
import {
  type AccessEntry,
  type Workspace,
  type WorkspaceClass,
  WorkspaceDeployments,
} from "./kinds.ts";
import { LoginGuard } from "./login/guard.ts";
import { isAsleep, wakePatch } from "./login/marks.ts";
import { heldNamespace, namespaceOf, releaseNamespace, secondNamespaceFor } from "./namespace.ts";
import { ensureWitness, type HeldNamespace, leaveIfOrphaned } from "./orphaning.ts";
import { meshLabels, waypointOf } from "./routing/mesh.ts";
import type { RouteProvider } from "./routing/provider.ts";
import type { WorkspaceSettings } from "./settings.ts";
import { classToRun } from "./started-class.ts";
import type { Places } from "./tenancy/places.ts";
import { ensureQuota, hasLogin, prepareNamespace } from "./tenancy/team-rules.ts";

/** Watches bring most news. This covers the rest: a CRD that is installed, a fault that passes. */
export const RETRY_MS = 5000;

export interface WorkspaceServices {
  readonly settings: WorkspaceSettings;
  readonly installation: string;
  readonly ownNamespace: string;
  readonly provider: RouteProvider;
  readonly clusters: Clusters;
  readonly classes: Informer<WorkspaceClass>;
  readonly externals: ExternalReader;
  readonly events: EventRecorder;
  readonly places: Places;
}

const IDLE = resting(
  "Idle",
  "It was stopped for being idle, and all data is kept. An owner's next request starts it.",
);

const NAMING = reconciling(
  "Naming",
  "Another team has a workspace of this name, so it gets a suffix.",
);

interface Routing {
  readonly health: Health;
  /** Left out after a fault, so that the last known addresses stay. */
  readonly status?: { access: AccessEntry[] };
}

export class WorkspacePass {
  constructor(
    readonly services: WorkspaceServices,
    readonly workspace: Workspace,
    readonly pass: Pass,
  ) {}

  async reconcile(): Promise<Outcome<Workspace>> {
    const { workspace, services } = this;
    const { spec } = workspace;
    const home = await this.#link(undefined);
    const guard = this.#guard(home);
    await ensureWitness(home, workspace, services.events);
    const stored = services.classes.get(spec.workspaceClassRef);
    // Before all that may stall: a login that was asked for must not leave the old route open.
    if (stored?.spec.login && workspace.status?.namespace) await this.#closeOpenRoutes(stored);
    const { value: latest, problem } = this.#admit(stored);
    // A workspace can be suspended without a definition.
    if (problem && !(this.#isDown && workspace.status?.namespace)) return { health: problem };
    const link = await this.#link(spec.clusterRef?.name);
    const second = await secondNamespaceFor([link, home], workspace, services.installation);
    // The status is what every other step knows the name from, so it is written first.
    if (second) return { health: NAMING, status: { namespace: second }, requeueAfterMs: 0 };
    const { mesh } = services.settings;
    const held = await prepareNamespace({
      home,
      target: link,
      workspace,
      installation: services.installation,
      labels: meshLabels(mesh, waypointOf(mesh, link.name)),
      definition: latest,
      removeLogin: () => guard.remove(),
    });
    if (held.problem) return { health: held.problem, requeueAfterMs: RETRY_MS };
    const namespace = held.value;
    if (problem) return this.#stopWithout(link, problem);
    if (hasLogin(namespace)) await guard.raiseFence();
    await this.#wakeIfNoLogin(latest.login);
    const unbound =
      latest.quota && !this.#isDown && (await ensureQuota(link, workspace, latest.quota));
    if (unbound) return { health: unbound, requeueAfterMs: RETRY_MS };
    const toRun =
      stored && (await classToRun(link, workspace, stored, await this.#isRunning(link)));
    // Stopping takes no notice of the earlier class, which an override may no longer fit.
    const isBehind = toRun !== stored && !this.#isDown;
    const definition = isBehind ? asStarted(workspace, toRun) : latest;

    const report = await this.#run(link, definition);
    const gatewayCluster = await this.#leaveOldGateway(namespace);
    const routing = await this.#route(link, definition, guard, namespace);
    const idle = idleRuleOf(workspace, definition, routing.status?.access);
    const { state } = routing.health;
    const isSettled =
      state === "ready" && gatewayCluster === services.clusters.gatewayNameOf(workspace);
    return {
      health: overall(report.health, routing.health),
      status: {
        namespace: namespace.metadata.name,
        gatewayCluster,
        countedIn: latest.maxPerNamespace === undefined ? undefined : spec.workspaceClassRef,
        updatePending: isBehind || undefined,
        login: loginKindOf(definition, services.settings),
        idleTimeout: idle.timeout,
        workloads: report.workloads,
        ...routing.status,
      },
      conditions: [
        extraCondition("RoutesReady", state === "ready", routing.health),
        ...idle.conditions,
      ],
      requeueAfterMs: isSettled ? report.requeueAfterMs : RETRY_MS,
    };
  }

  async finalize(): Promise<Outcome<Workspace> | "done"> {
    const { workspace, services } = this;
    const { spec, status } = workspace;
    const names = [spec.clusterRef?.name, services.clusters.gatewayNameOf(workspace)];
    if (status?.gatewayCluster) names.push(status.gatewayCluster);
    const held: HeldNamespace[] = [];
    for (const name of new Set(names)) {
      const found = await this.#heldOn(name);
      if (found) held.push(found);
    }
    if (await leaveIfOrphaned(this.pass.kube, workspace, held)) return "done";
    await services.provider.cleanupRoutes({
      workspace,
      clusters: held.map(({ link }) => link.kube),
    });
    const target = held.find(({ link }) => link.name === spec.clusterRef?.name);
    if (target) {
      const workloads = services.classes.get(spec.workspaceClassRef)?.spec.workloads;
      const outcome = await tearDown(await this.#target(target.link), workloads);
      if (outcome !== "done") return { ...outcome, status: { access: [] } };
      if (hasLogin(target.namespace)) await this.#guard(target.link).remove();
    }
    for (const { link, namespace } of held) await releaseNamespace(link.kube, namespace);
    return "done";
  }

  /** A cluster whose Secret is gone, or that the workspace never got onto, is left to the sweep. */
  async #heldOn(name: string | undefined): Promise<HeldNamespace | undefined> {
    const { workspace, services } = this;
    try {
      const link = await this.#link(name);
      const namespace = await heldNamespace(link.kube, workspace, services.installation);
      return namespace && { link, namespace };
    } catch (error) {
      if (name === undefined) throw error;
      if (workspace.status?.namespace && services.clusters.hasKubeconfig(workspace, name)) {
        const cure = `If the cluster is gone for good, delete the Secret ${name}${KUBECONFIG_SUFFIX}.`;
        throw new Stall(
          "ClusterUnreachable",
          `It cannot be cleaned off the cluster ${name}: ${messageOf(error)} ${cure}`,
        );
      }
      const message = `Nothing was removed from the cluster ${name}; a sweep will do that once it can. ${messageOf(error)}`;
      services.events.warning(workspace, "CleanupSkipped", message);
      return undefined;
    }
  }

  /** Only a login's request would wake it. The change of the annotation brings the next pass. */
  async #wakeIfNoLogin(hasLogin: boolean | undefined): Promise<void> {
    const { workspace, pass } = this;
    if (isAsleep(workspace) && (workspace.spec.suspend || !hasLogin))
      await pass.kube.patch(WorkspaceDeployments, workspace.metadata, wakePatch(workspace));
  }

  get #isDown(): boolean {
    return this.workspace.spec.suspend || isAsleep(this.workspace);
  }

  #guard(home: ClusterLink): LoginGuard {
    return new LoginGuard(home, this.workspace, this.services.ownNamespace, this.services.settings);
  }

  async #closeOpenRoutes({ spec }: WorkspaceClass): Promise<void> {
    const { workspace, services } = this;
    const clusters = await this.#clusters(await this.#link(workspace.spec.clusterRef?.name));
    await services.provider.closeOpenRoutes({
      workspace,
      endpoints: spec.accessEndpoints,
      clusters,
    });
  }

  async #clusters(target: ClusterLink): Promise<WorkspaceClusters> {
    return {
      target,
      gateway: await this.#link(this.services.clusters.gatewayNameOf(this.workspace)),
    };
  }

  #admit(stored: WorkspaceClass | undefined): Checked<Definition> {
    const checked = definitionOf(this.workspace, stored);
    const problem =
      checked.value && this.services.places.take(this.workspace, checked.value.maxPerNamespace);
    return problem ? { problem } : checked;
  }

  async #isRunning(link: ClusterLink): Promise<boolean> {
    const target = await this.#target(link);
    const deployments = target.workloadCaches.cached(target).all(Deployments);
    return deployments.some(({ spec }) => spec?.replicas !== 0);
  }

  /** With no definition, the workloads to report on are those that were last reported. */
  async #stopWithout(link: ClusterLink, health: Health): Promise<Outcome<Workspace>> {
    const known = (this.workspace.status?.workloads ?? []).map(({ id }): [string, Workload] => [
      id,
      { id, artifact: { kind: "image", image: "" } },
    ]);
    const { workloads, requeueAfterMs } = await bringDown(
      await this.#target(link),
      Object.fromEntries(known),
    );
    return { health, status: { workloads }, requeueAfterMs };
  }

  async #run(link: ClusterLink, definition: Definition): Promise<Report> {
    const { spec, metadata } = this.workspace;
    const target = await this.#target(link);
    if (this.#isDown) {
      const report = await bringDown(target, definition.workloads);
      return spec.suspend || report.health.state !== "resting"
        ? report
        : { ...report, health: IDLE };
    }
    const externals = await this.services.externals.read(
      this.pass.kube,
      metadata.namespace,
      definition.workloads,
    );
    const { extendedResources } = definition;
    const owner: OwnerWithResources = { ...this.workspace, extendedResources };
    return bringUp({ ...target, owner }, definition, externals);
  }

  /** Returns the cluster to remember: the old one, for as long as it has not been cleaned. */
  async #leaveOldGateway(own: Namespace): Promise<string | undefined> {
    const { workspace, services } = this;
    const current = services.clusters.gatewayNameOf(workspace);
    const old = workspace.status?.gatewayCluster;
    if (!old || old === current) return current;
    try {
      const held = await this.#heldOn(old);
      if (held) await services.provider.cleanupRoutes({ workspace, clusters: [held.link.kube] });
      if (held && held.namespace.metadata.uid !== own.metadata.uid)
        await releaseNamespace(held.link.kube, held.namespace);
      if (old !== workspace.spec.clusterRef?.name)
        services.clusters.release(keyOf(workspace.metadata), old);
      return current;
    } catch (err) {
      this.pass.log.warn({ err, cluster: old }, "Routes on the former gateway cluster remain");
      return old;
    }
  }

  async #route(
    target: ClusterLink,
    definition: Definition,
    guard: LoginGuard,
    namespace: Namespace,
  ): Promise<Routing> {
    const { workspace, services } = this;
    try {
      const endpoints = definition.accessEndpoints;
      const clusters = await this.#clusters(target);
      const login = definition.login ? await guard.admitRoutes(namespace) : undefined;
      const routed = await services.provider.ensureRoutes({
        workspace,
        endpoints,
        clusters,
        login,
      });
      if (routed.problem) return { health: routed.problem };
      const access = hasLogin(namespace)
        ? await guard.publish(endpoints, routed.value)
        : routed.value;
      const unready = access.find((entry) => !entry.ready);
      const health = unready
        ? reconciling("RoutingInProgress", `${unready.name}: ${unready.message}`)
        : ready("Every endpoint has its address.", "RoutesReady");
      return { health, status: { access } };
    } catch (error) {
      this.pass.signal.throwIfAborted();
      const stall = stallOf(error);
      if (stall) return { health: stall };
      this.pass.log.warn({ err: error }, "Routing failed; will retry");
      return {
        health: reconciling(
          "RoutingError",
          `Routing failed and will be retried: ${messageOf(error)}`,
        ),
      };
    }
  }

  #link(name: string | undefined): Promise<ClusterLink> {
    return this.services.clusters.link(this.workspace, name, this.pass);
  }

  async #target({ cluster, kube }: ClusterLink): Promise<RolloutTarget> {
    const owner = this.workspace;
    return {
      workloadCaches: await cluster.workloadCaches(),
      kube,
      owner,
      namespace: namespaceOf(owner),
    };
  }
}

function loginKindOf({ login }: Definition, settings: WorkspaceSettings) {
  if (!login) return undefined;
  return settings.login.oidc ? "OIDC" : "Link";
}

function asStarted(workspace: Workspace, started: WorkspaceClass | undefined): Definition {
  const { value, problem } = definitionOf(workspace, started);
  if (value) return value;
  const cure = "That is by the class as it was at its start; stop and start the workspace.";
  throw new Stall(problem.reason, `${problem.message}. ${cure}`);
}

/** What needs a person comes before what only needs time. */
function overall(workloads: Health, routes: Health): Health {
  if (workloads.state === "ready" && routes.state === "ready")
    return ready("Its workloads and its routes are ready.");
  const isRoutes =
    workloads.state === "ready" ||
    (workloads.state === "reconciling" && routes.state === "stalled");
  return isRoutes ? routes : workloads;
}
