// Every view, in Chromium, as an admin and as a user of one namespace. Screenshots go to build/screenshots/.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox, Template } from "e2b";
import { SandboxKeys } from "../../src/http/keys/kind.ts";
import { launchBrowser } from "../support/browser.ts";
import { apply, installCrds, kube, kubectl, STATE } from "../support/cluster.ts";
import { davit as cli } from "../support/command.ts";
import { startConsole } from "../support/console.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { installGatewayApi } from "../support/gateway-api.ts";
import { namespaceAdmin } from "../support/part-login.ts";
import { BASH_POOL, createPool, startSandboxDavit } from "../support/sandbox.ts";
import { GATEWAY, startTraefik } from "../support/traefik.ts";
import { httpd, registryOf } from "../support/workloads.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const custom = (kind, name, spec) => ({
  apiVersion: "davit.dev/v1alpha1",
  kind,
  metadata: { name },
  spec,
});

let davit;
let traefik;
let browser;
let admin;
let connection;
let env;
const faults = [];

beforeAll(async () => {
  await Promise.all([installCrds(), installGatewayApi()]);
  const config = {
    controllers: undefined,
    objectStore: { directory: `${STATE}/objects` },
    workspace: { gateway: GATEWAY },
  };
  [davit, traefik, browser] = await Promise.all([
    startSandboxDavit({ config }),
    startTraefik(),
    launchBrowser(),
  ]);
  await kubectl(["apply", "-f", "examples/together.yaml"]);
  const workloads = registryOf({
    db: httpd(),
    queue: httpd(),
    api: { ...httpd(), dependsOn: { db: true, queue: true } },
    web: { ...httpd(), dependsOn: { api: true } },
  });
  await apply(
    "team",
    custom("ValkeyCluster", "orders", {
      image: "localhost/valkey:9",
      shards: 2,
      replicasPerShard: 0,
    }),
    custom("Stack", "shop", { workloads }),
  );
  await createPool("team", "base", { warm: 2, ...BASH_POOL });
  await apply("team", await Bun.file("examples/sandbox.yaml").text());
  await kubectl(["wait", "-A", "--all", "--for=condition=Ready", "davit", "--timeout=240s"]);
  await createPool("team", "broken", { templateName: "absent" });
  const apiKey = (await cli(["sandbox", "key", "create", "evals", "-n", "team"])).stdout.trim();
  connection = {
    apiUrl: `http://${davit.listen.api}`,
    sandboxUrl: `http://${davit.listen.gateway}`,
    apiKey,
  };
  await eventuallyPasses(() => Sandbox.list(connection).nextItems());
  env = { DAVIT_API_URL: connection.apiUrl };
  admin = await startConsole(["--config", davit.configFile], env);
}, 400_000);

afterAll(async () => {
  await Promise.all([browser?.close(), admin?.stop(), traefik?.stop(), davit?.stop()]);
  expect(faults).toEqual([]);
});

async function open(served, address = "", options = {}) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 720 }, ...options });
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on(
    "request",
    (request) => request.url().startsWith(served.origin) || faults.push(request.url()),
  );
  await page.goto(served.link);
  if (address) await page.goto(`${served.origin}/#${address}`);
  return Object.assign(page, {
    see: (text) => page.getByText(text).first().waitFor(),
    follow: (name) => page.getByRole("link", { name, exact: true }).first().click(),
    push: (name) => page.getByRole("button", { name, exact: true }).first().click(),
    confirm: (name) => page.getByRole("dialog").getByRole("button", { name }).click(),
    shoot: (name) => page.screenshot({ path: `build/screenshots/${name}.png` }),
    [Symbol.asyncDispose]: () => page.close(),
  });
}

test("only its own page, with the link's token, gets an answer", async () => {
  const token = admin.link.split("=")[1];
  const statusWith = async (headers) =>
    (await fetch(`${admin.origin}/api/session`, { headers })).status;
  const own = { "x-console-token": token };
  const others = [
    {},
    { "x-console-token": "0" },
    { ...own, origin: "http://127.0.0.1:1" },
    { ...own, host: "rebound.test" },
  ];
  expect(await Promise.all([own, ...others].map(statusWith))).toEqual([200, 401, 401, 403, 403]);
  await using page = await open({ ...admin, link: admin.origin });
  await page.see("Open the link that davit console printed");
});

test("the overview has problems first, and follows them as they go", async () => {
  await using page = await open(admin);
  await page.see("There is no SandboxTemplate absent");
  expect(page.url()).not.toContain("token");
  await page.shoot("overview");
  await kubectl(["delete", "sbp", "broken", "-n", "team"]);
  await page.see("No problems.");
});

