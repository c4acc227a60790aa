// The chart in a cluster with a webhook, a private registry, quotas and the restricted level. Each
// test builds on the one before.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { Sandbox } from "e2b";
import { parse, parseAllDocuments } from "yaml";
import {
  ConfigMaps,
  Deployments,
  Leases,
  Namespaces,
  Pods,
  Secrets,
} from "../../src/kube/builtin.ts";
import { formatHost } from "../../src/lib/address.ts";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { Stacks } from "../../src/stack/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import {
  apply,
  installCrds,
  kube,
  kubeconfigOf,
  kubectl,
  STATE,
  untilHealth,
} from "../support/cluster.ts";
import { davit, output } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { addressOf, logsOf, rolledOut } from "../support/installed.ts";
import { sumOf, writesIn } from "../support/metrics.ts";
import { restClient, storedKey, untilWarm } from "../support/sandbox.ts";
import { pageAt } from "../support/traefik.ts";
import { addPullSecret, MIRROR, PULL_SECRETS, startRegistry } from "./registry.ts";
import { SIDECAR, startWebhook, TEAM } from "./webhook.ts";

const home = "davit-system";
const partsText = await Bun.file(join(import.meta.dir, "parts.yaml")).text();
const [valkey, stack, pool, , workspace] = parseAllDocuments(partsText).map((it) => it.toJS());
const LIMITS = { limits: { memory: "1Gi" } };
const writer = { namespace: "team", name: "writer" };
const isEnforced = process.env.NETWORK_POLICIES === "enforced";
let registry;
let webhook;
let api;
let connection;
let sandboxId;

const quota = (hard = {}) => ({
  apiVersion: "v1",
  kind: "ResourceQuota",
  metadata: { name: "quota" },
  spec: { hard: { "limits.memory": "20Gi", ...hard } },
});

function helmUpgrade(values) {
  const config = { workspace: { provider: "nodePort" } };
  const command = `helm upgrade --install davit deploy/chart -n ${home} --take-ownership -f -`;
  const stdin = JSON.stringify({ replicas: 1, podLabels: { team: "ops" }, config, ...values });
  return output(command.split(" "), { stdin });
}

/** The administrator's kubeconfig, with `as`. */
async function loginAs(user) {
  const config = parse(await Bun.file(kubeconfigOf()).text());
  config.users[0].user.as = user;
  config.contexts[0].context.namespace = "team";
  const file = join(STATE, `${user}.kubeconfig`);
  await Bun.write(file, JSON.stringify(config));
  return (args, manifest?) =>
    davit(args, { env: { KUBECONFIG: file }, stdin: manifest && JSON.stringify(manifest) });
}

async function plan(run, manifest) {
  const { stdout, stderr } = await run(["stack", "plan", "-", "-o", "json"], manifest);
  expect(stderr).toBe("");
  return JSON.parse(stdout).filter(({ operation }) => operation !== "noop");
}

const says = (kind, { metadata }, words) =>
  eventuallyPasses(async () =>
    expect(JSON.stringify((await kube.get(kind, metadata)).status)).toContain(words),
  );

const inValkey = (pod, ...command) =>
  kubectl(["exec", "-n", "data", pod, "-c", "server", "--", ...command]);

beforeAll(async () => {
  registry = await startRegistry();
  webhook = await startWebhook();
  const limits = [{ type: "Container", default: { memory: "256Mi" } }];
  const limitRange = { apiVersion: "v1", kind: "LimitRange", metadata: { name: "defaults" } };
  for (const name of [home, "data", "team"]) {
    await kube.apply(Namespaces, { metadata: { name } });
    await apply(name, quota(), ...(name === home ? [] : [{ ...limitRange, spec: { limits } }]));
  }
  for (const role of ["admin", "view"])
    await kubectl([
      "create",
      "rolebinding",
      role,
      "-n",
      "team",
      "--clusterrole",
      role,
      "--user",
      role,
    ]);
  await addPullSecret(home);
  // The mirror takes it to the other namespaces, a workspace's own among them.
  await addPullSecret("data", {
    labels: { "kubemirror.raczylo.com/enabled": "true" },
    annotations: {
      "kubemirror.raczylo.com/sync": "true",
      "kubemirror.raczylo.com/target-namespaces": "team,ws-*",
    },
  });
  await installCrds();
});

afterAll(async () => {
  await webhook?.stop();
  await registry?.stop(true);
});

test("doctor names what keeps the install from starting, and a value mends it", async () => {
  await helmUpgrade({});
  await eventually(async () =>
    (await kubectl(["get", "deployment/davit", "-n", home, "-o", "json"])).includes("failed quota"),
  );
  expect(await davit(["doctor"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/FAILED +Install .*must specify limits.memory/),
  });
  await helmUpgrade({ resources: LIMITS });
  await eventually(async () =>
    /FAILED +Install .*ImagePullBackOff/.test((await davit(["doctor"])).stdout),
  );
  await helmUpgrade({ resources: LIMITS, imagePullSecrets: PULL_SECRETS });
  await rolledOut(home);
  const [address, gateway] = [
    await addressOf(home, "davit"),
    await addressOf(home, "davit-gateway"),
  ];
  const apiKey = await storedKey();
  api = restClient(address, apiKey);
  connection = { apiUrl: `http://${address}`, sandboxUrl: `http://${gateway}`, apiKey };
  for (const url of [connection.apiUrl, connection.sandboxUrl])
    await eventually(async () => (await fetch(url)).status === 200);
});

