// What users do inside a sandbox behaves as on any Linux machine, and never costs them the sandbox.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox, TimeoutError } from "e2b";
import { NetworkPolicies, Pods } from "../../src/kube/builtin.ts";
import { kube, kubectl } from "../support/cluster.ts";
import { davit as cli } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { startEnvoyFor, untilWarm } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

const poolOf = (main, more = []) => ({
  template: {
    spec: { containers: [{ name: "main", image: "localhost/bash:1", ...main }, ...more] },
  },
});

let rig;
let envoy;
let sandbox;
beforeAll(async () => {
  rig = await startRig("a folder");
  envoy = await startEnvoyFor(rig.davit);
  const sidecar = {
    name: "sidecar",
    image: "localhost/busybox:1",
    command: ["httpd", "-f", "-p", "127.0.0.1:15000", "-h", "/"],
  };
  const env = [{ name: "PATH", value: "/opt/venv/bin:/usr/bin:/bin" }];
  await rig.pool("base", { warm: 1 });
  await rig.pool("custom", poolOf({ workingDir: "/data", env }, [sidecar]));
  sandbox = await rig.create("custom", { timeoutMs: 900_000, envs: { OWN: "mine" } });
});
afterAll(async () => {
  await envoy.stop();
  await rig.stop();
});

const statusAt = async (proxy, of, port, path = "/") =>
  (await fetch(`http://${proxy}${path}`, { headers: { host: of.getHost(port) } })).status;

test("servers on loopback are reached by their URL, unless they are a sidecar's or kept private", async () => {
  const serve =
    "echo hi > /tmp/index.html; httpd -p 127.0.0.1:3000 -h /tmp; httpd -p [::1]:3001 -h /tmp";
  await outputOf(sandbox, serve);
  for (const proxy of [rig.davit.listen.gateway, envoy.address])
    expect([await statusAt(proxy, sandbox, 3000), await statusAt(proxy, sandbox, 3001)]).toEqual([
      200, 200,
    ]);
  await eventuallyPasses(() => outputOf(sandbox, "wget -qO- 127.0.0.1:15000/version"));
  expect(await statusAt(rig.davit.listen.gateway, sandbox, 15_000, "/version")).toBe(502);

  const { body } = await rig.davit.call("POST", "/sandboxes", {
    templateID: `${rig.namespace}/base`,
    timeout: 300,
    network: { exposeLocalhostPorts: false },
  });
  const closed = await Sandbox.connect(body.sandboxID, rig.connection);
  await outputOf(closed, serve);
  expect(await statusAt(rig.davit.listen.gateway, closed, 3000)).toBe(502);
  await closed.kill();
});

test("commands start in the container's folder, and find tools on its PATH", async () => {
  await sandbox.files.write("relative", "here");
  const setUp =
    "echo PATH=/bin > /etc/profile; mkdir -p /opt/venv/bin; ln -s /bin/busybox /opt/venv/bin/busybox-tool";
  await outputOf(sandbox, setUp, { user: "root" });
  expect(await outputOf(sandbox, "pwd; cat /data/relative; command -v busybox-tool")).toBe(
    "/data\nhere/opt/venv/bin/busybox-tool\n",
  );
});

test("a URL of 60 KB reaches the agent, through the gateway and Envoy", async () => {
  const headers = { host: sandbox.getHost(49983), "x-access-token": sandbox.envdAccessToken };
  for (const proxy of [rig.davit.listen.gateway, envoy.address])
    expect((await fetch(`http://${proxy}/envs?${"a".repeat(60_000)}`, { headers })).status).toBe(
      200,
    );
});

test("a folder of the image is renamed", async () => {
  await sandbox.files.rename("/usr/bin", "/usr/moved", { user: "root" });
  expect(await outputOf(sandbox, "ls /usr; readlink /usr/moved/env")).toBe("moved\n/bin/env\n");
});

test("a command that ended unseen gives its last output and exit code", async () => {
  const command = await sandbox.commands.run(
    "until [ -e /tmp/go ]; do sleep 0.1; done; echo last; exit 5",
    { background: true },
  );
  await command.disconnect();
  await outputOf(sandbox, "touch /tmp/go");
  await eventually(
    async () => !(await sandbox.commands.list()).some(({ pid }) => pid === command.pid),
  );
  await expect((await sandbox.commands.connect(command.pid)).wait()).rejects.toMatchObject({
    exitCode: 5,
    stdout: "last\n",
  });
});

test("a terminal erases a whole character", async () => {
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData() {} });
  const type = (text) => sandbox.pty.sendInput(terminal.pid, new TextEncoder().encode(text));
  await type("head -1 > /tmp/typed; exit\n");
  await eventually(() => sandbox.files.exists("/tmp/typed"));
  await type("aé\x7fb\n");
  await terminal.wait();
  expect(await sandbox.files.read("/tmp/typed")).toBe("ab\n");
});

test("signed URLs work as the SDK builds them, also from a browser", async () => {
  for (const proxy of [rig.davit.listen.gateway, envoy.address]) {
    const via = await Sandbox.connect(sandbox.sandboxId, {
      ...rig.connection,
      sandboxUrl: `http://${proxy}`,
    });
    const upload = await via.uploadUrl("/tmp/signed é");
    const preflight = await fetch(upload, { method: "OPTIONS" });
    expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([
      204,
      "*",
    ]);
    const body = new FormData();
    body.set("file", new Blob([proxy]));
    expect((await fetch(upload, { method: "POST", body })).status).toBe(200);
    const download = await via.downloadUrl("/tmp/signed é", { useSignatureExpiration: 600 });
    expect(await (await fetch(download)).text()).toBe(proxy);
    expect((await fetch(download.replace("signed", "other"))).status).toBe(401);
  }
});

