import { expect, test } from "bun:test";
import { Sandbox } from "e2b";
import { PersistentVolumeClaims } from "../../../src/kube/builtin.ts";
import { SandboxPools } from "../../../src/sandbox/kinds.ts";
import { kube, kubectl, newNamespace } from "../../support/cluster.ts";
import { davit, output } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";
import { addressOf, logsOf, restrict, rolledOut, untilEmpty } from "../../support/installed.ts";
import { createPool, restClient, storedKey } from "../../support/sandbox.ts";

const home = "davit-helm";

test("the chart runs sandboxes through Envoy and routers of their own, and its removal keeps them", async () => {
  await restrict(home);
  const values = {
    replicas: 1,
    routerReplicas: 1,
    envoy: { enabled: true, image: "localhost/envoy:1", replicas: 1 },
    objectStoreClaim: "objects",
    config: { controllers: ["sandbox"] },
  };
  await kube.create(PersistentVolumeClaims, {
    metadata: { namespace: home, name: "objects" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  });
  await output(
    ["helm", "install", "davit", "deploy/chart", "-n", home, "--take-ownership", "--values", "-"],
    { stdin: JSON.stringify(values) },
  );
  await rolledOut(home);

  const namespace = await newNamespace("helm");
  const pool = await createPool(namespace, "base", {
    warm: 0,
    snapshots: { contents: "Files", keepPodFor: "0s" },
    template: { spec: { containers: [{ name: "main", image: "localhost/busybox:1" }] } },
  });
  const [api, envoy, apiKey] = await Promise.all([
    addressOf(home, "davit"),
    addressOf(home, "davit-envoy"),
    storedKey(undefined, home),
  ]);
  const client = restClient(api, apiKey);
  await eventually(async () => (await client.call("GET", "/v1/auth/whoami")).status === 200);
  const connect = async () =>
    Sandbox.connect((await client.claim(namespace, "base")).sandboxId, {
      apiUrl: `http://${api}`,
      sandboxUrl: `http://${envoy}`,
      apiKey,
    });
  const [busy, unused] = await Promise.all([connect(), connect()]);
  await eventually(() => busy.isRunning());

  // The leader learns of the open stream only by asking the routers, whom it finds by name.
  const command = await busy.commands.run("until [ -e /tmp/end ]; do sleep 0.2; done; echo done", {
    background: true,
    timeoutMs: 0,
  });
  await client.call("PUT", `/v1/sandboxes/${busy.sandboxId}/timeout`, { timeout: "3s" });
  await client.call("PUT", `/v1/sandboxes/${unused.sandboxId}/timeout`, { timeout: "6s" });
  await eventually(async () => (await client.get(unused.sandboxId)).status === 404);
  await client.call("PUT", `/v1/sandboxes/${busy.sandboxId}/timeout`, { timeout: "0" });
  await busy.files.write("/tmp/end", "");
  expect((await command.wait()).stdout).toBe("done\n");
  await busy.pause();
  await eventually(async () => (await client.get(busy.sandboxId)).body.podName === "");
  expect(await (await busy.connect()).files.exists("/tmp/end")).toBe(true);
  expect((await davit(["doctor", "--davit-namespace", home])).stdout).toMatch(
    /ok +Object store +The Pod/,
  );
  await eventually(
    async () => (await kubectl(["get", "sbs", "-n", namespace, "-o", "name"])) === "",
  );
  expect(await logsOf(home)).not.toMatch(/forbidden/i);

  await output(["helm", "uninstall", "davit", "-n", home]);
  await untilEmpty(home);
  expect((await kube.get(SandboxPools, pool.metadata)).metadata.uid).toBe(pool.metadata.uid);
  expect(await storedKey(undefined, home)).toBe(apiKey);
  await eventually(
    async () => (await davit(["release-finalizers", "--davit-namespace", home])).code === 0,
  );
  await kubectl(["delete", "-n", namespace, "sbp/base", "--timeout=60s"]);
  // Another install would not start beside a sandbox that this one's key has signed.
  await kubectl(["delete", "-n", namespace, "pods", "--all", "--timeout=60s"]);
});
