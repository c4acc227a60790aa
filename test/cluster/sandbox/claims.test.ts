import { afterAll, expect, test } from "bun:test";
import { Pods } from "../../../src/kube/builtin.ts";
import { isClaimable } from "../../../src/sandbox/store/pods.ts";
import { clusterScript, installCrds, kube, kubectl, newNamespace } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import {
  createPool,
  patchPool,
  podsOf,
  restClient,
  startEnvoyFor,
  startSandboxDavit,
  untilWarm,
  visit,
  WEB_CONTAINER,
  WEB_POOL,
} from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit();
const envoy = await startEnvoyFor(davit);
const namespace = await newNamespace("claims");
const podNamed = (name) => kube.get(Pods, { namespace, name });
const untilUnheld = (pool) =>
  eventually(async () => (await podsOf(namespace, pool, "davit.dev/sandbox-id")).length === 0);
const failureOf = (id) =>
  eventually(
    async () => (await davit.get(id)).body.status === "Failed" && (await davit.get(id)).body,
  );

afterAll(async () => {
  await Promise.all([envoy.stop(), davit.stop()]);
  await kubectl(["delete", "sbp,pods", "--all", "-n", namespace, "--wait=false"]);
});

test("a claim is reached through Envoy and the gateway until it is released", async () => {
  await createPool(namespace, "web", { warm: 1, ...WEB_POOL });
  const { sandboxId, podName, accessToken, sandbox } = await davit.claim(namespace, "web", {
    metadata: { job: "7" },
  });
  expect(sandbox).toMatchObject({
    sandboxId,
    namespace,
    poolName: "web",
    status: "Running",
    metadata: { job: "7" },
  });
  expect(await davit.page(sandboxId)).toBe(podName);
  for (const proxy of [envoy.address, davit.listen.gateway]) {
    expect(await visit(proxy, sandboxId, { "agentbox-api-key": davit.key })).toEqual({
      status: 200,
      text: podName,
    });
    expect((await visit(proxy, sandboxId, { "x-access-token": accessToken })).status).toBe(200);
    expect((await visit(proxy, sandboxId, {})).status).toBe(401);
  }
  expect((await podNamed(podName)).metadata.annotations).toMatchObject({
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
  });
  const listed = await davit.call("GET", `/v1/sandboxes?namespace=${namespace}&poolName=web`);
  expect(listed.body).toMatchObject({ total: 1, limit: 20, offset: 0, items: [{ sandboxId }] });

  expect((await davit.release(sandboxId)).status).toBe(202);
  expect((await visit(envoy.address, sandboxId, { "agentbox-api-key": davit.key })).status).toBe(
    404,
  );
  expect((await davit.get(sandboxId)).status).toBe(404);
  expect((await davit.release(sandboxId)).status).toBe(404);
  await eventually(async () => !(await podNamed(podName)));
});

test.concurrent("bad requests are refused with their cause, and hold no Pod", async () => {
  await createPool(namespace, "strict", { warm: 1, ...WEB_POOL });
  await untilWarm(namespace, "strict", 1);
  const base = { namespace, poolName: "strict" };
  for (const [body, status, words] of [
    ["{nope", 400, "not valid JSON"],
    [{ ...base, poolName: "absent" }, 404, "no SandboxPool"],
    [{ ...base, idleTimout: "1m" }, 400, "idleTimeout"],
    [{ ...base, labels: { "davit.dev/sandbox-phase": "idle" } }, 400, "set by davit"],
    [{ ...base, labels: { ok: "not ok" } }, 400, "value"],
    [{ ...base, envVars: { A: "b" } }, 400, "needs an agent"],
    [{ ...base, containerImages: { other: "x" } }, 400, "no container"],
    [{ ...base, metadata: { big: "x".repeat(40_000) } }, 400, "32 KiB"],
    [{ ...base, metadata: { big: "x".repeat(2_000_000) } }, 413, "1 MiB"],
  ]) {
    const reply = await davit.call("POST", "/v1/sandboxes", body);
    expect([reply.status, reply.body.error]).toEqual([status, expect.stringContaining(words)]);
  }
  expect(
    (await restClient(davit.listen.api, "wrong").call("POST", "/v1/sandboxes", base)).status,
  ).toBe(401);
  expect(await podsOf(namespace, "strict", "davit.dev/sandbox-id")).toEqual([]);
});

