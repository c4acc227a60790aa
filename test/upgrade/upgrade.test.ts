// The released davit makes one of everything, and is then rolled to this build, one replica at a
// time. Each test builds on the one before.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { Sandbox } from "e2b";
import { Deployments, Leases, Pods } from "../../src/kube/builtin.ts";
import { isPodReady } from "../../src/kube/pod-status.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { OPERATOR } from "../../src/valkey/config/credentials.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { decode } from "../../src/valkey/instance/instance.ts";
import { WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { apply, kube, kubectl } from "../support/cluster.ts";
import { DAVIT, output, ROOT } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { installGatewayApi } from "../support/gateway-api.ts";
import { addressOf, logsOf, rolledOut } from "../support/installed.ts";
import { createPool, restClient, untilWarm, visit, WEB_POOL } from "../support/sandbox.ts";
import { GATEWAY, pageAt, startTraefik } from "../support/traefik.ts";
import { Handle, VALKEY } from "../support/valkey.ts";
import { httpd, registryOf, volume } from "../support/workloads.ts";

const released = {
  binary: join(ROOT, "build/released/root/usr/local/bin/davit"),
  image: "localhost/released:1",
};
const current = { binary: DAVIT, image: "localhost/davit:dev" };
const home = "davit-system";
const deployment = { namespace: home, name: "davit" };
const valkeys = [
  new Handle(ValkeyFailovers, "data", "cache"),
  new Handle(ValkeyClusters, "data", "orders"),
];

let traefik;
let apiKey;
/** What clients hold: an SDK handle and a REST claim for each time that one was made. */
const handles = [];
const claims = [];
let keys;
let before;

async function install({ binary, image }) {
  const manifests = await output(
    [binary, "manifests", "--config", "-", "--replicas", "1", "--image", image],
    { stdin: JSON.stringify({ workspace: { gateway: GATEWAY } }) },
  );
  await kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], manifests);
}

const replicaOf = ({ image }) =>
  eventually(
    async () => {
      const pod = (await kube.list(Pods, { namespace: home })).find(
        (it) =>
          it.spec.containers[0].image === image && isPodReady(it) && !it.metadata.deletionTimestamp,
      );
      const ip = pod?.status.podIP;
      return pod && { pod, api: `${ip}:8080`, gateway: `${ip}:8000` };
    },
    { timeoutMs: 180_000 },
  );

const isLeader = async ({ pod }) =>
  (await kube.get(Leases, deployment)).spec.holderIdentity.startsWith(`${pod.metadata.name}_`);

const connectionTo = ({ api, gateway }) => ({
  apiUrl: `http://${api}`,
  sandboxUrl: `http://${gateway}`,
  apiKey,
});

const services = async () => ({
  api: await addressOf(home, "davit"),
  gateway: await addressOf(home, "davit-gateway"),
});

const allReady = () =>
  kubectl(["wait", "-A", "--all", "--for=condition=Ready", "davit", "--timeout=240s"]);

async function claimOn(replica) {
  const options = { ...connectionTo(replica), timeoutMs: 3_600_000, metadata: { kept: "yes" } };
  const sandbox = await Sandbox.create("tools", options);
  await sandbox.files.write("/tmp/id", sandbox.sandboxId);
  handles.push(sandbox);
  claims.push(await restClient(replica.api, apiKey).claim("team", "web"));
}

/** With nothing but the tokens that were handed out when each sandbox was made. */
async function expectEverySandboxServedBy(replica) {
  for (const { sandboxId, envdAccessToken } of handles) {
    const headers = { "x-sandbox-port": "49983", "x-access-token": envdAccessToken };
    expect(await visit(replica.gateway, sandboxId, headers, "/files?path=/tmp/id")).toEqual({
      status: 200,
      text: sandboxId,
    });
    const again = await Sandbox.connect(sandboxId, connectionTo(replica));
    expect(again.envdAccessToken).toBe(envdAccessToken);
    expect((await again.getInfo()).metadata).toEqual({ kept: "yes" });
  }
  for (const { sandboxId, podName, accessToken } of claims) {
    const page = () => visit(replica.gateway, sandboxId, { "x-access-token": accessToken });
    // 502 is the sandbox's own server, which may not listen yet.
    await eventually(async () => (await page()).status !== 502);
    expect(await page()).toEqual({ status: 200, text: podName });
    expect((await restClient(replica.api, apiKey).get(sandboxId)).body.accessToken).toBe(
      accessToken,
    );
  }
}

/**
 * A release may change its scripts, and grant davit's own Valkey user more commands. That user's
 * password, and all else, must stay.
 */
function withoutOwnRights({ "user-tags": _digestsOfAccounts, ...files }) {
  const isOwn = ({ username }) => username === OPERATOR;
  const accounts = JSON.parse(files["accounts.json"]);
  return {
    ...Object.fromEntries(Object.entries(files).filter(([name]) => !name.endsWith(".sh"))),
    "accounts.json": accounts.map((it) => (isOwn(it) ? { ...it, rules: [] } : it)),
    "server.conf": files["server.conf"].replace(new RegExp(`^"user" "${OPERATOR}" .*`, "m"), ""),
  };
}

