import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import {
  Deployments,
  EndpointSlices,
  Namespaces,
  PersistentVolumeClaims,
  Pods,
  Secrets,
  Services,
  secretData,
} from "../../../src/kube/builtin.ts";
import { workspacePart } from "../../../src/parts.ts";
import { ownerMarks } from "../../../src/runtime/ownership/marks.ts";
import { HttpRoutes, TcpRoutes } from "../../../src/workloads/gateway-api.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../../src/workspace/kinds.ts";
import { GatewayProvider } from "../../../src/workspace/routing/gateway.ts";
import { checkGateway } from "../../../src/workspace/routing/gateway-check.ts";
import { workspaceSettings } from "../../../src/workspace/settings.ts";
import { isActiveIn, Sweeper } from "../../../src/workspace/sweep.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import {
  apply,
  clientOf,
  installCrds,
  kube,
  kubectl,
  newNamespace,
  untilHealth,
} from "../../support/cluster.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { gatewayOf, installGatewayApi, markProgrammed } from "../../support/gateway-api.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { GATEWAY, pageAt, startTraefik } from "../../support/traefik.ts";
import { httpd, literal, secret, volume } from "../../support/workloads.ts";
import {
  deleteWorkspace,
  endpoint,
  inlineKubeconfig,
  putClass,
  putKubeconfig,
  putWorkspace,
} from "./rig.ts";

const member = clientOf("member");
const Tcp = { ...TcpRoutes, version: "v1alpha2" };
const until = (ref, health?) => untilHealth(WorkspaceDeployments, ref, health);
const stalledBy = async (ref, reason) =>
  (await until(ref, { state: "stalled", reason })).health.message;
const accessOf = async (ref) => (await kube.get(WorkspaceDeployments, ref)).status.access;
const namesIn = async (kind, namespace, client = kube) =>
  (await client.list(kind, { namespace })).map((it) => it.metadata.name);
async function isGone(name, client = kube) {
  const namespace = await client.get(Namespaces, { name });
  return !namespace || namespace.metadata.deletionTimestamp !== undefined;
}
/** Has a Service and no Pod, which is all that a route needs. */
const IDLE = { app: { ...httpd(), replicas: 0 } };

async function runDavit(settings = {}) {
  const workspace = { gateway: GATEWAY, ...settings };
  return startDavit({
    config: { controllers: ["workspace"], namespace: "default", workspace },
    args: ["--kubeconfig", await kubeconfigFor(workspacePart, workspace)],
  });
}

let traefik;
let team: string;
beforeAll(async () => {
  await installCrds();
  team = await newNamespace("team");
});
afterAll(() => traefik?.stop());

test("a missing Gateway is named with its cure, and picked up once it is there", async () => {
  await using _davit = await runDavit();
  const settings = workspaceSettings.parse({ gateway: GATEWAY });
  await putClass("idle", IDLE, [endpoint("web", "HTTP")]);
  const ref = await putWorkspace(team, "early", "idle");
  expect(await stalledBy(ref, "RoutingInfraNotReady")).toContain("CRDs are not installed");
  await installGatewayApi();
  expect(await checkGateway(kube, settings)).toMatchObject([
    {
      verdict: "warning",
      message: expect.stringContaining("workspaces does not exist. Create it"),
    },
  ]);
  traefik = await startTraefik();
  await until(ref);
  expect(await checkGateway(kube, settings)).toMatchObject([{ verdict: "ok" }]);
  await deleteWorkspace(ref);
});

