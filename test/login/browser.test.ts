// Chromium, through Traefik on HTTPS, to a davit outside the cluster that has a real provider.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { EndpointSlices, Events, Secrets, secretData } from "../../src/kube/builtin.ts";
import { workspacePart } from "../../src/parts.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { deleteWorkspace, endpoint, putClass, putWorkspace } from "../cluster/workspace/rig.ts";
import { launchBrowser } from "../support/browser.ts";
import { apply, installCrds, kube, kubectl, newNamespace, STATE } from "../support/cluster.ts";
import { davit as command, freePorts, output, ROOT } from "../support/command.ts";
import { startDavit } from "../support/davit.ts";
import { eventually } from "../support/eventually.ts";
import { installGatewayApi } from "../support/gateway-api.ts";
import { CLIENT, startIdentityProvider } from "../support/identity-provider.ts";
import { kubeconfigFor } from "../support/part-login.ts";
import { GATEWAY, startTraefik } from "../support/traefik.ts";
import { APP, podsOf, until, user } from "./rig.ts";

const OWN = "davit-system";
const HUB = "10.200.0.1";
const OWNER = "owner@example.com";
const [port] = freePorts(1);
const [certFile, keyFile, secretFile] = ["crt", "key", "secret"].map((it) =>
  join(STATE, `login.${it}`),
);

let browser;
let traefik;
let provider;
let davit;
let team: string;
let desk;
let next;
const urlOf = (name: string) => `https://${name}.ws.test:${traefik.web}`;

async function certificate() {
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext".split(" ");
  const names = "subjectAltName=DNS:*.ws.test,IP:127.0.0.1";
  await output(["openssl", ...request, names, "-out", certFile, "-keyout", keyFile]);
  const [cert, key] = await Promise.all([certFile, keyFile].map((it) => Bun.file(it).text()));
  await kube.apply(Secrets, {
    metadata: { namespace: GATEWAY.namespace, name: "wildcard" },
    type: "kubernetes.io/tls",
    data: secretData({ "tls.crt": cert, "tls.key": key }),
  });
  return { cert, key };
}

