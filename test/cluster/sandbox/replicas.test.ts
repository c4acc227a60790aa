import { afterAll, expect, test } from "bun:test";
import { Pods } from "../../../src/kube/builtin.ts";
import { remoteRouters } from "../../../src/router/control-plane/remote.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import { clusterScript, installCrds, kube, kubectl, newNamespace } from "../../support/cluster.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import {
  createPool,
  patchPool,
  podsOf,
  startSandboxDavit,
  storedKey,
  untilWarm,
  visit,
  WEB_CONTAINER,
  WEB_POOL,
} from "../../support/sandbox.ts";

await installCrds();
const namespace = await newNamespace("replicas");
const isLeader = async (davit) => (await davit.metric("leader_election_master_status")) === 1;
const isHeld = async (podName) =>
  (await kube.get(Pods, { namespace, name: podName }))?.metadata.labels[
    "davit.dev/sandbox-phase"
  ] === "running";

afterAll(() => kubectl(["delete", "sbp,pods", "--all", "-n", namespace, "--wait=false"]));

async function startPair(config = {}) {
  const leader = await startSandboxDavit({ config: { leaderElection: true, ...config } });
  await eventually(() => isLeader(leader));
  const follower = await startSandboxDavit({ config: { leaderElection: true, ...config } });
  return {
    leader,
    follower,
    [Symbol.asyncDispose]: () => Promise.all([follower.stop(), leader.stop()]),
  };
}

/** Sends requests until it is disposed of, for two minutes at most, and keeps their statuses. */
function keepBusy(send) {
  const statuses = new Set();
  let isOver = false;
  const done = (async () => {
    for (let i = 0; i < 600 && !isOver; i++) {
      statuses.add((await send()).status);
      await Bun.sleep(200);
    }
  })();
  return {
    statuses,
    [Symbol.asyncDispose]: () => {
      isOver = true;
      return done;
    },
  };
}

test("claims on two replicas never share a Pod, and an empty pool grows for a follower", async () => {
  await using pair = await startPair();
  const { leader, follower } = pair;
  await createPool(namespace, "shared", { warm: 4, maxReplicas: 10, ...WEB_POOL });
  await untilWarm(namespace, "shared", 4);
  const claims = Array.from({ length: 10 }, async (_, i) => {
    const [asked, other] = i % 2 ? [leader, follower] : [follower, leader];
    const sandbox = await asked.claim(namespace, "shared");
    // 502 is the sandbox's own server, which may not listen yet.
    expect([200, 502]).toContain((await other.visit(sandbox.sandboxId)).status);
    expect((await other.get(sandbox.sandboxId)).status).toBe(200);
    return sandbox;
  });
  const sandboxes = await Promise.all(claims);
  expect(new Set(sandboxes.map(({ podName }) => podName)).size).toBe(10);
  for (const { sandboxId, podName } of sandboxes)
    expect(await follower.page(sandboxId)).toBe(podName);
  expect(await podsOf(namespace, "shared")).toHaveLength(10);

  await patchPool(namespace, "shared", { warm: 0 });
  await Promise.all(sandboxes.map(({ sandboxId }) => follower.release(sandboxId)));
  await eventually(async () => (await podsOf(namespace, "shared")).length === 0);
  expect((await follower.claim(namespace, "shared")).status).toBe("Running");
  expect(await isLeader(follower)).toBe(false);
});

test("the idle timeout releases an unused sandbox, and not one that is busy on the follower", async () => {
  await using pair = await startPair();
  const { leader, follower } = pair;
  await createPool(namespace, "idle", { warm: 0, ...WEB_POOL });
  const [busy, unused] = await Promise.all([
    leader.claim(namespace, "idle"),
    leader.claim(namespace, "idle"),
  ]);
  await follower.page(busy.sandboxId);
  const setTimeoutOf = ({ sandboxId }, timeout) =>
    leader.call("PUT", `/v1/sandboxes/${sandboxId}/timeout`, { timeout });
  {
    await using traffic = keepBusy(() => follower.visit(busy.sandboxId));
    expect((await setTimeoutOf(busy, "3s")).status).toBe(204);
    await setTimeoutOf(unused, "7s");
    await eventually(async () => !(await isHeld(unused.podName)));
    expect([...traffic.statuses]).toEqual([200]);
  }
  expect((await leader.get(unused.sandboxId)).body.error).toContain("IdleTimeout");
  await eventually(async () => !(await isHeld(busy.podName)));
});