describe.each(["gateway", "nodePort"])("the %s provider", (provider) => {
  const name = provider.toLowerCase();

  test("retries a fault of the whole provider, even one that lost a write's reply", async () => {
    using proxy = await startApiProxy();
    proxy.fault = ({ method, url }) =>
      method === "PATCH" && /httproutes\/|node-port-/.test(url) ? "drop" : undefined;
    const config = { controllers: ["workspace"], workspace: { gateway: GATEWAY, provider } };
    await using _davit = await startDavit({ config, args: ["--kubeconfig", proxy.kubeconfig] });
    await putClass("idle", IDLE, [endpoint("web", "HTTP")]);
    const ref = await putWorkspace(team, `${name}-fault`, "idle");
    await until(ref, { state: "reconciling", reason: "RoutingError" });
    proxy.fault = ({ method, url }) =>
      method === "PATCH" && /httproutes\/|node-port-/.test(url) ? "lose-reply" : undefined;
    expect((await until(ref)).status.access).toMatchObject([{ name: "web", ready: true }]);
    await deleteWorkspace(ref);
  });

  test("keeps the contract", async () => {
    await using davit = await runDavit({ provider });
    const good = [endpoint("web", "HTTP"), endpoint("shell", "SSH")];
    const app = { app: httpd(literal(name)) };
    await putClass(name, app, [...good, endpoint("lost", "HTTP", { serviceName: "absent" })]);
    const ref = await putWorkspace(team, name, name);
    await eventuallyPasses(async () =>
      expect(await accessOf(ref)).toMatchObject([
        { name: "web", ready: true, url: expect.stringMatching(/^http:.*:\d+$/) },
        { name: "shell", ready: true, url: expect.stringMatching(/^ssh:.*:\d+$/) },
        { name: "lost", ready: false, message: expect.stringContaining("absent does not exist") },
      ]),
    );
    await putClass(name, app, good);
    const { access } = (await until(ref)).status;
    for (const { url } of access) expect(await pageAt(url)).toBe(name);
    expect(await kubectl(["get", "wsd", "-n", team, name])).toContain(access[0].url);

    await davit.stop();
    await using again = await runDavit({ provider });
    await eventually(
      async () =>
        (await again.metric("controller_runtime_reconcile_total", {
          controller: "workspacedeployment",
        })) > 1,
    );
    expect(await again.writes()).toBe(0);
    expect(await accessOf(ref)).toEqual(access);

    const routes = () =>
      kubectl([
        "get",
        "httproutes,tcproutes,services",
        "-n",
        `ws-${name}`,
        "-l",
        "davit.dev/route",
        "-o",
        "name",
      ]);
    await putClass(name, app, [good[0]]);
    await eventuallyPasses(async () => expect(await routes()).toMatch(/^\S+web\n$/));
    await kube.delete(WorkspaceClasses, await kube.get(WorkspaceClasses, { name }));
    await stalledBy(ref, "ClassNotFound");
    expect(await pageAt(access[0].url)).toBe(name);
    await deleteWorkspace(ref);
    expect([await routes(), await isGone(`ws-${name}`)]).toEqual(["", true]);
  });
});

