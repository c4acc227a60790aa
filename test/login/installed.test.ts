// Two installed replicas with no provider, behind Traefik on plain HTTP.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { NetworkPolicies, Pods, Services } from "../../src/kube/builtin.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { ReferenceGrants } from "../../src/workspace/tenancy/resources.ts";
import {
  deleteWorkspace,
  developerIn,
  endpoint,
  inlineKubeconfig,
  putClass,
  putKubeconfig,
  putWorkspace,
} from "../cluster/workspace/rig.ts";
import { installCrds, kube, kubectl, newNamespace } from "../support/cluster.ts";
import { davit as command, DAVIT, output, ROOT } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { installGatewayApi } from "../support/gateway-api.ts";
import { rolledOut, untilEmpty } from "../support/installed.ts";
import { GATEWAY, pageAt, startTraefik } from "../support/traefik.ts";
import { httpd } from "../support/workloads.ts";
import { APP, podsOf, until } from "./rig.ts";

const OWN = "installed";
const config = { controllers: ["workspace"], workspace: { gateway: GATEWAY, installation: OWN } };
const manifests = (...flags: string[]) =>
  output([DAVIT, "manifests", "--config", "-", "-n", OWN, ...flags], {
    stdin: JSON.stringify(config),
  });

let traefik;
let team: string;
let replicas: string[];

beforeAll(async () => {
  await Promise.all([installCrds(), installGatewayApi()]);
  await kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], await manifests());
  [traefik, team] = await Promise.all([startTraefik(), newNamespace("team"), rolledOut(OWN)]);
  const pods = await kube.list(Pods, { namespace: OWN });
  replicas = pods.map(({ status }) => `${status.podIP}:8001`);
});

afterAll(async () => {
  const left = await kube.list(WorkspaceDeployments, { namespace: team });
  await Promise.all(left.map(({ metadata }) => deleteWorkspace(metadata)));
  traefik?.stop();
  await kubectl(["delete", "--ignore-not-found", "-f", "-"], await manifests("--uninstall"));
  await untilEmpty(OWN);
});

/** Through the Gateway, or straight to one replica. */
function get(url: string, cookie = "", at = `127.0.0.1:${traefik.web}`) {
  const { host, pathname, search } = new URL(url);
  return fetch(`http://${at}${pathname}${search}`, {
    headers: { host, cookie },
    redirect: "manual",
  });
}

/** Until the Gateway and both replicas give this answer. */
const untilStatus = (status: number, url: string, cookie = "") =>
  eventually(async () => {
    const replies = await Promise.all([undefined, ...replicas].map((at) => get(url, cookie, at)));
    return replies.every((it) => it.status === status);
  });

async function logIn(name: string, env = {}) {
  const link = (await output([DAVIT, "workspace", "login", name, "-n", team], { env })).trim();
  const replies = await Promise.all(replicas.map((at) => get(link, "", at)));
  expect(replies.map(({ status }) => status).sort()).toEqual([303, 401]);
  return replies.flatMap(({ headers }) => headers.getSetCookie())[0].split(";")[0];
}

const namesIn = async (kind, namespace: string) =>
  (await kube.list(kind, { namespace })).map(({ metadata }) => metadata.name);

test("the example admits its owner by a link that works once, on either replica", async () => {
  await kubectl(["apply", "-n", team, "-f", join(ROOT, "examples/workspace.yaml")]);
  const { status } = await until({ namespace: team, name: "demo" });
  const [{ url }] = status.access;
  expect(status).toMatchObject({ login: "Link", idleTimeout: "1h" });
  await untilStatus(401, url);
  expect(await (await get(url)).text()).toContain("davit workspace login demo");
  const cookie = await logIn("demo");
  await untilStatus(200, url, cookie);
  expect(await (await get(url, cookie)).text()).toBe("notebook");

  await kubectl(["delete", "secret", "-n", OWN, "davit-login-key"]);
  await untilStatus(401, url, cookie);
  await untilStatus(200, url, await logIn("demo"));
});

test("a developer owns what they create, and a teammate is refused until added", async () => {
  await putClass("own", { app: APP }, [endpoint("web", "HTTP")], { login: true });
  const [dev, mate] = [
    { KUBECONFIG: await developerIn(team) },
    { KUBECONFIG: await developerIn(team, "mate") },
  ];
  const created = await command(["workspace", "create", "own", "--class", "own"], { env: dev });
  expect(created).toMatchObject({ code: 0, stderr: expect.stringContaining("login own") });
  const [url] = created.stdout.match(/http:\S+/);
  await untilStatus(401, url);
  const cookie = await logIn("own", dev);
  await untilStatus(200, url, cookie);
  expect(await command(["workspace", "login", "own"], { env: mate })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`${team}:mate is not an owner`),
  });

  const owners = [{ kind: "Group", name: `system:serviceaccounts:${team}` }];
  await kube.patch(WorkspaceDeployments, { namespace: team, name: "own" }, { spec: { owners } });
  await untilStatus(401, url, cookie);
  await untilStatus(200, url, await logIn("own", mate));
});

