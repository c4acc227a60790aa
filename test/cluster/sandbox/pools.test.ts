import { afterAll, expect, test } from "bun:test";
import { Events, NetworkPolicies, Pods } from "../../../src/kube/builtin.ts";
import { SandboxPools, SandboxTemplates } from "../../../src/sandbox/kinds.ts";
import {
  apply,
  installCrds,
  kube,
  kubectl,
  newNamespace,
  untilHealth,
} from "../../support/cluster.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import {
  createPool,
  patchPool,
  podsOf,
  startSandboxDavit,
  untilWarm,
  WEB_CONTAINER,
  WEB_POOL,
} from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit();
const namespace = await newNamespace("pools");
const names = (pods) => pods.map(({ metadata }) => metadata.name).sort();
const withImage = (image) => ({
  template: { spec: { containers: [{ ...WEB_CONTAINER, image }] } },
});

afterAll(async () => {
  await davit.stop();
  await kubectl(["delete", "pods", "--all", "-n", namespace, "--wait=false"]);
});

test("the example pool warms up, scales, replaces a lost Pod and writes nothing at rest", async () => {
  await apply(namespace, await Bun.file("examples/sandbox.yaml").text());
  await kubectl([
    "wait",
    "-n",
    namespace,
    "--for=condition=Ready",
    "sandboxpool/web",
    "--timeout=120s",
  ]);
  const [pod] = await untilWarm(namespace, "web", 3);
  expect(pod.spec).toMatchObject({
    automountServiceAccountToken: false,
    enableServiceLinks: false,
  });
  expect(await kubectl(["get", "sbp", "-n", namespace])).toMatch(
    /web\s+True\s+3\s+3\s+0\s+50\s+Ready/,
  );

  await kubectl(["scale", "-n", namespace, "sbp/web", "--replicas=1"]);
  const [last] = await untilWarm(namespace, "web", 1);
  await kube.delete(Pods, last);
  expect(names(await untilWarm(namespace, "web", 1))).not.toEqual([last.metadata.name]);

  await eventuallyPasses(async () => {
    expect((await kube.get(SandboxPools, { namespace, name: "web" })).status).toMatchObject({
      replicas: 1,
      idleReplicas: 1,
    });
  });
  const passes = () =>
    davit.metric("controller_runtime_reconcile_total", { controller: "sandboxpool" });
  const [writes, before] = [await davit.writes(), await passes()];
  await kubectl(["annotate", "-n", namespace, "sbp/web", "touched=yes"]);
  await eventually(async () => (await passes()) > before);
  expect(await davit.writes()).toBe(writes);
  await kubectl(["delete", "-n", namespace, "sbp/web"]);
});

test.concurrent("a template change rolls idle Pods and never a claimed one", async () => {
  await kube.create(SandboxTemplates, { metadata: { name: namespace }, spec: WEB_POOL });
  await createPool(namespace, "rolling", { warm: 1, templateName: namespace });
  const { sandboxId, podName } = await davit.claim(namespace, "rolling");
  await kube.patch(
    SandboxTemplates,
    { name: namespace },
    { spec: withImage("localhost/busybox:2") },
  );
  await eventually(async () =>
    (await untilWarm(namespace, "rolling", 1))[0].spec.containers[0].image.endsWith(":2"),
  );
  expect(await davit.page(sandboxId)).toBe(podName);
  expect(await davit.page(sandboxId, "/version")).toBe("1");
  expect(await davit.page((await davit.claim(namespace, "rolling")).sandboxId, "/version")).toBe(
    "2",
  );
});

test.concurrent("a broken template stalls with the cause, and the old Pods keep serving", async () => {
  await createPool(namespace, "broken", { warm: 1, ...WEB_POOL });
  const [old] = await untilWarm(namespace, "broken", 1);
  await patchPool(namespace, "broken", {
    template: {
      spec: {
        containers: [{ name: "main", image: "localhost/absent:1", imagePullPolicy: "Never" }],
      },
    },
  });
  const { health } = await untilHealth(
    SandboxPools,
    { namespace, name: "broken" },
    { state: "stalled" },
  );
  expect(health.message).toContain("localhost/absent:1");
  expect((await davit.claim(namespace, "broken")).podName).toBe(old.metadata.name);
});

test.concurrent("a missing template is named, and the pool starts once it exists", async () => {
  const name = `${namespace}-late`;
  await createPool(namespace, "late", { warm: 0, templateName: name });
  await untilHealth(
    SandboxPools,
    { namespace, name: "late" },
    { state: "stalled", reason: "TemplateNotFound" },
  );
  await eventually(async () =>
    (await kube.list(Events, { namespace })).some(({ reason }) => reason === "TemplateNotFound"),
  );
  await kube.create(SandboxTemplates, { metadata: { name }, spec: WEB_POOL });
  await untilHealth(SandboxPools, { namespace, name: "late" });
});