describe("with a Gateway", () => {
  let davit;
  beforeAll(async () => {
    davit = await runDavit({ sweepInterval: "2s" });
  });
  afterAll(() => davit.stop());

  test("a workspace gets a host and a port", async () => {
    const endpoints = [endpoint("web", "HTTP"), endpoint("raw", "TCP")];
    await putClass("notebook", { app: httpd(literal("notebook")) }, endpoints);
    const { metadata, status } = await until(await putWorkspace(team, "demo", "notebook"));
    expect(status.access.map(({ url }) => url)).toEqual([
      `http://demo.ws.test:${traefik.web}`,
      `tcp://ws.test:${traefik.pool[0]}`,
    ]);
    expect(await pageAt(status.access[1].url)).toBe("notebook");
    await deleteWorkspace(metadata);
  });

  test("no port is given twice, and a freed one goes to a waiting workspace", async () => {
    await putClass("ports", IDLE, [endpoint("web", "HTTP"), endpoint("raw", "TCP")]);
    const refs = await Promise.all(
      ["p1", "p2", "p3"].map((name) => putWorkspace(team, name, "ports")),
    );
    const entries = await eventually(async () => {
      const all = await Promise.all(refs.map(accessOf));
      return all.every((it) => it?.[0].ready) && all.map((it) => it[1]);
    });
    expect(entries.flatMap(({ url }) => url ?? []).sort()).toEqual(
      traefik.pool.map((port) => `tcp://ws.test:${port}`),
    );
    const waiting = entries.findIndex(({ url }) => !url);
    expect(entries[waiting].message).toContain("all 2 TCP listeners");
    const leaving = (waiting + 1) % 3;
    await deleteWorkspace(refs[leaving]);
    expect((await until(refs[waiting])).status.access[1].url).toBe(entries[leaving].url);
    await Promise.all(refs.filter((_, i) => i !== leaving).map(deleteWorkspace));
  });

  test("the first owner keeps a name, a host and a namespace", async () => {
    const filters = [
      {
        type: "RequestHeaderModifier",
        requestHeaderModifier: { set: [{ name: "x-a", value: "1" }] },
      },
    ];
    await putClass("two", IDLE, [endpoint("web", "HTTP", { filters }), endpoint("b", "HTTP")]);
    const first = await putWorkspace(team, "a", "two");
    const { access } = (await until(first)).status;
    expect(
      (await kube.get(HttpRoutes, { namespace: "ws-a", name: "web" })).spec.rules[0].filters,
    ).toEqual(filters);
    const second = await putWorkspace("default", "a", "two");
    const { status } = await until(second);
    expect(status.namespace).toMatch(/^ws-a-[0-9a-f]{6}$/);
    expect(status.access[0].url).toContain(`//${status.namespace.slice(3)}.`);
    await deleteWorkspace(second);
    await eventually(() => isGone(status.namespace));

    const clash = await putWorkspace(team, "a-b", "two");
    await eventuallyPasses(async () =>
      expect((await accessOf(clash))[0].message).toContain("taken by the HTTPRoute ws-a/b"),
    );
    await kube.create(Namespaces, { metadata: { name: "ws-theirs" } });
    const squatter = await putWorkspace(team, "theirs", "two");
    expect(await stalledBy(squatter, "Conflict")).toContain("not made by davit");
    const long = await putWorkspace(team, "x".repeat(61), "two");
    expect(await stalledBy(long, "InvalidSpec")).toContain("at most 60");
    await Promise.all([clash, squatter, long].map(deleteWorkspace));
    expect([await isGone("ws-theirs"), await isGone("ws-a"), await accessOf(first)]).toEqual([
      false,
      false,
      access,
    ]);
    await deleteWorkspace(first);
  });

  test("a retained volume outlives deletion and the sweep, and returns to its owner alone", async () => {
    await kube.apply(Secrets, {
      metadata: { namespace: team, name: "page" },
      data: secretData({ text: "private" }),
    });
    const persistence = {
      ...volume("home", "/home", "retain"),
      ...volume("tmp", "/scratch", "delete-on-destroy"),
    };
    const app = { ...httpd(secret("page", "text")), persistence };
    await putClass("home", { app }, [endpoint("web", "HTTP")], {
      allowedOverrides: { environment: ["MY_*"] },
    });
    const override = (name) => ({
      overrides: { app: { environment: { [name]: literal("mine") } } },
    });
    const ref = await putWorkspace(team, "home", "home", override("PATH"));
    expect(await stalledBy(ref, "InvalidOverride")).toContain("environment.PATH");
    await putWorkspace(team, "home", "home", override("MY_NOTE"));
    expect(await pageAt((await until(ref)).status.access[0].url)).toBe("private");
    const sh = (script) =>
      kubectl(["exec", "-n", "ws-home", "deploy/app", "--", "sh", "-c", script]);
    await sh("echo $MY_NOTE >/home/note");
    await deleteWorkspace(ref);

    const marks = ownerMarks({
      kind: "WorkspaceDeployment",
      metadata: { namespace: team, name: "orphan" },
    });
    const installation = (await kube.get(Namespaces, { name: "kube-system" })).metadata.uid;
    await kube.create(Namespaces, {
      metadata: { name: "ws-orphan", ...marks, labels: { "davit.dev/installation": installation } },
    });
    await eventually(() => isGone("ws-orphan"));
    await eventuallyPasses(async () =>
      expect(await namesIn(PersistentVolumeClaims, "ws-home")).toEqual(["app-home"]),
    );
    expect([
      await isGone("ws-home"),
      await namesIn(HttpRoutes, "ws-home"),
      await namesIn(Secrets, "ws-home"),
    ]).toEqual([false, [], []]);

    const other = await putWorkspace("default", "home", "home");
    await eventually(async () =>
      (await kube.get(WorkspaceDeployments, other)).status.namespace.startsWith("ws-home-"),
    );
    await deleteWorkspace(other);
    await until(await putWorkspace(team, "home", "home"));
    expect(await sh("cat /home/note")).toBe("mine\n");
    await putWorkspace(team, "home", "home", { suspend: true });
    await until(ref, { state: "resting", reason: "Suspended" });
    await eventuallyPasses(async () => expect(await namesIn(Pods, "ws-home")).toEqual([]));
    await deleteWorkspace(ref);
  });

  test("runs on another cluster behind this one's Gateway, while a third does not answer", async () => {
    await putClass("far", { app: httpd(literal("far")) }, [
      endpoint("web", "HTTP"),
      endpoint("raw", "TCP"),
    ]);
    const config = await inlineKubeconfig("member");
    const silent = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
    const dead = structuredClone(config);
    dead.clusters[0].cluster.server = `https://127.0.0.1:${silent.port}`;
    await putKubeconfig(team, "dead", dead);
    const stuck = await Promise.all(
      Array.from({ length: 20 }, (_, i) =>
        putWorkspace(team, `stuck-${i}`, "far", { clusterRef: { name: "dead" } }),
      ),
    );

    const ref = await putWorkspace(team, "far", "far", { clusterRef: { name: "member" } });
    await stalledBy(ref, "KubeconfigNotFound");
    await putKubeconfig(team, "member", {
      ...config,
      users: [{ name: "admin", user: { exec: { command: "true" } } }],
    });
    expect(await stalledBy(ref, "InvalidKubeconfig")).toContain("uses exec");
    await putKubeconfig(team, "edge", await inlineKubeconfig("main"));
    await putKubeconfig(team, "member", config, "edge");
    const { access } = (await until(ref)).status;
    for (const { url } of access) expect(await pageAt(url)).toBe("far");
    expect([
      await namesIn(Deployments, "ws-far"),
      await namesIn(Deployments, "ws-far", member),
    ]).toEqual([[], ["app"]]);

    await putClass("far", { app: httpd(literal("moved")) }, [
      endpoint("web", "HTTP"),
      endpoint("raw", "TCP"),
    ]);
    await eventually(async () => (await pageAt(access[0].url)) === "moved");
    await expect(putWorkspace(team, "far", "far")).rejects.toThrow("clusterRef cannot be changed");

    silent.stop(true);
    await until(stuck[0], { state: "reconciling", reason: "ClusterUnreachable" });
    await Promise.all([ref, ...stuck.slice(1)].map(deleteWorkspace));
    await putKubeconfig(team, "dead", config);
    await eventually(() => member.get(Deployments, { namespace: "ws-stuck-0", name: "app" }));
    await deleteWorkspace(stuck[0]);
    await kube.delete(
      Secrets,
      await kube.get(Secrets, { namespace: team, name: "dead-kubeconfig" }),
    );
    expect([
      await isGone("ws-far"),
      await isGone("ws-far", member),
      await namesIn(Tcp, "ws-far"),
    ]).toEqual([true, true, []]);
  });
});