test.concurrent("at the cap a claim gets 429, and one that waits gets the Pod that a release frees", async () => {
  await createPool(namespace, "capped", { warm: 0, maxReplicas: 1, ...WEB_POOL });
  const first = await davit.claim(namespace, "capped");
  const refused = await davit.call("POST", "/v1/sandboxes", {
    namespace,
    poolName: "capped",
    startupTimeout: "1s",
  });
  expect([refused.status, refused.body.errorCode]).toEqual([429, "POOL_FULL"]);
  const waiting = davit.claim(namespace, "capped");
  await davit.release(first.sandboxId);
  expect((await waiting).podName).not.toBe(first.podName);
});

test.concurrent("a swap between two spellings of one image completes with a new container", async () => {
  const tag = ["images", "tag", "--force", "localhost/busybox:1", "localhost/busybox:one"];
  await clusterScript("node-exec", "1", "ctr", "--namespace", "k8s.io", ...tag);
  await createPool(namespace, "spelling", { warm: 1, maxReplicas: 1, ...WEB_POOL });
  const [before] = await untilWarm(namespace, "spelling", 1);
  const { sandboxId, podName } = await davit.claim(namespace, "spelling", {
    image: "localhost/busybox:one",
  });
  const [after] = (await podNamed(podName)).status.containerStatuses;
  expect(after.imageID).toBe(before.status.containerStatuses[0].imageID);
  expect(after.containerID).not.toBe(before.status.containerStatuses[0].containerID);
  expect(await davit.page(sandboxId, "/version")).toBe("1");
});

test.concurrent("a swap that cannot finish gets 429, and a caller that hangs up holds nothing", async () => {
  const container = { ...WEB_CONTAINER, imagePullPolicy: "Never" };
  await createPool(namespace, "stuck", {
    warm: 2,
    agent: "None",
    template: { spec: { containers: [container] } },
  });
  await untilWarm(namespace, "stuck", 2);
  const body = { namespace, poolName: "stuck", image: "localhost/absent:1" };
  const late = await davit.call("POST", "/v1/sandboxes", { ...body, startupTimeout: "3s" });
  expect([late.status, late.body.errorCode]).toEqual([429, "STARTUP_TIMEOUT"]);
  await untilUnheld("stuck");

  const hangUp = new AbortController();
  const abandoned = davit
    .call("POST", "/v1/sandboxes", body, { signal: hangUp.signal })
    .catch(() => "hung up");
  await eventually(
    async () => (await podsOf(namespace, "stuck", "davit.dev/sandbox-phase=starting")).length === 1,
  );
  hangUp.abort();
  expect(await abandoned).toBe("hung up");
  await untilUnheld("stuck");
  await patchPool(namespace, "stuck", { warm: 0 });
});

test.concurrent("InPlace with an idleImage swaps there and back, and keeps the Pod's volumes", async () => {
  const container = {
    ...WEB_CONTAINER,
    image: "localhost/busybox:2",
    volumeMounts: [{ name: "work", mountPath: "/work" }],
  };
  const template = { spec: { containers: [container], volumes: [{ name: "work", emptyDir: {} }] } };
  await createPool(namespace, "reused", {
    warm: 1,
    maxReplicas: 1,
    recycle: "InPlace",
    idleImage: "localhost/busybox:1",
    agent: "None",
    template,
  });
  const [idle] = await untilWarm(namespace, "reused", 1);
  expect(idle.spec.containers[0].image).toBe("localhost/busybox:1");
  const first = await davit.claim(namespace, "reused", { labels: { team: "a" } });
  expect(await davit.page(first.sandboxId, "/version")).toBe("2");
  await davit.exec(first.sandboxId, "echo kept > /work/note");
  await davit.release(first.sandboxId);

  const [again] = await untilWarm(namespace, "reused", 1);
  expect(again.metadata).toMatchObject({ uid: idle.metadata.uid });
  expect([again.metadata.labels, again.metadata.annotations]).toEqual([
    idle.metadata.labels,
    { ...idle.metadata.annotations, "davit.dev/unused": undefined },
  ]);
  expect(again.spec.containers[0].image).toBe("localhost/busybox:1");
  const second = await davit.claim(namespace, "reused");
  expect((await davit.exec(second.sandboxId, "cat /work/note")).stdout).toBe("kept\n");
  expect((await davit.visit(first.sandboxId)).status).toBe(404);
  expect(
    (await visit(davit.listen.gateway, second.sandboxId, { "x-access-token": first.accessToken }))
      .status,
  ).toBe(401);
});

