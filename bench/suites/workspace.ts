// Routes for 100 workspaces, beside a bare client that makes the same writes.
import { Events, Namespaces } from "../../src/kube/builtin.ts";
import { Informers } from "../../src/kube/informers.ts";
import { inParallel } from "../../src/lib/parallel.ts";
import { conditionsFor, reconciling } from "../../src/runtime/controller/conditions.ts";
import { addFinalizer, removeFinalizer } from "../../src/runtime/controller/finalizers.ts";
import { ownerMarks } from "../../src/runtime/ownership/marks.ts";
import { HttpRoutes } from "../../src/workloads/gateway-api.ts";
import { type Workspace, WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { installCrds, kube, newNamespace } from "../../test/support/cluster.ts";
import { startDavit } from "../../test/support/davit.ts";
import { eventually } from "../../test/support/eventually.ts";
import { GATEWAY, installGateway } from "../other-parts.ts";
import { budget, compare, interleave, type Measure } from "../suite.ts";

const COUNT = 100;
const CONCURRENCY = 16;

async function forEach<T>(items: readonly T[], run: (item: T) => Promise<unknown>): Promise<void> {
  await inParallel(items, CONCURRENCY, run);
}

function create(namespace: string, name: string): Promise<Workspace> {
  const spec = { workspaceClassRef: "bench", suspend: false, paused: false };
  return kube.create(WorkspaceDeployments, { metadata: { namespace, name }, spec });
}

/**
 * From the first create until every workspace's status has a URL. One goes ahead, untimed: davit
 * lists a cluster when it first needs it, and earlier rounds have left hundreds of routes there.
 */
async function millisToRoute(
  namespace: string,
  route: (workspace: Workspace) => Promise<void>,
): Promise<number> {
  const stop = new AbortController();
  const watched = new Informers(kube, console).watch(
    WorkspaceDeployments,
    { namespace },
    stop.signal,
  );
  await watched.whenSynced();
  const routed = () => watched.list().filter(({ status }) => status?.access?.[0]?.url).length;
  await route(await create(namespace, namespace));
  await eventually(() => routed() === 1);
  const names = Array.from({ length: COUNT }, (_, i) => `${namespace}-${i}`);
  const started = performance.now();
  await forEach(names, async (name) => route(await create(namespace, name)));
  await eventually(() => routed() > COUNT, { everyMs: 10, timeoutMs: 180_000 });
  stop.abort();
  return performance.now() - started;
}

async function routeByHand(workspace: Workspace): Promise<void> {
  const { apiVersion, kind, metadata } = workspace;
  const { name } = metadata;
  const [namespace, marks, host] = [`ws-${name}`, ownerMarks(workspace), `${name}.bench.test`];
  await addFinalizer(kube, WorkspaceDeployments, workspace);
  await kube.apply(Namespaces, { metadata: { name: namespace, ...marks } });
  await kube.apply(HttpRoutes, {
    metadata: { namespace, name: "web", ...marks },
    spec: {
      parentRefs: [{ ...GATEWAY, sectionName: "web" }],
      hostnames: [host],
      rules: [{ backendRefs: [{ name: "web", port: 80 }] }],
    },
  });
  const health = reconciling("RoutingInProgress", "The Service does not exist.");
  const conditions = conditionsFor(health, [], { previous: [], generation: 1, now: Date.now() });
  const access = [{ name: "web", protocol: "HTTP", ready: false, url: `http://${host}` }];
  await kube.patch(
    WorkspaceDeployments,
    metadata,
    { status: { namespace, access, conditions } },
    { subresource: "status" },
  );
  const involvedObject = { apiVersion, kind, name, namespace: metadata.namespace };
  await kube.create(Events, {
    metadata: { name, namespace: metadata.namespace },
    involvedObject,
    message: health.message,
  });
}

/** Their namespaces stay: deleting hundreds would load the API server for minutes. */
async function drop(namespace: string): Promise<void> {
  await forEach(await kube.list(WorkspaceDeployments, { namespace }), async (workspace) => {
    await removeFinalizer(kube, WorkspaceDeployments, workspace);
    await kube.delete(WorkspaceDeployments, workspace);
  });
}

export const measure: Measure = async ({ gate }) => {
  await installCrds();
  await installGateway();
  const writes: number[] = [];
  const passes = "controller_runtime_reconcile_total";
  const { davit, bare } = await interleave(gate ? 3 : 7, {
    async davit() {
      const namespace = await newNamespace("davit");
      const config = {
        controllers: ["workspace"],
        workspace: { gateway: GATEWAY, installation: namespace },
      };
      await using first = await startDavit({ config });
      await eventually(async () => (await first.metric(passes)) > 0);
      const millis = await millisToRoute(namespace, async () => {});
      await first.stop();
      // A second process remembers nothing, so it has to compare every object.
      await using fresh = await startDavit({ config });
      await eventually(async () => (await fresh.metric(passes)) > COUNT + 1);
      writes.push(await fresh.writes());
      await fresh.stop();
      await drop(namespace);
      return millis;
    },
    async bare() {
      const namespace = await newNamespace("bare");
      const millis = await millisToRoute(namespace, routeByHand);
      await drop(namespace);
      return millis;
    },
  });
  return [
    compare({
      name: "100 workspaces get their routes",
      unit: "ms",
      of: { label: "davit", values: davit },
      to: { label: "a bare client's same writes", values: bare },
      target: { atMost: 1.5 },
      gate: { atMost: 2.5 },
    }),
    compare({
      name: "Writes for 100 workspaces at rest",
      unit: "writes",
      of: { label: "davit", values: writes },
      to: budget(1, writes.length),
      target: { atMost: 0 },
      gate: { atMost: 0 },
    }),
  ];
};