test("a connection to either replica keeps it running", async () => {
  const ref = { namespace: team, name: "own" };
  const demo = { namespace: team, name: "demo" };
  const [{ url }] = (await until(ref)).status.access;
  const cookie = await logIn("own", { KUBECONFIG: await developerIn(team, "third") });
  const headers = { host: new URL(url).host, cookie };
  const sockets = replicas.map((at) => new WebSocket(`ws://${at}/`, { headers }));
  await Promise.all(sockets.map((it) => new Promise((resolve) => (it.onmessage = resolve))));
  // The one that is left open is on the replica that does not lead.
  const lease = await kubectl(["get", "lease", "-n", OWN, "-o", "jsonpath={..holderIdentity}"]);
  const pods = await kube.list(Pods, { namespace: OWN });
  const leader = pods.findIndex(({ metadata }) => lease.includes(metadata.name));
  sockets[leader].terminate();
  await kube.patch(WorkspaceClasses, { name: "own" }, { spec: { idleTimeout: "1s" } });
  await eventually(async () => (await until(ref)).status.idleTimeout);
  await kube.patch(WorkspaceClasses, { name: "notebook" }, { spec: { idleTimeout: "3s" } });
  await until(demo, { state: "resting", reason: "Idle" });
  await until(ref, { timeoutMs: 0 });
  sockets[1 - leader].terminate();
  await until(ref, { state: "resting", reason: "Idle" });
});

test("a login can be turned on and off under a running workspace", async () => {
  const app = { ...httpd(), ports: { http: { port: 8080 }, ssh: { port: 22 } } };
  const endpoints = [endpoint("web", "HTTP"), endpoint("shell", "SSH", { port: 22 })];
  await putClass("plain", { app }, endpoints, { idleTimeout: "1s" });
  const ref = await putWorkspace(team, "plain", "plain");
  const { access } = (await until(ref)).status;
  const [{ url }] = access;
  const before = await podsOf("plain");
  const untilBlind = (why: string) =>
    eventually(async () => {
      const { conditions, idleTimeout } = (await until(ref)).status;
      const { status, message } = conditions.find(({ type }) => type === "StopsWhenIdle");
      return !idleTimeout && status === "False" && message.includes(why);
    });
  expect(await pageAt(url)).toBe("hello");
  await untilBlind("login: true");

  await putClass("plain", { app }, endpoints, { idleTimeout: "1s", login: true });
  await untilStatus(401, url);
  await untilBlind("the SSH endpoint shell");
  const [fence, opening] = await kube.list(NetworkPolicies, { namespace: "ws-plain" });
  const [, routers] = fence.spec.ingress[0].from;
  const selector = Object.entries(routers.podSelector.matchLabels)[0].join("=");
  expect(fence.spec).toMatchObject({ podSelector: {}, ingress: [{ from: [{}, {}] }] });
  expect(Object.values(routers.namespaceSelector.matchLabels)).toEqual([OWN]);
  expect(await kube.list(Pods, { namespace: OWN, labelSelector: selector })).toHaveLength(2);
  expect(opening.spec.ingress).toEqual([{ ports: [{ protocol: "TCP", port: 22 }] }]);

  await putClass("plain", { app }, endpoints);
  expect(await pageAt(url)).toBe("hello");
  expect((await until(ref)).status.access).toEqual(access);
  expect(await podsOf("plain")).toEqual(before);
  expect(await namesIn(NetworkPolicies, "ws-plain")).toEqual([]);
  expect(await namesIn(Services, "ws-plain")).toEqual(["app"]);
  expect(await namesIn(ReferenceGrants, OWN)).not.toContain("ws-plain");

  // A TCP endpoint on the guarded port makes the class invalid. The open route goes all the same.
  await putClass("plain", { app }, [endpoints[0], endpoint("raw", "TCP")], { login: true });
  await until(ref, { state: "stalled", reason: "ClassInvalid" });
  await eventually(async () => (await get(url)).status === 404);
});

// `make test-networks` runs this one.
test.if(process.env.NETWORK_POLICIES === "enforced")(
  "another Pod reaches the SSH port, and not the port behind the login",
  async () => {
    const serve = "trap exit TERM; for p in 8080 22; do httpd -f -p $p -h /www & done; wait";
    const ports = { http: { port: 8080 }, ssh: { port: 22 } };
    const app = { ...httpd(), command: ["sh", "-c", serve], ports };
    const endpoints = [endpoint("web", "HTTP"), endpoint("shell", "SSH", { port: 22 })];
    await putClass("fenced", { app }, endpoints);
    const owners = [{ kind: "Group", name: "system:masters" }];
    const ref = await putWorkspace(team, "fenced", "fenced", { owners });
    await kubectl(["run", "-n", team, "other", "--image=localhost/busybox:1"]);
    const [{ url }] = (await until(ref)).status.access;
    const [{ status }] = await kube.list(Pods, { namespace: "ws-fenced" });
    const script = `for p in 8080 22; do timeout 3 wget -qO- ${status.podIP}:$p || printf closed; echo; done`;
    const untilSeen = (text: string) =>
      eventuallyPasses(async () =>
        expect(await kubectl(["exec", "-n", team, "other", "--", "sh", "-c", script])).toBe(text),
      );
    await untilSeen("hello\nhello\n");

    await putClass("fenced", { app }, endpoints, { login: true });
    await untilSeen("closed\nhello\n");
    await untilStatus(401, url);
    await untilStatus(200, url, await logIn("fenced"));
    await deleteWorkspace(ref);
  },
);

test("on another cluster, an endpoint with a login is not exposed", async () => {
  const app = { ...httpd(), replicas: 0 };
  await putClass("far", { app }, [endpoint("web", "HTTP")], { login: true });
  await putKubeconfig(team, "second", await inlineKubeconfig("main"));
  const ref = await putWorkspace(team, "far", "far", { clusterRef: { name: "second" } });
  const [entry] = await eventually(
    async () => (await kube.get(WorkspaceDeployments, ref)).status.access,
  );
  expect(entry).toEqual({
    name: "web",
    protocol: "HTTP",
    ready: false,
    message: expect.stringContaining("only on davit's own cluster"),
  });
  expect(await kubectl(["get", "httproute", "-n", "ws-far", "-o", "name"])).toBe("");
});