test("a router of its own routes with the leader's pushes, and its silence stops idle timeouts", async () => {
  await using router = await startDavit({ args: ["--router-only"] });
  await using davit = await startSandboxDavit({
    config: { sandbox: { routers: [router.listen.controlPlane] } },
  });
  const through = (id) => visit(router.listen.gateway, id, { "agentbox-api-key": davit.key });
  await createPool(namespace, "remote", { warm: 0, ...WEB_POOL });
  const [busy, unused] = await Promise.all([
    davit.claim(namespace, "remote"),
    davit.claim(namespace, "remote"),
  ]);
  await eventually(async () => (await through(busy.sandboxId)).text === busy.podName);
  {
    await using traffic = keepBusy(() => through(busy.sandboxId));
    await davit.call("PUT", `/v1/sandboxes/${busy.sandboxId}/timeout`, { timeout: "3s" });
    await davit.call("PUT", `/v1/sandboxes/${unused.sandboxId}/timeout`, { timeout: "6s" });
    await eventually(async () => !(await isHeld(unused.podName)));
    expect([...traffic.statuses]).toEqual([200]);
    // 502 from the moment that the Pod is released, until the eviction follows.
    await eventually(async () => (await through(unused.sandboxId)).status === 404);
  }

  // A Pod that another controller labelled is reached only through a pushed route.
  const id = crypto.randomUUID();
  const labels = { "davit.dev/sandbox-id": id, "davit.dev/sandbox-phase": "running" };
  await kube.create(Pods, {
    metadata: { namespace, name: "foreign", labels },
    spec: { containers: [WEB_CONTAINER] },
  });
  const key = await storedKey("davit-control-plane-key");
  const client = remoteRouters({ addresses: [router.listen.controlPlane], key: () => key });
  expect((await through(id)).status).toBe(404);
  await client.push({ id, namespace, podName: "foreign" });
  await eventually(async () => (await through(id)).text === "foreign");
  client.close();
  expect(await router.writes()).toBe(0);

  const last = await davit.claim(namespace, "remote");
  expect(await router.stop()).toBe(0);
  await davit.call("PUT", `/v1/sandboxes/${last.sandboxId}/timeout`, { timeout: "1s" });
  await eventually(
    async () => (await davit.metric("davit_sandbox_idle_rounds_skipped_total")) >= 7,
  );
  expect(await isHeld(last.podName)).toBe(true);
});

test("a claim whose reply is lost holds exactly one Pod", async () => {
  using proxy = await startApiProxy();
  await using davit = await startSandboxDavit({ args: ["--kubeconfig", proxy.kubeconfig] });
  await createPool(namespace, "lossy", { warm: 2, maxReplicas: 2, ...WEB_POOL });
  await untilWarm(namespace, "lossy", 2);
  const faults = ["drop", "lose-reply"];
  proxy.fault = ({ method, url }) =>
    method === "PATCH" && url.includes("/pods/lossy-") ? faults.shift() : undefined;
  const { sandboxId, podName } = await davit.claim(namespace, "lossy");
  expect(faults).toEqual([]);
  const held = await podsOf(namespace, "lossy", "davit.dev/sandbox-id");
  expect(
    held.map(({ metadata }) => [metadata.name, metadata.labels["davit.dev/sandbox-id"]]),
  ).toEqual([[podName, sandboxId]]);
});

test("routes and activity survive a restart, and the leader ends a claim whose replica died", async () => {
  await using first = await startSandboxDavit();
  const container = { ...WEB_CONTAINER, imagePullPolicy: "Never" };
  await createPool(namespace, "lasting", {
    warm: 1,
    idleTimeout: "1h",
    agent: "None",
    template: { spec: { containers: [container] } },
  });
  const { sandboxId, podName, accessToken } = await first.claim(namespace, "lasting");
  const usedFrom = Date.now();
  await first.page(sandboxId);
  expect(await first.stop()).toBe(0);

  await using second = await startSandboxDavit();
  expect(Date.parse((await second.get(sandboxId)).body.lastActiveAt)).toBeGreaterThanOrEqual(
    usedFrom - 100,
  );
  expect(
    (await visit(second.listen.gateway, sandboxId, { "x-access-token": accessToken })).text,
  ).toBe(podName);
  await untilWarm(namespace, "lasting", 1);
  void second
    .claim(namespace, "lasting", { image: "localhost/absent:1", startupTimeout: "6s" })
    .catch(() => undefined);
  const starting = () => podsOf(namespace, "lasting", "davit.dev/sandbox-phase=starting");
  await eventually(async () => (await starting()).length === 1);
  await second.stop("SIGKILL");
  await using _third = await startSandboxDavit();
  await eventually(async () => (await starting()).length === 0);
});

test("routing goes on without the API server, fails closed once stale, and recovers unaided", async () => {
  await using patient = await startSandboxDavit();
  await using strict = await startDavit({
    args: ["--router-only"],
    config: { sandbox: { maxRouteStaleness: "5s" } },
  });
  const throughStrict = (id) =>
    visit(strict.listen.gateway, id, { "agentbox-api-key": patient.key });
  await createPool(namespace, "outage", { warm: 0, ...WEB_POOL });
  const { sandboxId } = await patient.claim(namespace, "outage");
  await patient.page(sandboxId);
  await using traffic = keepBusy(() => patient.visit(sandboxId));
  await clusterScript("stop-apiserver");
  try {
    await eventually(async () => (await throughStrict(sandboxId)).status === 503);
    const readiness = await strict.admin("/readyz");
    expect([readiness.status, await readiness.text()]).toEqual([
      503,
      expect.stringContaining("cannot reach the API server"),
    ]);
  } finally {
    await clusterScript("start-apiserver");
  }
  await eventually(async () => (await throughStrict(sandboxId)).status === 200);
  expect((await patient.claim(namespace, "outage")).status).toBe("Running");
  expect([...traffic.statuses]).toEqual([200]);
});