test("the CLI's commands run as the SDK's do, with their input", async () => {
  const exec = (stdin, ...command) =>
    cli(["sandbox", "exec", sandbox.sandboxId, "--", ...command], { env: rig.env, stdin });
  const script = "id -un; pwd; echo $OWN; wc -c; echo oops >&2; exit 3";
  expect(await exec("x".repeat(3_000_000), "sh", "-c", script)).toMatchObject({
    code: 3,
    stdout: "user\n/data\nmine\n3000000\n",
    stderr: "oops\n",
  });
  expect((await exec("", "head", "-c", "3000000", "/dev/zero")).stdout).toHaveLength(3_000_000);
  const shell = await cli(["sandbox", "shell", sandbox.sandboxId], {
    env: rig.env,
    stdin: "echo $OWN-$(id -un); exit 4\n",
  });
  expect(shell).toMatchObject({ code: 4, stdout: expect.stringContaining("mine-user") });
});

test("its log tells of commands and not of their arguments, and its metrics are a series", async () => {
  await outputOf(sandbox, "true secret-argument");
  const { logs } = (
    await rig.davit.call("GET", `/v2/sandboxes/${sandbox.sandboxId}/logs?direction=backward`)
  ).body;
  expect(logs.slice(0, 2).map(({ message }) => message.replace(/\d+/, "N"))).toEqual([
    "Command N ended with exit status 0",
    "Command N started as user",
  ]);
  expect(JSON.stringify(logs)).not.toContain("secret");
  await eventually(async () => (await sandbox.getMetrics()).length > 1);
  const latest = (
    await rig.davit.call("GET", `/sandboxes/metrics?sandbox_ids=${sandbox.sandboxId},absent`)
  ).body;
  expect(Object.keys(latest.sandboxes)).toEqual([sandbox.sandboxId]);
});

test("refreshes extend a sandbox's life, and one that is killed times its commands out", async () => {
  const doomed = await rig.create("base", { timeoutMs: 120_000 });
  await rig.davit.call("POST", `/sandboxes/${doomed.sandboxId}/refreshes`, { duration: 3000 });
  expect((await doomed.getInfo()).endAt - Date.now()).toBeGreaterThan(2_000_000);
  const command = await doomed.commands.run("sleep 600", { background: true });
  await doomed.kill();
  await expect(command.wait()).rejects.toBeInstanceOf(TimeoutError);
});

test("the SDK's error names why a sandbox failed", async () => {
  const doomed = await rig.create("base");
  await kubectl([
    "delete",
    "pod",
    "-n",
    rig.namespace,
    (await rig.view(doomed)).podName,
    "--wait=false",
  ]);
  await eventuallyPasses(() =>
    expect(doomed.files.read("/etc/passwd")).rejects.toThrow("PodDeleted"),
  );
});

test("under a memory limit the workers die, and the sandbox keeps its files", async () => {
  // Equal requests and limits let the agent rank below its commands when the kernel picks a victim.
  await rig.pool("tight", poolOf({ resources: { limits: { cpu: "1", memory: "128Mi" } } }));
  const tight = await rig.create("tight");
  await tight.files.write("note", "kept");
  const worker = "(a=$(printf %3000000s); exec 9<> <(:); read -t 600 -u 9 b)";
  const crowd = await tight.commands.run(`for i in $(seq 70); do ${worker} & done; wait`, {
    background: true,
    timeoutMs: 0,
  });
  await eventuallyPasses(async () =>
    expect(await outputOf(tight, "cat /sys/fs/cgroup/memory/memory.oom_control")).toMatch(
      /oom_kill [1-9]/,
    ),
  );
  await crowd.kill();
  expect(await tight.files.read("note")).toBe("kept");
  await tight.kill();
});

test("the agent's copy takes none of a limit on storage", async () => {
  await rig.pool("small", {
    warm: 1,
    ...poolOf({ resources: { limits: { "ephemeral-storage": "100Mi" } } }),
  });
  const [pod] = await untilWarm(rig.namespace, "small", 1);
  const used = Number.parseInt(await outputOf(sandbox, "du -sm /.davit"), 10);
  expect(
    Number.parseInt(pod.spec.initContainers[0].resources.limits["ephemeral-storage"], 10),
  ).toBeGreaterThan(100 + used);
});

test("a sandbox's network rules are a NetworkPolicy, which follows it through storage and ends with it", async () => {
  const policies = async () =>
    (
      await kube.list(NetworkPolicies, {
        namespace: rig.namespace,
        labelSelector: "davit.dev/sandbox-egress",
      })
    ).map(({ spec }) => spec);
  const ruled = await rig.create("base", {
    network: { allowOut: ["198.51.100.7/24"], denyOut: ["0.0.0.0/0"] },
  });
  const [policy] = await policies();
  expect(policy.egress).toEqual([{ to: [{ ipBlock: { cidr: "198.51.100.0/24" } }] }]);
  await rig.store(ruled);
  await ruled.connect();
  const labelsOf = async () =>
    (await kube.get(Pods, { namespace: rig.namespace, name: (await rig.view(ruled)).podName }))
      .metadata.labels;
  expect(await labelsOf()).toMatchObject(policy.podSelector.matchLabels);
  expect(await labelsOf()).not.toHaveProperty(["davit.dev/sandbox-internet"]);
  await expect(ruled.updateNetwork({ allowOut: ["10.0.0.1"] })).rejects.toThrow(
    "does not let its sandboxes reach",
  );
  await ruled.updateNetwork({});
  expect(await labelsOf()).toHaveProperty(["davit.dev/sandbox-internet"]);
  await eventuallyPasses(async () => expect(await policies()).toEqual([]));
});
