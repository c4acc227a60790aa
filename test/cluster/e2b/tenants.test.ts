import { afterAll, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Sandbox } from "e2b";
import { tenantKeySecret } from "../../../src/http/keys/secrets.ts";
import { Namespaces, Secrets, secretData } from "../../../src/kube/builtin.ts";
import { installCrds, kube, kubectl, newNamespace, STATE } from "../../support/cluster.ts";
import { davit as cli } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  podsOf,
  restClient,
  startEnvoyFor,
  startSandboxDavit,
  visit,
  WEB_POOL,
} from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit({ config: { leaderElection: true } });
const envoy = await startEnvoyFor(davit);
const [red, blue] = await Promise.all([newNamespace("red"), newNamespace("blue")]);

async function newKey(namespace, name) {
  const created = JSON.parse(
    (await cli(["sandbox", "key", "create", name, "-n", namespace, "-o", "json"])).stdout,
  );
  const client = restClient(davit.listen.api, created.key);
  await eventually(async () => (await client.call("GET", "/v1/auth/whoami")).status === 200);
  return { ...created, ...client, headers: { "agentbox-api-key": created.key } };
}

const [owner, stranger] = await Promise.all([newKey(red, "ci"), newKey(blue, "ci")]);
await createPool(red, "web", {
  warm: 0,
  allowedImages: ["localhost/busybox:*"],
  allowedLabels: ["team"],
  ...WEB_POOL,
});
const mine = await owner.claim(red, "web");
await davit.page(mine.sandboxId);

afterAll(async () => {
  await Promise.all([envoy.stop(), davit.stop()]);
  await kubectl(["delete", "sbp,pods", "--all", "-n", red, "--wait=false"]);
});

test("a key is stored only as a hash, and knows its namespace", async () => {
  const stored = await kube.list(Secrets, { namespace: "davit-system" });
  const values = stored.flatMap(({ data }) => Object.values(data).map(atob));
  expect(JSON.stringify([stored, values])).not.toContain(owner.key);
  expect((await owner.call("GET", "/v1/auth/whoami")).body).toEqual({
    role: "tenant",
    namespace: red,
    keyId: owner.id,
    keyName: "ci",
  });
  expect((await cli(["sandbox", "key", "list", "-n", red])).stdout).toMatch(
    new RegExp(`^ID.*\\n${owner.id}\\s+ci\\s+${red}.*\\n$`),
  );
});

test("no route shows another namespace's sandbox", async () => {
  const id = mine.sandboxId;
  const { paths } = (await davit.call("GET", "/openapi.json")).body;
  const rest = Object.entries(paths)
    .filter(([path]) => path.startsWith("/v1/sandboxes/{name}"))
    .flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => [
        method.toUpperCase(),
        `${path.replace("{name}", id)}?path=a`,
      ]),
    );
  expect(rest.length).toBeGreaterThanOrEqual(9);
  const e2b = [
    ["GET", ""],
    ["DELETE", ""],
    ["POST", "/connect"],
    ["POST", "/resume"],
    ["POST", "/timeout"],
    ["GET", "/metrics"],
  ].map(([method, tail]) => [method, `/sandboxes/${id}${tail}`]);
  const bodyFor = (method, path) =>
    /\/exec\?/.test(path)
      ? { command: "true" }
      : path.includes("/timeout")
        ? { timeout: method === "PUT" ? "1s" : 1 }
        : undefined;
  for (const [method, path] of [
    ...rest,
    ...e2b,
    ["POST", `/v2/sandboxes/${id}/connect`],
    ["GET", "/v1/sandboxpools/web"],
  ]) {
    expect([
      method,
      path,
      (await stranger.call(method, path, bodyFor(method, path))).status,
    ]).toEqual([method, path, 404]);
  }
  for (const path of ["/v1/sandboxes", "/v1/sandboxpools"])
    expect((await stranger.call("GET", path)).body.items).toEqual([]);
  for (const path of ["/sandboxes", "/v2/sandboxes"])
    expect((await stranger.call("GET", path)).body).toEqual([]);
  expect((await stranger.call("GET", `/v1/sandboxes?namespace=${red}`)).status).toBe(403);
  expect(
    (await stranger.call("POST", "/v1/sandboxes", { namespace: red, poolName: "web" })).status,
  ).toBe(403);
  expect((await stranger.call("POST", "/v2/sandboxes", { templateID: `${red}/web` })).status).toBe(
    403,
  );
  for (const proxy of [davit.listen.gateway, envoy.address]) {
    expect((await visit(proxy, id, stranger.headers)).status).toBe(404);
    expect((await visit(proxy, id, owner.headers)).status).toBe(200);
  }
});

