// One pass over a workspace: its namespace, its workloads, then its routes. Or the reverse.
import type { Namespace } from "../kube/builtin.ts";
import type { Informer } from "../kube/informer.ts";
import { keyOf } from "../kube/resource.ts";
import { type Health, ready, reconciling, stalled } from "../runtime/conditions.ts";
import type { Pass } from "../runtime/controller.ts";
import { messageOf, Stall } from "../runtime/errors.ts";
import type { EventRecorder } from "../runtime/events.ts";
import type { Outcome } from "../runtime/reconciler.ts";
import { bringDown, bringUp, type Report, type Target, tearDown } from "../workloads/converge.ts";
import type { ExternalReader } from "../workloads/externals.ts";
import type { Link } from "./cluster.ts";
import type { Clusters } from "./clusters.ts";
import { type Definition, definitionOf } from "./definition.ts";
import type { AccessEntry, Workspace, WorkspaceClass } from "./kinds.ts";
import { KUBECONFIG_SUFFIX } from "./kubeconfig.ts";
import { meshLabels, waypointOf } from "./mesh.ts";
import {
  claimNamespace,
  heldNamespace,
  NamespaceTerminating,
  namespaceOf,
  releaseNamespace,
} from "./namespace.ts";
import { InfraNotReady, type RouteProvider } from "./routing/provider.ts";
import type { WorkspaceSettings } from "./settings.ts";

/** Watches bring most news. This covers the rest: a CRD that is installed, a fault that passes. */
export const RETRY_MS = 5000;

export interface Surroundings {
  readonly settings: WorkspaceSettings;
  readonly installation: string;
  readonly provider: RouteProvider;
  readonly clusters: Clusters;
  readonly classes: Informer<WorkspaceClass>;
  readonly externals: ExternalReader;
  readonly events: EventRecorder;
}

interface Routing {
  readonly health: Health;
  /** Left out after a fault, so that the last known addresses stay. */
  readonly status?: { access: AccessEntry[] };
}

export class WorkspacePass {
  constructor(
    readonly around: Surroundings,
    readonly workspace: Workspace,
    readonly pass: Pass,
  ) {}

  async reconcile(): Promise<Outcome<Workspace>> {
    const { workspace, around } = this;
    const { spec } = workspace;
    const definition = definitionOf(workspace, around.classes.get(spec.workspaceClassRef));
    if (definition instanceof Stall && !(spec.suspend && workspace.status?.namespace))
      throw definition;
    const link = await this.#link(spec.clusterRef?.name);
    const { mesh } = around.settings;
    const labels = meshLabels(mesh, waypointOf(mesh, link.name));
    const namespace = await claimNamespace(link, workspace, around.installation, labels);
    if (definition instanceof Stall) {
      await bringDown(await this.#target(link), {});
      throw definition;
    }

    const report = await this.#run(link, definition);
    const gatewayCluster = await this.#leaveOldGateway(namespace);
    const routing = await this.#route(link, definition);
    const { state, reason, message } = routing.health;
    const isSettled =
      state === "ready" && gatewayCluster === around.clusters.gatewayNameOf(workspace);
    return {
      health: overall(report.health, routing.health),
      status: {
        namespace: namespace.metadata.name,
        gatewayCluster,
        workloads: report.workloads,
        ...routing.status,
      },
      conditions: [
        { type: "RoutesReady", status: state === "ready" ? "True" : "False", reason, message },
      ],
      requeueAfterMs: isSettled ? report.requeueAfterMs : RETRY_MS,
    };
  }

  async finalize(): Promise<Outcome<Workspace> | "done"> {
    const { workspace, around } = this;
    const { spec, status } = workspace;
    const names = [spec.clusterRef?.name, around.clusters.gatewayNameOf(workspace)];
    if (status?.gatewayCluster) names.push(status.gatewayCluster);
    const held: { link: Link; namespace: Namespace }[] = [];
    for (const name of new Set(names)) {
      const found = await this.#heldOn(name);
      if (found) held.push(found);
    }
    await around.provider.cleanupRoutes({ workspace, clusters: held.map(({ link }) => link.kube) });
    const target = held.find(({ link }) => link.name === spec.clusterRef?.name);
    if (target) {
      const workloads = around.classes.get(spec.workspaceClassRef)?.spec.workloads;
      const outcome = await tearDown(await this.#target(target.link), workloads);
      if (outcome !== "done") return { ...outcome, status: { access: [] } };
    }
    for (const { link, namespace } of held) await releaseNamespace(link.kube, namespace);
    return "done";
  }

  /** A cluster whose Secret is gone, or that the workspace never got onto, is left to the sweep. */
  async #heldOn(
    name: string | undefined,
  ): Promise<{ link: Link; namespace: Namespace } | undefined> {
    const { workspace, around } = this;
    try {
      const link = await this.#link(name);
      const namespace = await heldNamespace(link.kube, workspace, around.installation);
      return namespace && { link, namespace };
    } catch (error) {
      const isGone = error instanceof Stall && error.reason === "KubeconfigNotFound";
      if (name === undefined) throw error;
      if (workspace.status?.namespace && !isGone) {
        const cure = `If the cluster is gone for good, delete the Secret ${name}${KUBECONFIG_SUFFIX}.`;
        throw new Stall(
          "ClusterUnreachable",
          `It cannot be cleaned off the cluster ${name}: ${messageOf(error)} ${cure}`,
        );
      }
      const message = `Nothing was removed from the cluster ${name}; a sweep will do that once it can. ${messageOf(error)}`;
      around.events.warning(workspace, "CleanupSkipped", message);
      return undefined;
    }
  }

  async #run(link: Link, definition: Definition): Promise<Report> {
    const { spec, metadata } = this.workspace;
    const target = await this.#target(link);
    if (spec.suspend) return bringDown(target, definition.workloads);
    const externals = await this.around.externals.read(
      this.pass.kube,
      metadata.namespace,
      definition.workloads,
    );
    return bringUp(target, definition, externals);
  }