test("a mesh gets its labels and a twin Service, and ambient mode checks its waypoint", async () => {
  const labelsOf = async (kind, ref, client = kube) =>
    Object.fromEntries(
      Object.entries((await client.get(kind, ref)).metadata.labels).filter(([key]) =>
        key.startsWith("istio"),
      ),
    );
  const namespace = { name: "ws-mesh" };
  const service = { namespace: "ws-mesh", name: "app" };
  await putKubeconfig(team, "edge", await inlineKubeconfig("main"));
  await putKubeconfig(team, "member", await inlineKubeconfig("member"), "edge");
  await using sidecar = await runDavit({ mesh: { mode: "sidecar" } });
  const ref = await putWorkspace(team, "mesh", "idle", { clusterRef: { name: "member" } });
  await eventuallyPasses(async () => {
    for (const client of [kube, member]) {
      expect(await labelsOf(Namespaces, namespace, client)).toEqual({
        "istio-injection": "enabled",
      });
      expect(await labelsOf(Services, service, client)).toEqual({ "istio.io/global": "true" });
    }
  });
  expect([
    (await kube.get(Services, service)).spec.selector,
    await namesIn(EndpointSlices, "ws-mesh"),
  ]).toEqual([undefined, []]);
  await sidecar.stop();

  await using _ambient = await runDavit({
    mesh: { mode: "ambient", waypoint: { namespace: "default" } },
  });
  expect(await stalledBy(ref, "RoutingInfraNotReady")).toContain(
    "edge: The waypoint default/member-waypoint does not exist",
  );
  expect(await labelsOf(Namespaces, namespace, member)).toEqual({
    "istio.io/dataplane-mode": "ambient",
    "istio.io/use-waypoint": "member-waypoint",
    "istio.io/use-waypoint-namespace": "default",
    "istio.io/ingress-use-waypoint": "true",
  });
  const waypoint = gatewayOf("member-waypoint", [{ name: "mesh", protocol: "HBONE", port: 15008 }]);
  await apply("default", {
    ...waypoint,
    spec: { ...waypoint.spec, gatewayClassName: "istio-waypoint" },
  });
  await markProgrammed({ namespace: "default", name: "member-waypoint" });
  await eventuallyPasses(async () =>
    expect(await stalledBy(ref, "RoutingInfraNotReady")).toStartWith("On the cluster member:"),
  );
  await deleteWorkspace(ref);
});