test("every part does its main job", async () => {
  await kubectl(["apply", "-f", "-"], partsText);
  await untilHealth(ValkeyFailovers, valkey.metadata);
  await untilHealth(Stacks, stack.metadata);
  const { status } = await untilHealth(WorkspaceDeployments, workspace.metadata);
  expect(await pageAt(status.access[0].url)).toBe("a workspace");

  const [{ spec }] = await untilWarm("team", "tools", 1);
  expect(spec.containers.map(({ name, image }) => [name, image])).toEqual([
    [SIDECAR, `${MIRROR}busybox:2`],
    ["main", `${MIRROR}valkey:9`],
  ]);
  // The pool's own image, as its author wrote it.
  ({ sandboxId } = await api.claim("team", "tools", { image: "localhost/valkey:9" }));
  const sandbox = await Sandbox.connect(sandboxId, { ...connection, timeoutMs: 3_600_000 });
  await eventuallyPasses(async () =>
    expect((await sandbox.commands.run("valkey-cli -h $HOST get greeting")).stdout).toBe("hello\n"),
  );
});

test("exec and logs go to the user's container, which is not the first", async () => {
  expect((await davit(["sandbox", "exec", sandboxId, "--", "id", "-u"])).stdout).toBe("1000\n");
  expect((await davit(["sandbox", "logs", sandboxId])).stdout).toContain("davit agent");
  expect((await davit(["stack", "logs", "greeter", "-n", "team"])).stdout).toContain("| OK");
});

test("doctor claims a sandbox, resolves a name from it, and tells whether policies hold", async () => {
  await untilWarm("team", "tools", 1);
  const { code, stdout } = await davit(["doctor", "--pool", "team/tools"]);
  expect(stdout).toMatch(/^ok +Sandbox +Claimed.*\nok +Sandbox DNS/m);
  expect(stdout).toMatch(
    isEnforced ? /^ok +NetworkPolicies +Enforced/m : /^WARNING +NetworkPolicies +Not enforced/m,
  );
  expect([code, stdout]).toEqual([0, expect.not.stringContaining("FAILED")]);
  const { body } = await api.call("GET", "/v1/sandboxes?namespace=team");
  expect(body.items.map((it) => it.sandboxId)).toEqual([sandboxId]);
});