beforeAll(async () => {
  const [tls] = await Promise.all([certificate(), installCrds(), installGatewayApi()]);
  [traefik, team, browser] = await Promise.all([
    startTraefik("wildcard"),
    newNamespace("team"),
    launchBrowser(),
  ]);
  const redirectUrl = `${urlOf("login")}/.davit/callback`;
  provider = await startIdentityProvider(tls, redirectUrl, {
    "reviewer@example.com": { groups: ["staff", "reviewers"] },
    "unverified@example.com": { email: OWNER, email_verified: false },
  });
  await Bun.write(secretFile, `${CLIENT.client_secret}\n`);
  const oidc = {
    issuer: provider.issuer,
    clientId: CLIENT.client_id,
    clientSecretFile: secretFile,
    caFile: certFile,
    scopes: ["email", "groups"],
    redirectUrl,
  };
  const workspace = { gateway: GATEWAY, login: { oidc, routerCidrs: [`${HUB}/32`] } };
  davit = await startDavit({
    config: { controllers: ["workspace"], workspace, listen: { workspaces: `${HUB}:${port}` } },
    args: ["--kubeconfig", await kubeconfigFor(workspacePart, workspace)],
  });
  const docs = await Bun.file(join(ROOT, "docs/workspace-login.md")).text();
  const service = /```yaml\n(apiVersion: v1\n[^`]+)```/.exec(docs)[1];
  await apply(OWN, service.replace(/8001( }]\nendpoints)/, `${port}$1`).replace("192.0.2.10", HUB));

  await Promise.all(
    ["desk", "next"].map((it) =>
      putClass(it, { app: APP }, [endpoint("web", "HTTP")], { login: true }),
    ),
  );
  const owners = [user(OWNER), { kind: "Group", name: "reviewers" }];
  desk = await putWorkspace(team, "desk", "desk", { owners });
  next = await putWorkspace(team, "next", "next", { owners });
  await Promise.all([until(desk), until(next)]);
});

afterAll(async () => {
  await Promise.all([browser?.close(), ...[desk, next].map((it) => it && deleteWorkspace(it))]);
  provider?.stop();
  traefik?.stop();
  await davit?.stop();
  await kubectl(["delete", "-n", OWN, "service,endpointslice,httproute", "--all"]);
});

async function newPage() {
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  context.setDefaultTimeout(90_000);
  return context.newPage();
}

/** The Gateway may take a moment longer than its status says. */
async function openLogin(url: string) {
  const page = await newPage();
  await eventually(async () => {
    await page.goto(url);
    return page.url().startsWith(provider.issuer);
  });
  return page;
}

async function signIn(page, name: string): Promise<void> {
  await page.fill("[name=login]", name);
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

const shows = (page, name: string) => page.getByRole("heading", { name, exact: true }).waitFor();

/** Resolves with the first message, and leaves the socket open. */
const openSocket = (page, url: string) =>
  page.evaluate(
    (url) =>
      new Promise((resolve) => {
        globalThis.socket = new WebSocket(url);
        globalThis.socket.onmessage = ({ data }) => resolve(data);
        globalThis.socket.onerror = () => resolve("refused");
      }),
    url.replace("http", "ws"),
  );

const setIdleTimeout = (name: string, idleTimeout: string | null) =>
  kube.patch(WorkspaceClasses, { name }, { spec: { idleTimeout } });

let owner;

test("an owner logs in and gets the page that was asked for, which never sees the session", async () => {
  const url = `${urlOf("desk")}/notes?line=3`;
  owner = await openLogin(url);
  await signIn(owner, OWNER);
  await shows(owner, "Start 1");
  expect(owner.url()).toBe(url);
  await owner.reload();
  const seen = await owner.textContent("pre");
  expect(seen).toStartWith("GET /notes?line=3 HTTP/1.1\n");
  expect(seen.match(/^cookie:.*/gim)).toEqual(["Cookie: theme=dark"]);
  expect(await owner.evaluate("document.cookie")).toBe("theme=dark");
  expect(await owner.context().cookies(url)).toContainEqual(
    expect.objectContaining({ name: "__Host-davit-session", domain: "desk.ws.test", secure: true }),
  );
  expect(await openSocket(owner, url)).toBe("hi");
  expect(await command(["workspace", "login", "desk", "-n", team])).toMatchObject({
    code: 0,
    stdout: `${urlOf("desk")}\n`,
  });
});

test("someone else is refused, and can log in again as a member of an owning group", async () => {
  const page = await openLogin(urlOf("desk"));
  await signIn(page, "stranger@example.com");
  await shows(page, "Not an owner");
  expect(await page.textContent("p")).toContain("stranger@example.com is not an owner");
  expect(await openSocket(page, urlOf("desk"))).toBe("refused");
  await page.getByRole("link", { name: "Log in" }).click();
  await signIn(page, "reviewer@example.com");
  await shows(page, "Start 1");
  await page.context().close();
});

test("an owner's address that the provider has not verified is refused", async () => {
  const page = await openLogin(urlOf("desk"));
  await signIn(page, "unverified@example.com");
  await shows(page, "Login refused");
  await page.context().close();
});

test("a login that one browser began logs no other in", async () => {
  const page = await newPage();
  const [asked] = await Promise.all([
    page.waitForRequest((it) => it.url().startsWith(provider.issuer)),
    page.goto(urlOf("desk")),
  ]);
  await page.context().clearCookies();
  await page.goto(asked.url());
  await signIn(page, OWNER);
  await shows(page, "Login expired");
  await page.context().close();
});

test("another workspace's page can link to it, and cannot use the owner's session", async () => {
  const page = await owner.context().newPage();
  await page.goto(urlOf("next"));
  await shows(page, "Start 1");
  const target = `${urlOf("desk")}/`;
  expect([await openSocket(page, urlOf("next")), await openSocket(page, target)]).toEqual([
    "hi",
    "refused",
  ]);
  const statusOf = async (script: string) =>
    (await Promise.all([page.waitForResponse(target), page.evaluate(script)]))[0].status();
  const frame = `Object.assign(document.createElement("iframe"), { src: "${target}" })`;
  expect(await statusOf(`document.body.append(${frame})`)).toBe(403);
  expect(await statusOf(`void (location = "${target}")`)).toBe(200);
  // A page that is closed while it navigates may stay open.
  await page.waitForURL(target);
  await page.close();
});

test("it runs while a WebSocket is open, stops once idle, and only an owner wakes it", async () => {
  // The later timeout is the longer, so once `next` has stopped, `desk` has been judged too.
  await setIdleTimeout("desk", "1s");
  await eventually(async () => (await until(desk)).status.idleTimeout);
  await setIdleTimeout("next", "3s");
  await until(next, { state: "resting", reason: "Idle" });
  await until(desk, { timeoutMs: 0 });
  expect(await owner.evaluate("socket.readyState")).toBe(WebSocket.OPEN);

  await owner.evaluate("socket.close()");
  const stopped = await until(desk, { state: "resting", reason: "Idle" });
  expect([stopped.spec.suspend, await podsOf("desk")]).toEqual([false, []]);
  expect((await command(["workspace", "list", "-n", team])).stdout).toMatch(
    /desk +desk +Stopped \(idle\)/,
  );
  await setIdleTimeout("desk", "1h");
  await eventually(
    async () => (await kube.get(WorkspaceDeployments, desk)).status.idleTimeout === "1h",
  );

  const stranger = await openLogin(urlOf("desk"));
  await signIn(stranger, "stranger@example.com");
  await shows(stranger, "Not an owner");
  await stranger.context().close();
  expect((await kube.get(WorkspaceDeployments, desk)).metadata.annotations).toEqual(
    stopped.metadata.annotations,
  );

  const waiting = await owner.goto(`${urlOf("desk")}/notes`, { waitUntil: "commit" });
  expect([waiting.status(), waiting.headers()["retry-after"]]).toEqual([503, "2"]);
  await shows(owner, "Starting desk");
  await shows(owner, "Start 2");
  expect(owner.url()).toBe(`${urlOf("desk")}/notes`);
});

test("a replica that is silent keeps it running", async () => {
  await until(desk);
  const silent = await kube.create(EndpointSlices, {
    metadata: {
      namespace: OWN,
      name: "silent",
      labels: { "kubernetes.io/service-name": "davit-workspaces" },
    },
    addressType: "IPv4",
    ports: [{ name: "http", port: freePorts(1)[0] }],
    endpoints: [{ addresses: [HUB], conditions: { ready: false } }],
  });
  await setIdleTimeout("desk", "1s");
  await eventually(async () =>
    (await kube.list(Events, { namespace: team })).some(({ reason }) => reason === "UseUnknown"),
  );
  await until(desk, { timeoutMs: 0 });
  await kube.delete(EndpointSlices, silent);
  await until(desk, { state: "resting", reason: "Idle" });
});

test("the CLI starts an idle workspace, and a request does not start one that it stopped", async () => {
  await setIdleTimeout("next", null);
  const ws = (verb: string) => command(["workspace", verb, "next", "-n", team]);
  expect(await ws("start")).toMatchObject({ code: 0, stdout: expect.stringContaining("is ready") });
  expect(await podsOf("next")).toHaveLength(1);
  expect((await ws("stop")).code).toBe(0);
  await owner.goto(urlOf("next"));
  await shows(owner, "next is stopped");
  expect(davit.log()).not.toContain(CLIENT.client_secret);
});