test("the sweep takes orphans on every cluster, and nothing that may be alive", async () => {
  const leftover = async (name, installation = "ours", client = kube) => {
    const { labels, annotations } = ownerMarks({
      kind: "WorkspaceDeployment",
      metadata: { namespace: team, name },
    });
    await client.create(Namespaces, {
      metadata: {
        name: `ws-${name}`,
        annotations,
        labels: { ...labels, "davit.dev/installation": installation },
      },
    });
    const metadata = {
      namespace: `ws-${name}`,
      name: "web",
      annotations,
      labels: { "davit.dev/route": "true" },
    };
    if (client === kube) await kube.create(HttpRoutes, { metadata, spec: {} });
  };
  await putKubeconfig(team, "member", await inlineKubeconfig("member"));
  await Promise.all([
    leftover("s-gone"),
    leftover("s-far", "ours", member),
    leftover("s-live"),
    leftover("s-new"),
    leftover("s-other", "theirs"),
  ]);
  await putWorkspace("default", "s-live", "idle");
  const provider = new GatewayProvider(workspaceSettings.parse({}), "ours");
  const sweeper = new Sweeper(provider, "ours", { info() {}, warn() {} });
  const kubeconfigs = async () => [`${team}/member-kubeconfig`];
  const routed = async () =>
    (await kube.list(HttpRoutes))
      .map((it) => it.metadata.namespace)
      .filter((it) => it.startsWith("ws-s-"));

  await sweeper.sweepOrphans({
    management: kube,
    kubeconfigs,
    isActiveWorkspace: () => Promise.reject(new Error("the list failed")),
  });
  expect([(await routed()).length, await isGone("ws-s-far", member)]).toEqual([4, false]);

  await sweeper.sweepOrphans({
    management: kube,
    kubeconfigs,
    async isActiveWorkspace(name) {
      await putWorkspace(team, "s-new", "idle");
      return isActiveIn(kube)(name);
    },
  });
  expect(await routed()).toEqual(["ws-s-live", "ws-s-new", "ws-s-other"]);
  expect([await isGone("ws-s-gone"), await isGone("ws-s-far", member)]).toEqual([true, true]);

  await using _davit = await runDavit({ installation: "theirs" });
  await eventually(() => isGone("ws-s-other"));
});

test("the sweep logs in only to a cluster that a workspace has used, or that the config names", async () => {
  const { transport } = member;
  const marks = ownerMarks({
    kind: "WorkspaceDeployment",
    metadata: { namespace: team, name: "stray" },
  });
  await member.create(Namespaces, {
    metadata: { name: "ws-stray", ...marks, labels: { "davit.dev/installation": "own" } },
  });
  await putKubeconfig(team, "unused", await inlineKubeconfig("member"));
  await kubectl(["delete", "configmap", "davit-used-clusters", "-n", "default"]);
  const settings = { installation: "own", sweepInterval: "1s" };
  {
    await using davit = await runDavit(settings);
    const requests = (labels) => davit.metricOrZero("rest_client_requests_total", labels);
    // Two sweeps, each of which asks in vain for the record of used clusters.
    await eventually(async () => (await requests({ code: "404" })) >= 2);
    expect(await requests({ host: new URL(transport.server).host })).toBe(0);
  }
  await using _davit = await runDavit({
    ...settings,
    sweepClusters: [`${team}/unused-kubeconfig`],
  });
  await eventually(() => isGone("ws-stray", member));
});