test.concurrent.each(["background", "foreground"])(
  "deleting a pool in the %s waits for its claimed Pods, which keep their policies",
  async (name) => {
    const ref = { namespace, name };
    await createPool(namespace, name, { warm: 1, ...WEB_POOL });
    const { sandboxId, podName } = await davit.claim(namespace, name);
    const policies = () =>
      kube.list(NetworkPolicies, { namespace, labelSelector: `davit.dev/sandbox-pool=${name}` });
    await kubectl(["delete", "sbp", name, "-n", namespace, `--cascade=${name}`, "--wait=false"]);
    await untilHealth(SandboxPools, ref, { state: "reconciling", reason: "WaitingForSandboxes" });
    // The collector takes the pool off what it spares.
    const owners = name === "foreground" ? 1 : 2;
    await eventuallyPasses(async () => {
      const pods = await podsOf(namespace, name);
      expect(names(pods)).toEqual([podName]);
      const spared = [...pods, ...(await policies())];
      expect(spared.map(({ metadata }) => metadata.ownerReferences.length)).toEqual(
        Array(3).fill(owners),
      );
    });
    expect(await davit.page(sandboxId)).toBe(podName);
    expect((await davit.call("POST", "/v1/sandboxes", { namespace, poolName: name })).status).toBe(
      409,
    );
    await davit.release(sandboxId);
    await eventually(async () => !(await kube.get(SandboxPools, ref)));
    expect(await policies()).toEqual([]);
  },
);

test.concurrent("a pool follows demand between its bounds, and its spec is not written", async () => {
  const ref = { namespace, name: "elastic" };
  await createPool(namespace, "elastic", {
    warm: 0,
    autoscaling: { maxWarm: 2, window: "1h" },
    ...WEB_POOL,
  });
  const claimed = await Promise.all([1, 2, 3].map(() => davit.claim(namespace, "elastic")));
  await Promise.all(claimed.map(({ sandboxId }) => davit.release(sandboxId)));
  await untilWarm(namespace, "elastic", 2);
  expect(await kube.get(SandboxPools, ref)).toMatchObject({
    metadata: { generation: 1 },
    status: { warmTarget: 2 },
  });
  await patchPool(namespace, "elastic", { autoscaling: { window: "1s" } });
  await untilWarm(namespace, "elastic", 0);
});

test.concurrent("suspend takes idle Pods away and leaves claimed ones", async () => {
  await createPool(namespace, "asleep", { warm: 1, ...WEB_POOL });
  const { sandboxId, podName } = await davit.claim(namespace, "asleep");
  await patchPool(namespace, "asleep", { suspend: true });
  await untilHealth(
    SandboxPools,
    { namespace, name: "asleep" },
    { state: "resting", reason: "Suspended" },
  );
  await eventually(async () => names(await podsOf(namespace, "asleep")).join() === podName);
  expect(await davit.page(sandboxId)).toBe(podName);
});

test.concurrent("a pool gets its NetworkPolicies, and none of its Pods runs without them", async () => {
  const taken = await kube.create(NetworkPolicies, {
    metadata: { namespace, name: "fenced-sandbox" },
    spec: { podSelector: {} },
  });
  const allowEgress = [
    { to: [{ ipBlock: { cidr: "10.1.0.0/16" } }], ports: [{ protocol: "TCP", port: 5432 }] },
  ];
  await createPool(namespace, "fenced", { warm: 1, network: { allowEgress }, ...WEB_POOL });
  await untilHealth(
    SandboxPools,
    { namespace, name: "fenced" },
    { state: "stalled", reason: "Conflict" },
  );
  expect(await podsOf(namespace, "fenced")).toEqual([]);
  await kube.delete(NetworkPolicies, taken);
  await untilWarm(namespace, "fenced", 1);

  const { spec } = await kube.get(NetworkPolicies, { namespace, name: "fenced-sandbox" });
  expect(spec.policyTypes).toEqual(["Ingress", "Egress"]);
  expect(spec.ingress).toEqual([
    {
      from: [
        {
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "davit-system" } },
          podSelector: { matchLabels: { "app.kubernetes.io/part-of": "davit" } },
        },
      ],
    },
  ]);
  const dnsPorts = spec.egress.slice(0, -1).flatMap(({ ports }) => ports.map(({ port }) => port));
  expect(new Set(dnsPorts)).toEqual(new Set([53, 5353]));
  expect(spec.egress.slice(-1)).toEqual(allowEgress);

  const internet = (await kube.get(NetworkPolicies, { namespace, name: "fenced-internet" })).spec;
  expect(internet.egress[0].to[0].ipBlock.except).toContain("169.254.0.0/16");
  const open = await davit.claim(namespace, "fenced");
  await davit.claim(namespace, "fenced", { allowInternetAccess: false });
  const selector = Object.entries(internet.podSelector.matchLabels)
    .map((pair) => pair.join("="))
    .join();
  expect(names(await podsOf(namespace, "fenced", selector))).toEqual([open.podName]);
});

test.concurrent("impossible specs are refused by the API server", async () => {
  const onHost = { template: { spec: { hostNetwork: true, containers: [WEB_CONTAINER] } } };
  await expect(createPool(namespace, "host", onHost)).rejects.toThrow("hostNetwork is not allowed");
  await expect(
    createPool(namespace, "both", { ...WEB_POOL, templateName: "other" }),
  ).rejects.toThrow("either template or templateName");
  await expect(createPool(namespace, "slow", { ...WEB_POOL, idleTimeout: "soon" })).rejects.toThrow(
    "idleTimeout",
  );
});