  /** Returns the cluster to remember: the old one, for as long as it has not been cleaned. */
  async #leaveOldGateway(own: Namespace): Promise<string | undefined> {
    const { workspace, around } = this;
    const current = around.clusters.gatewayNameOf(workspace);
    const old = workspace.status?.gatewayCluster;
    if (!old || old === current) return current;
    try {
      const held = await this.#heldOn(old);
      if (held) await around.provider.cleanupRoutes({ workspace, clusters: [held.link.kube] });
      if (held && held.namespace.metadata.uid !== own.metadata.uid)
        await releaseNamespace(held.link.kube, held.namespace);
      if (old !== workspace.spec.clusterRef?.name)
        around.clusters.release(keyOf(workspace.metadata), old);
      return current;
    } catch (err) {
      this.pass.log.warn({ err, cluster: old }, "Routes on the former gateway cluster remain");
      return old;
    }
  }

  async #route(target: Link, { accessEndpoints: endpoints }: Definition): Promise<Routing> {
    const { workspace, around } = this;
    try {
      const topology = {
        target,
        gateway: await this.#link(around.clusters.gatewayNameOf(workspace)),
      };
      const access = await around.provider.ensureRoutes({ workspace, endpoints, topology });
      const unready = access.find((entry) => !entry.ready);
      const health = unready
        ? reconciling("RoutingInProgress", `${unready.name}: ${unready.message}`)
        : ready("Every endpoint has its address.", "RoutesReady");
      return { health, status: { access } };
    } catch (error) {
      this.pass.signal.throwIfAborted();
      if (error instanceof InfraNotReady)
        return { health: stalled("RoutingInfraNotReady", error.message) };
      if (error instanceof Stall) return { health: stalled(error.reason, error.message) };
      if (!(error instanceof NamespaceTerminating))
        this.pass.log.warn({ err: error }, "Routing failed; will retry");
      return {
        health: reconciling(
          "RoutingError",
          `Routing failed and will be retried: ${messageOf(error)}`,
        ),
      };
    }
  }

  #link(name: string | undefined): Promise<Link> {
    return this.around.clusters.link(this.workspace, name, this.pass);
  }

  async #target({ cluster, kube }: Link): Promise<Target> {
    const owner = this.workspace;
    return { site: await cluster.site(), kube, owner, namespace: namespaceOf(owner) };
  }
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
