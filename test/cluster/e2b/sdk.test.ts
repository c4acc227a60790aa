// The unmodified SDKs against real Pods, through the gateway and through Envoy.

import { afterAll, describe, expect, test } from "bun:test";
import { RateLimitError, Sandbox } from "e2b";
import { defineSdkSuite } from "../../e2b/suite.ts";
import { apply, installCrds, kubectl, newNamespace } from "../../support/cluster.ts";
import { davit as cli, output, run } from "../../support/command.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  podsOf,
  startEnvoyFor,
  startSandboxDavit,
} from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit();
const envoy = await startEnvoyFor(davit);
const namespace = await newNamespace("sdk");
const apiKey = (await cli(["sandbox", "key", "create", "-n", namespace])).stdout.trim();
await createPool(namespace, "bash", { warm: 2, ...BASH_POOL });
const via = (proxy) => ({
  apiUrl: `http://${davit.listen.api}`,
  sandboxUrl: `http://${proxy}`,
  apiKey,
});
const gateway = via(davit.listen.gateway);
await eventuallyPasses(() => Sandbox.list(gateway).nextItems());

afterAll(async () => {
  await Promise.all([envoy.stop(), davit.stop()]);
  await kubectl(["delete", "sbp,pods", "--all", "-n", namespace, "--wait=false"]);
});

for (const [name, proxy] of [
  ["the gateway", davit.listen.gateway],
  ["Envoy", envoy.address],
]) {
  describe(`through ${name}`, () => {
    const connection = via(proxy);
    defineSdkSuite(() => ({ ...connection, template: "bash" }));

    test("the PyPI SDK", async () => {
      const env = {
        E2B_API_URL: connection.apiUrl,
        E2B_SANDBOX_URL: connection.sandboxUrl,
        E2B_API_KEY: apiKey,
        E2B_TEMPLATE: "bash",
      };
      const { code, stderr } = await run([".tools/python/bin/python", "-B", "test/e2b/suite.py"], {
        env,
      });
      expect([code, stderr]).toEqual([0, expect.stringMatching(/Ran \d\d tests/)]);
    });

    test("user ports are public unless asked otherwise, and a killed sandbox is gone", async () => {
      const open = await Sandbox.create("bash", connection);
      const closed = await Sandbox.create("bash", {
        ...connection,
        network: { allowPublicTraffic: false },
      });
      const statusOf = async (sandbox, headers = {}) =>
        (
          await fetch(connection.sandboxUrl, {
            headers: { host: sandbox.getHost(8080), ...headers },
          })
        ).status;
      for (const sandbox of [open, closed])
        await sandbox.commands.run("echo hi > /tmp/index.html; httpd -p 8080 -h /tmp");
      expect(open.getHost(8080)).toBe(
        `8080-${open.sandboxId}.localhost:${davit.listen.gateway.split(":")[1]}`,
      );
      expect(await statusOf(open)).toBe(200);
      expect(await statusOf(closed)).toBe(403);
      expect(
        await statusOf(closed, { "e2b-traffic-access-token": closed.trafficAccessToken }),
      ).toBe(200);
      await Promise.all([open.kill(), closed.kill()]);
      expect(await open.isRunning()).toBe(false);
      expect(await Sandbox.kill(open.sandboxId, connection)).toBe(false);
    });
  });
}

test.concurrent.each([
  ["the gateway", davit.listen.gateway],
  ["Envoy", envoy.address],
])("a quiet stream through %s outlasts the idle timeout", async (_name, proxy) => {
  const { sandboxId } = await davit.claim(namespace, "bash");
  const sandbox = await Sandbox.connect(sandboxId, via(proxy));
  const command = await sandbox.commands.run("sleep 10; echo done", { background: true });
  await davit.call("PUT", `/v1/sandboxes/${sandboxId}/timeout`, { timeout: "3s" });
  expect((await command.wait()).stdout).toBe("done\n");
  await eventually(async () => (await davit.get(sandboxId)).status === 404);
});