/** Each of the users' objects with its UID, its data and what would show a restart. */
async function inventory() {
  const kinds = "pods,pvc,secrets,configmaps,services,deployments,statefulsets,httproutes,davit";
  const selector = "davit.dev/sandbox-phase!=idle";
  const { items } = JSON.parse(await kubectl(["get", kinds, "-A", "-l", selector, "-o", "json"]));
  const entries = items
    .filter(({ metadata }) => ["data", "team", "ws-desk"].includes(metadata.namespace))
    .map(({ kind, metadata, data, status }) => [
      `${kind} ${metadata.namespace}/${metadata.name}`,
      {
        uid: metadata.uid,
        generation: metadata.generation,
        data: data?.["accounts.json"] ? withoutOwnRights(decode(data)) : data,
        containers: status?.containerStatuses?.map(({ containerID }) => containerID),
      },
    ]);
  return Object.fromEntries(entries);
}

const inStack = (script) =>
  kubectl(["exec", "-n", "team", "deploy/notes", "--", "sh", "-c", script]);

async function expectAllKept() {
  await allReady();
  const now = await inventory();
  expect(Object.fromEntries(Object.keys(before).map((key) => [key, now[key]]))).toEqual(before);
  for (const [i, valkey] of valkeys.entries()) expect(await valkey.missing(keys[i])).toEqual([]);
  expect(await inStack("cat /data/note")).toBe("kept\n");
  const { status } = await kube.get(WorkspaceDeployments, { namespace: "team", name: "desk" });
  expect(await pageAt(status.access[0].url)).toBe("a workspace");
}

beforeAll(async () => {
  await installGatewayApi();
  traefik = await startTraefik();
});

afterAll(() => traefik?.stop());

test("the release makes a key, sandboxes, Valkeys, a stack, mirrors and a workspace", async () => {
  await install(released);
  await rolledOut(home);
  await kubectl(["apply", "-f", "examples/together.yaml"]);
  await createPool("team", "web", { warm: 1, ...WEB_POOL });
  const custom = (kind, name, spec) => ({
    apiVersion: "davit.dev/v1alpha1",
    kind,
    metadata: { name },
    spec,
  });
  await apply(
    "data",
    custom("ValkeyCluster", "orders", { image: VALKEY, shards: 2, replicasPerShard: 1, tls: {} }),
  );
  const notes = { ...httpd(), persistence: volume("data", "/data", "retain") };
  await apply("team", custom("Stack", "notes", { workloads: registryOf({ notes }) }));
  await allReady();

  apiKey = (await output([released.binary, "sandbox", "key", "create", "-n", "team"])).trim();
  await eventuallyPasses(async () => Sandbox.list(connectionTo(await services())).nextItems());
  await claimOn(await services());
  keys = await Promise.all(valkeys.map((valkey) => valkey.fill()));
  await inStack("echo kept > /data/note");

  before = await inventory();
  expect(Object.keys(before)).toContainValues([
    "Pod data/cache-1",
    "Pod data/orders-1-1",
    `Pod team/${claims[0].podName}`,
    "PersistentVolumeClaim team/notes-data",
    "Secret team/cache-connection",
    "Deployment ws-desk/app",
  ]);
});

test("under the released leader, a replica of each version serves the other's sandboxes", async () => {
  // The new replica serves, but does not count as available, so the rollout stops halfway.
  await kube.patch(Deployments, deployment, { spec: { minReadySeconds: 500 } });
  await install(current);
  const [old, next] = [await replicaOf(released), await replicaOf(current)];
  expect(await isLeader(old)).toBe(true);
  await claimOn(next);
  for (const replica of [old, next]) await expectEverySandboxServedBy(replica);
  const pausing = { templateID: "tools", autoPause: true };
  expect((await restClient(next.api, apiKey).call("POST", "/sandboxes", pausing)).body).toEqual({
    code: 503,
    message: expect.stringContaining("first release still runs"),
  });
  await expectAllKept();
});

test("under the new leader too", async () => {
  const next = await replicaOf(current);
  // Its ReplicaSet brings another of the old version, which finds the Lease taken.
  await eventually(
    async () => {
      const old = await replicaOf(released);
      if (await isLeader(old)) await kube.delete(Pods, old.pod);
      return isLeader(next);
    },
    { timeoutMs: 180_000, everyMs: 500 },
  );
  const old = await replicaOf(released);
  await claimOn(old);
  for (const replica of [old, next]) await expectEverySandboxServedBy(replica);
  await expectAllKept();
});

test("after the rollout, the first handle works, and no Pod has restarted", async () => {
  await kube.patch(Deployments, deployment, { spec: { minReadySeconds: 0 } });
  await rolledOut(home);
  await eventually(async () => {
    const [idle] = await untilWarm("team", "tools", 1);
    return idle.spec.initContainers[0].image === current.image;
  });
  const [first] = handles;
  expect((await first.commands.run("valkey-cli -h $HOST get greeting")).stdout).toBe("hello\n");
  await claimOn(await services());
  await expectEverySandboxServedBy(await services());
  await expectAllKept();
  expect(await logsOf(home)).not.toMatch(/forbidden/i);

  await eventuallyPasses(() =>
    expect(first.pause()).rejects.toThrow("agent is from davit's first release"),
  );
  await eventuallyPasses(() => handles.at(-1).pause());
  expect(await (await handles.at(-1).connect()).files.read("/tmp/id")).toBe(
    handles.at(-1).sandboxId,
  );

  await first.kill();
  expect(await first.isRunning()).toBe(false);
});