test("a claim may set only the images and labels that the pool allows", async () => {
  for (const more of [
    { image: "localhost/bash:1" },
    { labels: { role: "db" } },
    { annotations: { note: "x" } },
  ]) {
    expect((await owner.call("POST", "/v1/sandboxes", { poolName: "web", ...more })).status).toBe(
      403,
    );
  }
  const { sandboxId } = await owner.claim(red, "web", {
    image: "localhost/busybox:2",
    labels: { team: "a" },
  });
  expect(await davit.page(sandboxId, "/version")).toBe("2");
  await owner.release(sandboxId);
});

test("a pool caps the sandboxes of one key, across replicas", async () => {
  await using second = await startSandboxDavit({ config: { leaderElection: true } });
  await createPool(red, "capped", { warm: 0, maxPerKey: 2, ...WEB_POOL });
  const clients = [owner, restClient(second.listen.api, owner.key)];
  await eventually(
    async () => (await clients[1].call("GET", "/v1/sandboxpools/capped")).status === 200,
  );
  const claim = (i) => clients[i % 2].call("POST", "/v1/sandboxes", { poolName: "capped" });
  expect((await claim(0)).status).toBe(201);
  const raced = await Promise.all([1, 2, 3].map(claim));
  expect(raced.filter(({ status }) => status === 201).length).toBeLessThanOrEqual(1);
  expect(
    raced
      .filter(({ status }) => status !== 201)
      .every(({ body }) => body.errorCode === "KEY_QUOTA"),
  ).toBe(true);
  expect(
    (await podsOf(red, "capped", "davit.dev/sandbox-phase=running")).length,
  ).toBeLessThanOrEqual(2);
});

test("a revoked key stops working everywhere, and its open terminal closes", async () => {
  const doomed = await newKey(red, "doomed");
  const socket = new WebSocket(`ws://${davit.listen.api}/v1/sandboxes/${mine.sandboxId}/terminal`, {
    headers: doomed.headers,
  });
  const closed = new Promise((resolve) => socket.addEventListener("close", resolve));
  await new Promise((resolve) => socket.addEventListener("message", resolve));
  expect((await cli(["sandbox", "key", "revoke", "doomed", "-n", red])).code).toBe(0);
  expect((await closed).reason).toContain("revoked");
  expect((await doomed.get(mine.sandboxId)).status).toBe(401);
  await eventually(
    async () => (await visit(envoy.address, mine.sandboxId, doomed.headers)).status === 401,
  );
});

test("a mirrored Secret is no key", async () => {
  const draft = tenantKeySecret(
    "copied",
    {
      namespace: red,
      namespaceUid: (await kube.get(Namespaces, { name: red })).metadata.uid,
      name: "copy",
    },
    "davit-system",
  );
  draft.metadata.annotations["davit.dev/mirror-of"] = "elsewhere/key";
  await kube.create(Secrets, draft);
  await newKey(red, "later");
  expect((await restClient(davit.listen.api, "copied").get(mine.sandboxId)).status).toBe(401);
});

test("the admin key changes, and the signing key gains a version, without ending a sandbox", async () => {
  await createPool(red, "bash", { warm: 0, ...BASH_POOL });
  const connection = {
    apiUrl: `http://${davit.listen.api}`,
    sandboxUrl: `http://${davit.listen.gateway}`,
    apiKey: owner.key,
  };
  const before = await Sandbox.create("bash", connection);
  await kube.patch(
    Secrets,
    { namespace: "davit-system", name: "davit-signing-key" },
    { data: secretData({ v2: "n".repeat(32) }) },
  );
  await kube.patch(
    Secrets,
    { namespace: "davit-system", name: "davit-admin-key" },
    { data: secretData({ key: `${davit.key}2` }) },
  );
  await eventually(async () => (await davit.get(mine.sandboxId)).status === 401);
  expect((await restClient(davit.listen.api, `${davit.key}2`).get(mine.sandboxId)).status).toBe(
    200,
  );
  for (const sandbox of [before, await Sandbox.create("bash", connection)]) {
    expect((await sandbox.commands.run("echo on")).stdout).toBe("on\n");
  }

  const adminKeyFile = join(STATE, "admin-key");
  writeFileSync(adminKeyFile, "first\n");
  await using fromFile = await startDavit({
    args: ["--router-only"],
    config: { sandbox: { adminKeyFile } },
  });
  const statusWith = async (key) =>
    (await visit(fromFile.listen.gateway, mine.sandboxId, { "agentbox-api-key": key })).status;
  expect(await statusWith("first")).toBe(200);
  writeFileSync(adminKeyFile, "second\n");
  await eventually(
    async () => (await statusWith("second")) === 200 && (await statusWith("first")) === 401,
  );
});