test.concurrent("timeout is a deadline that use does not move, and connect only extends", async () => {
  const sandbox = await Sandbox.create("bash", {
    ...gateway,
    timeoutMs: 600_000,
    envs: { GREETING: "a b\n'c'" },
  });
  expect((await sandbox.commands.run('printf %s "$GREETING"')).stdout).toBe("a b\n'c'");
  const lifeOf = async () => (await sandbox.getInfo()).endAt - Date.now();
  await Sandbox.connect(sandbox.sandboxId, { ...gateway, timeoutMs: 5000 });
  expect(await lifeOf()).toBeGreaterThan(400_000);
  await Sandbox.connect(sandbox.sandboxId, { ...gateway, timeoutMs: 1_200_000 });
  expect(await lifeOf()).toBeGreaterThan(1_000_000);
  await sandbox.setTimeout(2000);
  await eventually(async () => !(await sandbox.isRunning()));
  await expect(sandbox.getInfo()).rejects.toThrow("not found");
});

test.concurrent("list filters by metadata and pages, on old and new routes", async () => {
  const metadata = { "k 1": "a&b=%" };
  const made = [];
  for (let i = 0; i < 3; i++)
    made.push((await Sandbox.create("bash", { ...gateway, metadata })).sandboxId);
  const pages = Sandbox.list({ ...gateway, query: { metadata }, limit: 2 });
  const first = await pages.nextItems();
  expect(pages.hasNext).toBe(true);
  const all = [...first, ...(await pages.nextItems())];
  expect([pages.hasNext, all.map(({ sandboxId }) => sandboxId)]).toEqual([
    false,
    made.toReversed(),
  ]);
  expect(all[0]).toMatchObject({ metadata, templateId: "bash", state: "running" });
  expect(
    await Sandbox.list({ ...gateway, query: { metadata, state: ["paused"] } }).nextItems(),
  ).toEqual([]);

  const old = (method, path, body) =>
    davit.call(method, path, body, { headers: { "agentbox-api-key": apiKey } });
  const created = await old("POST", "/sandboxes", {
    templateID: "bash",
    secure: true,
    autoPause: false,
  });
  expect([created.status, created.body.domain]).toEqual([
    201,
    expect.stringContaining("localhost"),
  ]);
  expect(
    (await old("POST", `/sandboxes/${created.body.sandboxID}/resume`, {})).body.envdAccessToken,
  ).toBe(created.body.envdAccessToken);
  expect((await old("GET", "/sandboxes")).body.map(({ sandboxID }) => sandboxID)).toContain(
    created.body.sandboxID,
  );
  await Promise.all([...made, created.body.sandboxID].map((id) => Sandbox.kill(id, gateway)));
});

test.concurrent("what davit cannot honour is refused by name", async () => {
  await createPool(namespace, "none", {
    warm: 0,
    maxReplicas: 0,
    startupTimeout: "1s",
    ...BASH_POOL,
  });
  const create = (options) => Sandbox.create("none", { ...gateway, ...options });
  await expect(create({ network: { dnsServers: ["192.0.2.1"] } })).rejects.toThrow(
    "network.dnsServers",
  );
  await expect(create({ metadata: { big: "x".repeat(40_000) } })).rejects.toThrow("32 KiB");
  await expect(create({})).rejects.toBeInstanceOf(RateLimitError);
  await expect(Sandbox.create("absent", gateway)).rejects.toThrow("no SandboxPool");
  const storeless = await Sandbox.create("bash", gateway);
  await expect(storeless.createSnapshot()).rejects.toThrow("sets no objectStore");
  expect(await storeless.pause()).toBe(true);
  await storeless.kill();
  expect((await davit.call("POST", "/v2/sandboxes", "{")).body).toEqual({
    code: 400,
    message: "The body is not valid JSON.",
  });
});

