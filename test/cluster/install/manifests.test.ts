// One install, from its first day to its removal and return. Each test builds on the one before.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox } from "e2b";
import { CustomResourceDefinitions, Pods } from "../../../src/kube/builtin.ts";
import { SandboxPools } from "../../../src/sandbox/kinds.ts";
import { WorkspaceDeployments } from "../../../src/workspace/kinds.ts";
import { clusterScript, kube, kubectl, untilHealth } from "../../support/cluster.ts";
import { DAVIT, davit, output } from "../../support/command.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { installGatewayApi } from "../../support/gateway-api.ts";
import { addressOf, logsOf, restrict, rolledOut, untilEmpty } from "../../support/installed.ts";
import { createPool, storedKey, untilWarm } from "../../support/sandbox.ts";
import { GATEWAY, pageAt, startTraefik } from "../../support/traefik.ts";

const home = "davit-system";
const manifests = (...flags) =>
  output([DAVIT, "manifests", "--config", "-", ...flags], {
    stdin: JSON.stringify({ workspace: { gateway: GATEWAY } }),
  });
const allReady = () =>
  kubectl(["wait", "-A", "--all", "--for=condition=Ready", "davit", "--timeout=200s"]);
let traefik;
let connection;
let sandbox;

async function install(...flags) {
  await kubectl(
    ["apply", "--server-side", "--force-conflicts", "-f", "-"],
    await manifests(...flags),
  );
  await rolledOut(home);
  const [api, gateway] = await Promise.all([
    addressOf(home, "davit"),
    addressOf(home, "davit-gateway"),
  ]);
  connection = {
    apiUrl: `http://${api}`,
    sandboxUrl: `http://${gateway}`,
    apiKey: await storedKey(),
  };
  await eventuallyPasses(() => Sandbox.list(connection).nextItems());
}

/** The Pods that hold users' work, with what would show a restart. */
async function usersPods() {
  const pods = await kube.list(Pods, {
    labelSelector:
      "app.kubernetes.io/managed-by=davit,davit.dev/sandbox-phase notin (idle,stopping)",
  });
  const ours = pods.filter(({ metadata }) =>
    ["data", "team", "ws-desk"].includes(metadata.namespace),
  );
  return ours.map(({ metadata, status }) => [
    metadata.name,
    metadata.uid,
    status.containerStatuses.map(({ containerID }) => containerID),
  ]);
}

const greeting = () =>
  eventually(
    async () =>
      (
        await (
          await Sandbox.connect(sandbox.sandboxId, connection)
        ).commands.run("valkey-cli -h $HOST get greeting")
      ).stdout.trim() || undefined,
  );

beforeAll(async () => {
  await installGatewayApi();
  traefik = await startTraefik();
  await restrict(home);
});

afterAll(() => traefik?.stop());

test("under its own service account, the five parts work together", async () => {
  await install();
  await kubectl(["apply", "-f", "examples/together.yaml"]);
  await allReady();
  sandbox = await Sandbox.create("team/tools", { ...connection, timeoutMs: 3_600_000 });
  expect(await greeting()).toBe("hello");
  const { status } = await kube.get(WorkspaceDeployments, { namespace: "team", name: "desk" });
  expect(await pageAt(status.access[0].url)).toBe("a workspace");
  expect(await davit(["sandbox", "exec", sandbox.sandboxId, "--", "echo", "hi"])).toMatchObject({
    code: 0,
    stdout: "hi\n",
  });
  expect(await davit(["sandbox", "shell", sandbox.sandboxId], { stdin: "exit 3\n" })).toMatchObject(
    { code: 3 },
  );
  expect((await davit(["sandbox", "logs", sandbox.sandboxId])).code).toBe(0);
  expect(await logsOf(home)).not.toMatch(/forbidden/i);
});

test("status and doctor find nothing wrong, and then what is", async () => {
  await eventually(async () => (await davit(["status", "-A"])).stdout.startsWith("No problems"));
  expect((await davit(["status", "-A"])).stdout).toMatch(
    /sandbox .*running: 1\nvalkey .*1\/1 ready\nmirror .*\nstack .*1\/1 ready\nworkspace .*1\/1 ready/,
  );
  const healthy = await davit(["doctor", "--no-claim", "-o", "json"]);
  expect(JSON.parse(healthy.stdout).findings.filter(({ verdict }) => verdict !== "ok")).toEqual([
    {
      subject: "Object store",
      verdict: "warning",
      message: expect.stringContaining("There is none"),
    },
  ]);

  const broken = await createPool("team", "broken", { templateName: "absent" });
  await untilHealth(SandboxPools, broken.metadata, { state: "stalled" });
  expect((await davit(["status", "-n", "team"])).stdout).toMatch(
    /^PROBLEM.*\nstalled +SandboxPool +team\/broken +TemplateNotFound/,
  );
  await kubectl(["delete", "-n", "team", "sbp/broken"]);
  await kubectl(["delete", "rolebinding", "-n", home, "davit"]);
  const sick = await davit(["doctor", "--no-claim"]);
  await kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], await manifests());
  expect([sick.code, sick.stdout]).toEqual([
    1,
    expect.stringMatching(
      /FAILED +Rights +The service account davit may not create leases.*davit manifests/,
    ),
  ]);
});