test.concurrent("a recycled Pod never shows its last user's log, whatever the pool says later", async () => {
  await createPool(namespace, "logs", { warm: 1, maxReplicas: 1, recycle: "InPlace", ...WEB_POOL });
  const logOf = async ({ sandboxId }, line) => {
    await davit.exec(sandboxId, `echo ${line} > /proc/1/fd/1`);
    return eventually(async () => {
      const { entries } = (await davit.call("GET", `/v1/sandboxes/${sandboxId}/logs`)).body;
      return entries.at(-1)?.log === line && entries.map(({ log }) => log);
    });
  };
  const first = await davit.claim(namespace, "logs");
  await logOf(first, "private");
  await davit.release(first.sandboxId);
  await untilWarm(namespace, "logs", 1);
  await patchPool(namespace, "logs", { recycle: "Replace" });
  const second = await davit.claim(namespace, "logs");
  expect([second.podName, await logOf(second, "mine")]).toEqual([first.podName, ["mine"]]);
});

test.concurrent("a sandbox that ends by itself reports why", async () => {
  const hungry = {
    name: "main",
    image: "localhost/busybox:1",
    resources: { limits: { memory: "32Mi" } },
    command: [
      "sh",
      "-c",
      "trap exit TERM; until [ -e /tmp/eat ]; do sleep 0.5; done; exec tail /dev/zero",
    ],
  };
  await createPool(namespace, "fragile", {
    warm: 0,
    agent: "None",
    template: { spec: { containers: [hungry] } },
  });
  const [starved, evicted] = await Promise.all([
    davit.claim(namespace, "fragile"),
    davit.claim(namespace, "fragile"),
  ]);
  await davit.exec(starved.sandboxId, "touch /tmp/eat");
  const eviction = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name: evicted.podName, namespace },
  };
  await kube.send({
    method: "POST",
    path: `/api/v1/namespaces/${namespace}/pods/${evicted.podName}/eviction`,
    body: eviction,
  });
  // Some runtimes lose the race to name the OOM kill, and report its signal alone.
  expect(await failureOf(starved.sandboxId)).toMatchObject({
    failureReason: expect.stringMatching(/OOMKilled|Exited/),
    exitCode: 137,
  });
  expect((await failureOf(evicted.sandboxId)).failureReason).toBe("Evicted");
  await eventually(
    async () => !(await podNamed(starved.podName)) && !(await podNamed(evicted.podName)),
  );
  expect((await davit.get(evicted.sandboxId)).body.failureReason).toBe("Evicted");
});

test.concurrent("a copy of a sandbox's labels and annotations makes no route", async () => {
  await createPool(namespace, "genuine", { warm: 0, ...WEB_POOL });
  const { sandboxId, podName } = await davit.claim(namespace, "genuine");
  const { labels, annotations } = (await podNamed(podName)).metadata;
  const other = await newNamespace("forger");
  const metadata = { namespace: other, name: "copy", labels, annotations };
  const copy = await kube.create(Pods, { metadata, spec: { containers: [WEB_CONTAINER] } });
  await eventually(async () =>
    isClaimable({
      ...(await kube.get(Pods, metadata)),
      metadata: { labels: { "davit.dev/sandbox-phase": "idle" } },
    }),
  );
  expect(await davit.page(sandboxId)).toBe(podName);
  await davit.release(sandboxId);
  await eventually(async () => !(await podNamed(podName)));
  expect((await davit.visit(sandboxId)).status).toBe(404);
  await kube.delete(Pods, copy);
});

test.concurrent("a repeated Idempotency-Key gets the same sandbox", async () => {
  await createPool(namespace, "once", { warm: 0, ...WEB_POOL });
  const post = () =>
    davit.call(
      "POST",
      "/v1/sandboxes",
      { namespace, poolName: "once" },
      { headers: { "idempotency-key": "job-1" } },
    );
  const replies = [...(await Promise.all([post(), post()])), await post()];
  expect(new Set(replies.map(({ body }) => body.sandboxId)).size).toBe(1);
  expect(await podsOf(namespace, "once", "davit.dev/sandbox-id")).toHaveLength(1);
});

test.concurrent("a Pod in another namespace cannot join a pool", async () => {
  await createPool(namespace, "closed", { warm: 1, maxReplicas: 1, ...WEB_POOL });
  const [{ metadata }] = await untilWarm(namespace, "closed", 1);
  await davit.claim(namespace, "closed");
  const other = await newNamespace("joiner");
  const copied = {
    namespace: other,
    name: "bait",
    labels: metadata.labels,
    annotations: metadata.annotations,
  };
  const bait = await kube.create(Pods, { metadata: copied, spec: { containers: [WEB_CONTAINER] } });
  await untilWarm(other, "closed", 1);
  const claim = await davit.call("POST", "/v1/sandboxes", {
    namespace,
    poolName: "closed",
    startupTimeout: "1s",
  });
  expect(claim.status).toBe(429);
  expect(await kube.delete(Pods, bait)).toBe(true);
});