test("the example pool runs the agent with no glibc and no bash, also under the restricted level", async () => {
  await apply(namespace, await Bun.file("examples/e2b.yaml").text());
  const sandbox = await Sandbox.create(gateway);
  expect((await sandbox.commands.run("cat /version; touch /.davit/x 2>&1 || true")).stdout).toMatch(
    /^1\n.*Read-only/,
  );
  await kubectl(["delete", "-n", namespace, "sbp/base", "--wait=false"]);
  await sandbox.kill();

  const strict = await newNamespace("strict", {
    "pod-security.kubernetes.io/enforce": "restricted",
  });
  const securityContext = {
    runAsNonRoot: true,
    runAsUser: 4000,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const container = {
    name: "main",
    image: "localhost/busybox:1",
    command: ["sh", "-c"],
    args: ["echo started; exit 3"],
    securityContext,
  };
  await createPool(strict, "locked", { warm: 0, template: { spec: { containers: [container] } } });
  const locked = await Sandbox.create(`${strict}/locked`, { ...gateway, apiKey: davit.key });
  expect((await locked.commands.run("id -u")).stdout).toBe("4000\n");
  expect(await output(["kubectl", "logs", "-n", strict, "-l", "davit.dev/sandbox-id"])).toContain(
    "started",
  );
  await locked.kill();
});

test("a Pod that is recycled in place has none of the last user's processes or variables", async () => {
  await createPool(namespace, "reused", {
    warm: 1,
    maxReplicas: 1,
    recycle: "InPlace",
    ...BASH_POOL,
  });
  const first = await Sandbox.create("reused", { ...gateway, envs: { SECRET: "1" } });
  await first.commands
    .run("echo kept > /tmp/note; sleep 4321", { background: true, timeoutMs: 0 })
    .then((command) => command.disconnect());
  await eventually(() => first.files.exists("/tmp/note"));
  const [{ metadata }] = await podsOf(namespace, "reused");
  await first.kill();
  const second = await Sandbox.create("reused", gateway);
  expect((await podsOf(namespace, "reused"))[0].metadata.uid).toBe(metadata.uid);
  expect(
    (
      await second.commands.run(
        'cat /tmp/note; echo "[$SECRET]"; ps | grep -c "[s]leep 4321" || true',
      )
    ).stdout,
  ).toBe("kept\n[]\n0\n");
  await second.kill();
});

test("agent: Image needs no init container", async () => {
  const container = { name: "main", image: "localhost/davit:dev", args: ["agent"] };
  await createPool(namespace, "baked", {
    warm: 0,
    agent: "Image",
    template: { spec: { containers: [container] } },
  });
  const sandbox = await Sandbox.create("baked", gateway);
  await sandbox.files.write("/tmp/a", "b");
  expect(await sandbox.files.read("/tmp/a")).toBe("b");
  expect((await podsOf(namespace, "baked"))[0].spec.initContainers).toBeUndefined();
  await sandbox.kill();
});

test("a 1 GB file goes in and out while davit's memory stays flat", async () => {
  const sandbox = await Sandbox.create("bash", gateway);
  const { body } = await davit.get(sandbox.sandboxId);
  const url = `${gateway.sandboxUrl}/files?path=/tmp/big`;
  const headers = [
    "-H",
    `E2b-Sandbox-Id: ${sandbox.sandboxId}`,
    "-H",
    "E2b-Sandbox-Port: 49983",
    "-H",
    `X-Access-Token: ${body.accessToken}`,
  ];
  const before = davit.rssMb();
  let peak = before;
  const sampler = setInterval(() => {
    peak = Math.max(peak, davit.rssMb());
  }, 100);
  try {
    const upload =
      'head -c 1073741824 /dev/zero | curl -fsS -X POST -T - -H "Content-Type: application/octet-stream" "$@"';
    await output(["sh", "-c", upload, "sh", ...headers, url]);
    expect(await output(["sh", "-c", 'curl -fsS "$@" | wc -c', "sh", ...headers, url])).toBe(
      "1073741824\n",
    );
  } finally {
    clearInterval(sampler);
  }
  expect(peak - before).toBeLessThan(128);
  await sandbox.kill();
});