test("sandbox forward serves the SDK, and outlives a sandbox that is killed mid-stream", async () => {
  await using forward = Bun.spawn([DAVIT, "sandbox", "forward"], { stderr: "ignore" });
  const { value } = await forward.stdout.getReader().read();
  const [apiUrl, sandboxUrl] = Buffer.from(value)
    .toString()
    .match(/http:\S+/g);
  const forwarded = { ...connection, apiUrl, sandboxUrl };
  const doomed = await Sandbox.create(`team/${(await sandbox.getInfo()).templateId}`, forwarded);
  const command = await doomed.commands.run("sleep 600", { background: true });
  await doomed.kill();
  await expect(command.wait()).rejects.toThrow();
  const other = await Sandbox.connect(sandbox.sandboxId, forwarded);
  expect((await other.commands.run("echo still")).stdout).toBe("still\n");
});

test("every metric in the alerts and the dashboard is served", async () => {
  const pages = await Promise.all(
    (await kube.list(Pods, { namespace: home })).map(async ({ status }) =>
      (await fetch(`http://${status.podIP}:8081/metrics`)).text(),
    ),
  );
  const text =
    (await Bun.file("deploy/alerts.yaml").text()) +
    (await Bun.file("deploy/dashboard.json").text());
  const used = new Set(
    text.match(/\b(davit|controller_runtime|workqueue|rest_client|leader_election|process)_\w+/g),
  );
  expect(used.size).toBeGreaterThan(12);
  expect(
    [...used].filter((name) => !pages.join("").includes(`# TYPE ${name.replace(/_bucket$/, "")} `)),
  ).toEqual([]);
});

test("an upgrade updates the CRDs, fails no request and restarts none of the users' Pods", async () => {
  const crd = { name: "sandboxpools.davit.dev" };
  const field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/maxPerKey";
  await kube.patch(CustomResourceDefinitions, crd, [{ op: "remove", path: field }]);
  await clusterScript(
    "node-exec",
    "1",
    "ctr",
    "images",
    "tag",
    "--force",
    "localhost/davit:dev",
    "localhost/davit:next",
  );
  const before = await usersPods();
  expect(before.length).toBeGreaterThanOrEqual(5);

  const outcomes = new Map();
  let isOver = false;
  const headers = { "e2b-sandbox-id": sandbox.sandboxId, "e2b-sandbox-port": "49983" };
  const traffic = [true, true, false].map(async (keepalive) => {
    for (let i = 0; i < 10_000 && !isOver; i++, await Bun.sleep(25)) {
      const outcome = await fetch(`${connection.sandboxUrl}/health`, { headers, keepalive }).then(
        ({ status }) => status,
        String,
      );
      outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    }
  });
  await install("--image", "localhost/davit:next").finally(() => {
    isOver = true;
  });
  await Promise.all(traffic);
  expect([...outcomes.keys()]).toEqual([204]);

  expect(JSON.stringify(await kube.get(CustomResourceDefinitions, crd))).toContain("maxPerKey");
  await eventually(async () =>
    (await untilWarm("team", "tools", 1))[0].spec.initContainers[0].image.endsWith(":next"),
  );
  await allReady();
  expect(await usersPods()).toEqual(before);
  expect(await greeting()).toBe("hello");
});

test("an uninstall keeps all data, and a reinstall takes it up again", async () => {
  const before = await usersPods();
  const finalizers = () =>
    kubectl(["get", "davit", "-A", "-o", "jsonpath={.items[*].metadata.finalizers}"]);
  const held = await finalizers();
  expect((await davit(["release-finalizers"])).stderr).toContain("still running");
  await kubectl(["delete", "--ignore-not-found", "-f", "-"], await manifests("--uninstall"));
  await untilEmpty(home);
  await eventually(async () => (await davit(["release-finalizers"])).code === 0);
  expect([held, await finalizers()]).toEqual([expect.stringContaining("davit.dev/finalizer"), ""]);

  await install("--replicas", "1");
  await eventually(async () => (await finalizers()) === held);
  await allReady();
  expect(await usersPods()).toEqual(before);
  expect(await greeting()).toBe("hello");

  // Removing objects takes rights too.
  await Sandbox.kill(sandbox.sandboxId, connection);
  await kubectl(["delete", "-A", "--all", "sbp,vkf,stacks,workspacedeployments", "--timeout=120s"]);
  expect(await logsOf(home)).not.toMatch(/forbidden/i);
  await kubectl(["delete", "--ignore-not-found", "-f", "-"], await manifests("--uninstall"));
});