test("a namespace's admin applies and plans, and its viewer destroys nothing", async () => {
  const [admin, viewer] = [await loginAs("admin"), await loginAs("view")];
  expect((await admin(["stack", "up", "-"], stack)).code).toBe(0);
  expect(await plan(admin, stack)).toEqual([]);
  const scaled = structuredClone(stack);
  scaled.spec.workloads.writer.replicas = 2;
  expect(await plan(admin, scaled)).toMatchObject([
    { kind: "Deployment", operation: "update", detail: "replicas", impact: "none" },
  ]);
  expect((await admin(["mirror", "status"])).stdout).toMatch(
    /team\/cache-connection +a mirror of data\/cache-connection/,
  );
  expect((await viewer(["stack", "status", "greeter"])).code).toBe(0);
  expect(await viewer(["stack", "destroy", "greeter", "--yes"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('User "view" cannot'),
  });
  expect((await kube.get(Stacks, stack.metadata)).metadata.deletionTimestamp).toBeUndefined();
});

test("a field that was removed comes back, and the webhook's changes stay", async () => {
  const { spec } = await kube.get(Deployments, writer);
  expect(spec.template.spec.containers).toMatchObject([
    { name: SIDECAR },
    { image: `${MIRROR}valkey:9`, resources: { requests: { cpu: "20m" } } },
  ]);
  const path = "/spec/template/spec/containers/1/env";
  await kube.patch(Deployments, writer, [{ op: "remove", path }]);
  await eventuallyPasses(async () =>
    expect((await kube.get(Deployments, writer)).spec.template).toEqual(spec.template),
  );
});

test("a refusal shows in the cluster's words, and clears by itself once mended", async () => {
  await untilWarm("team", "tools", 1);
  await apply("team", quota({ pods: "0", "count/deployments.apps": "0" }));
  await eventually(async () =>
    (await kubectl(["get", "quota", "-n", "team", "-o", "jsonpath={..status.used.pods}"])).trim(),
  );
  await kube.patch(SandboxPools, pool.metadata, { spec: { warm: 2 } });
  const artifact = { kind: "image", image: "localhost/busybox:1" };
  await kube.patch(Stacks, stack.metadata, {
    spec: { workloads: { idle: { id: "idle", artifact } } },
  });
  await says(SandboxPools, pool, "exceeded quota");
  await says(Stacks, stack, "exceeded quota");
  await apply("team", quota());

  // The image is first tried in a Pod of its own, which the webhook refuses.
  const change = (spec) => kube.patch(ValkeyFailovers, valkey.metadata, { spec });
  await change({ image: "localhost/valkey:next", podLabels: { team: TEAM.denied } });
  await says(ValkeyFailovers, valkey, "say which team pays for this");
  await change({ podLabels: valkey.spec.podLabels });

  await untilWarm("team", "tools", 2);
  await untilHealth(Stacks, stack.metadata);
  const { status } = await untilHealth(ValkeyFailovers, valkey.metadata, { timeoutMs: 240_000 });
  expect(status.image).toBe("localhost/valkey:next");
});

test("a replica announces its Pod's IP, whatever address it connects from", async () => {
  const pods = await kube.list(Pods, { namespace: "data", labelSelector: "davit.dev/shard" });
  expect(pods).toHaveLength(2);
  for (const { metadata, status } of pods) {
    const settings = await inValkey(metadata.name, "cat", "/run/davit/server.conf");
    expect(settings).toContain(`replica-announce-ip ${status.podIP}\n`);
  }
});

test("at rest nothing is written, though every object is looked at again", async () => {
  await kubectl([
    "wait",
    "-A",
    "--all",
    "--for=condition=Ready",
    "sbp,vkf,stacks,workspacedeployments",
  ]);
  const [{ status }] = await kube.list(Pods, { namespace: home });
  const metrics = async () =>
    (await fetch(`http://${formatHost(status.podIP)}:8081/metrics`)).text();
  // Leases are renewed with PUT, which only the mirror uses besides.
  const writes = (page) =>
    writesIn(page) -
    sumOf(page, "rest_client_requests_total", { method: "PUT" }) +
    sumOf(page, "davit_mirror_writes_total");
  const passes = (page, controller) =>
    sumOf(page, "controller_runtime_reconcile_total", { controller });
  const renewed = async () =>
    (await kube.get(Leases, { namespace: home, name: "davit" })).spec.renewTime;

  // What was under way may spoil one round. A loop spoils them all.
  await eventuallyPasses(async () => {
    const before = await metrics();
    const poke = { metadata: { annotations: { "test/poke": crypto.randomUUID() } } };
    for (const [kind, { metadata }] of [
      [ValkeyFailovers, valkey],
      [Stacks, stack],
      [SandboxPools, pool],
      [WorkspaceDeployments, workspace],
    ]) {
      await kube.patch(kind, metadata, poke);
      const name = kind.kind.toLowerCase();
      await eventually(async () => passes(await metrics(), name) > passes(before, name));
    }
    for (let renewals = 0; renewals < 3; renewals++) {
      const last = await renewed();
      await eventually(async () => (await renewed()) !== last);
    }
    expect(writes(await metrics())).toBe(writes(before));
  });
  expect(await logsOf(home)).not.toMatch(/serviceaccount:\S+ cannot/);
});

test("confined to two namespaces, with Roles only, it serves those and harms no other", async () => {
  const controllers = ["sandbox", "valkey", "mirror", "stack"];
  const config = { controllers, namespaces: ["team", "default"] };
  await helmUpgrade({ resources: LIMITS, imagePullSecrets: PULL_SECRETS, config });
  await rolledOut(home);
  expect(await kubectl(["get", "clusterrolebindings", "-o", "name"])).not.toContain("davit");

  const annotations = {
    "kubemirror.raczylo.com/sync": "true",
    "kubemirror.raczylo.com/target-namespaces": "default,data",
  };
  const labels = { "kubemirror.raczylo.com/enabled": "true" };
  await kube.create(ConfigMaps, {
    metadata: { namespace: "team", name: "shared", labels, annotations },
  });
  await eventually(() => kube.get(ConfigMaps, { namespace: "default", name: "shared" }));
  await kube.patch(Stacks, stack.metadata, { spec: { workloads: { idle: null } } });
  await eventually(async () => !(await kube.get(Deployments, { namespace: "team", name: "idle" })));
  const borrowing = { namespace: "team", name: "borrowing" };
  await kube.create(SandboxPools, { metadata: borrowing, spec: { templateName: "shared" } });
  await says(SandboxPools, { metadata: borrowing }, "confined to namespaces");
  await kubectl(["delete", "sbp", "-n", "team", borrowing.name]);
  await untilWarm("team", "tools", 2);
  expect((await api.exec(sandboxId, "echo $((6 * 7))")).stdout).toBe("42\n");
  const { code, stdout } = await davit(["doctor", "--pool", "team/tools"]);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^ok +Rights[\s\S]*^ok +Sandbox DNS/m)]);

  expect(await logsOf(home)).not.toContain("Cannot watch");
  expect(await kube.get(ConfigMaps, { namespace: "data", name: "shared" })).toBeUndefined();
  // Its source is out of sight now, which does not mean that it is gone.
  expect(await kube.get(Secrets, { namespace: "team", name: "cache-connection" })).toBeDefined();
});