test("a sandbox is found, entered, paused and killed by keyboard, and its names stay text", async () => {
  const sandbox = await Sandbox.create("base", { ...connection, metadata: { task: MARKUP } });
  const others = [
    await Sandbox.create("base", { ...connection, metadata: { task: "lint", run: "42" } }),
  ];
  await sandbox.files.write(`/tmp/${MARKUP}`, "text");
  await using page = await open(admin, "/sandboxes/list");
  await page.see(others[0].sandboxId);
  await page.shoot("list");
  await page.getByRole("searchbox").fill("onerror");
  await page.getByText(others[0].sandboxId).waitFor({ state: "detached" });
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByRole("img", { name: "CPU" }).waitFor();
  await page.shoot("sandbox");

  await page.follow("Terminal");
  await page.locator(".xterm-rows").getByText("$").first().waitFor();
  await page.keyboard.type("echo $((6 * 7))-done\n");
  await page.see("42-done");
  await page.shoot("terminal");
  await page.follow("Files");
  await page.push("tmp/");
  const row = page.getByRole("row").filter({ hasText: MARKUP });
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    row.getByRole("button").click(),
  ]);
  expect(await Bun.file(await download.path()).text()).toBe("text");
  await page.follow("Logs");
  await page.see("davit agent: listening");
  expect(await page.content()).not.toContain(sandbox.envdAccessToken);

  await page.push("Snapshot");
  await page.see("Saved as snapshot-");
  await page.push("Pause");
  await page.see("It is paused.");
  await page.push("Resume");
  await page.see("The sandbox started");
  await page.push("Kill");
  await page.see("its files are lost");
  await page.keyboard.press("Escape");
  expect(await sandbox.isRunning()).toBe(true);
  await page.push("Kill");
  await page.confirm("Kill");
  await page.follow("History");
  await page.see(sandbox.sandboxId);
  await page.shoot("history");

  const { sandboxId } = await davit.claim("team", "web");
  await page.goto(`${admin.origin}/#/sandboxes/list/${sandboxId}/ports`);
  await page.see(`8080-${sandboxId}`);
  await page.goto(`${admin.origin}/#/sandboxes`);
  await page.getByRole("img", { name: "CPU time" }).waitFor();
  await page.shoot("pools");
});

test("a template's build has its log", async () => {
  const template = Template().fromTemplate("base").runCmd("echo built-$((1 + 1))");
  const { buildId } = await Template.build(template, "tool", connection);
  await using page = await open(admin, "/sandboxes/templates");
  await page.follow(buildId);
  await page.see("built-2");
});

test("Valkey has its slots as they move, its servers' memory and lag, and its backups", async () => {
  await using page = await open(admin, "/valkey", { colorScheme: "dark" });
  await page.follow("data/cache");
  await page.see(/in sync, \d+ B behind/);
  await page.goBack();
  await page.follow("team/orders");
  await page.see("Shard 1: 8192 slots");
  await kubectl([
    "patch",
    "valkeycluster",
    "orders",
    "-n",
    "team",
    "--type=merge",
    "-p",
    '{"spec":{"shards":3}}',
  ]);
  await page.see(/Shard 2: 546\d slots/);
  expect((await cli(["valkey", "backup", "orders", "-n", "team"])).code).toBe(0);
  await page.reload();
  await page.see(/[\d.]+ MiB/);
  await page.getByRole("columnheader", { name: "Taken" }).waitFor();
  await page.shoot("valkey");
});

test("stacks and workspaces show their graphs and logs, and stop, start and open", async () => {
  await using page = await open(admin, "/stacks");
  await page.follow("team/shop");
  await page.getByRole("img", { name: "Start order" }).waitFor();
  expect(await page.locator(".graph path").count()).toBe(3);
  await page.shoot("stack");
  await page.goto(`${admin.origin}/#/stacks/team/greeter/writer`);
  await page.locator(".log").getByText("OK").waitFor();

  await page.follow("Workspaces");
  await page.follow("team/desk");
  await page.push("Stop");
  await page.confirm("Stop");
  await page.see("Suspended");
  await page.push("Start");
  await page.getByRole("row").filter({ hasText: "Ready" }).waitFor();
  const [opened] = await Promise.all([page.context().waitForEvent("page"), page.push("Open web")]);
  await opened.getByText("a workspace").waitFor();
});

test("the mirror has sources against namespaces, with conflicts and no values, in a narrow window", async () => {
  const secret = (annotations = {}, labels = {}) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "token", annotations, labels },
    stringData: { a: "hush-hush" },
  });
  await apply("team", secret());
  const marks = {
    "kubemirror.raczylo.com/sync": "true",
    "kubemirror.raczylo.com/target-namespaces": "team,default",
  };
  await apply("data", secret(marks, { "kubemirror.raczylo.com/enabled": "true" }));
  await using page = await open(admin, "/mirror", { viewport: { width: 400, height: 800 } });
  await page
    .getByRole("row")
    .filter({ hasText: "data/token" })
    .filter({ hasText: "Current" })
    .getByText("Conflict")
    .waitFor();
  expect(await page.content()).not.toMatch(/hush|aHVzaC/);
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(400);
  await page.shoot("mirror-narrow");
});

test("a user of one namespace sees its own, is told what is forbidden, and leaves no key", async () => {
  const own = await startConsole([], { ...env, KUBECONFIG: await namespaceAdmin("team") });
  const { sandboxId } = await davit.claim("team", "web");
  await using page = await open(own);
  await page.see("SandboxPool: 3/3 ready");
  const views = {
    "/sandboxes": "team/base",
    "/sandboxes/list": sandboxId,
    "/sandboxes/history": "Completed",
    "/sandboxes/templates": "team/tool",
    "/valkey/ValkeyCluster/team/orders": /[\d.]+ MiB/,
    "/stacks/team/greeter/writer": /^OK$/m,
    "/workspaces/team/desk/app": "Nothing has been logged.",
    "/mirror": "data/cache-connection",
    "/valkey?namespace=data": "Forbidden.",
    "/sandboxes/list?namespace=data": "This key opens only the namespace team",
    "/stacks": "team/shop",
  };
  for (const [address, text] of Object.entries(views)) {
    await page.goto(`${own.origin}/#${address}`);
    await page.see(text);
  }
  await own.stop();
  await page.see("Disconnected.");
  await page.see("team/shop");
  await eventually(async () => (await kube.list(SandboxKeys)).length === 0);
});
