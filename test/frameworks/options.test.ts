// Preloaded templates, sizes, volumes and ports, with the unmodified npm SDK.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox, Template, Volume } from "e2b";
import { PersistentVolumeClaims } from "../../src/kube/builtin.ts";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { kube, newNamespace, untilHealth } from "../support/cluster.ts";
import { davit as cli } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { podsOf, startEnvoyFor } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

const IMAGE = "localhost/bash:1";
const limited = (image = IMAGE) => ({
  spec: {
    containers: [{ name: "main", image, resources: { limits: { cpu: "100m", memory: "256Mi" } } }],
  },
});

let rig;
beforeAll(async () => {
  rig = await startRig("a folder");
  process.env.E2B_VOLUME_API_URL = rig.connection.apiUrl;
  await rig.pool("base", { warm: 1, volumes: { maxCount: 2 } });
});
afterAll(() => rig.stop());

const server = (text) =>
  Template()
    .fromImage(IMAGE)
    .runCmd(`echo ${text} > /tmp/index.html`)
    .setStartCmd(
      "date +%s > /tmp/began; httpd -f -p 127.0.0.1:8080 -h /tmp",
      "wget -qO- 127.0.0.1:8080",
    );

test("a pool keeps a template restored and started, follows its rebuilds, and stores its sandboxes", async () => {
  const ref = { namespace: rig.namespace, name: "ready" };
  await rig.pool("ready", { warm: 1, preload: "site" });
  await untilHealth(SandboxPools, ref, { state: "stalled", reason: "TemplateNotBuilt" });
  await Template.build(server("one"), "site", rig.connection);
  await untilHealth(SandboxPools, ref);
  const [idle] = await podsOf(rig.namespace, "ready");
  const sandbox = await rig.create("site", { envs: { OWN: "mine" } });
  expect((await rig.view(sandbox)).podName).toBe(idle.metadata.name);
  expect(await rig.davit.visit(sandbox.sandboxId)).toEqual({ status: 200, text: "one" });
  expect(await outputOf(sandbox, "echo $OWN; rm /tmp/began; touch /tmp/own")).toBe("mine\n");
  expect((await sandbox.getInfo()).name).toBe("site");

  await Template.build(server("two"), "site", rig.connection);
  const later = await rig.create("site");
  expect([(await rig.view(later)).poolName, await rig.davit.page(later.sandboxId)]).toEqual([
    "ready",
    "two",
  ]);

  await rig.store(sandbox);
  await sandbox.connect();
  expect(await outputOf(sandbox, "cat /tmp/index.html; ls /tmp/own")).toBe("one\n/tmp/own\n");
  await Promise.all([sandbox.kill(), later.kill()]);
  await kube.delete(SandboxPools, await kube.get(SandboxPools, ref));

  await rig.pool("wrong", { warm: 1, preload: "site", template: limited("localhost/busybox:1") });
  const wrong = { ...ref, name: "wrong" };
  await untilHealth(SandboxPools, wrong, { state: "stalled", reason: "PreloadFailed" });
  await kube.delete(SandboxPools, await kube.get(SandboxPools, wrong));
});

test("a template's size is granted within its pool's bounds, also after storage", async () => {
  const image = "localhost/busybox:1";
  await rig.pool("sized", { template: limited(image), maxSize: { cpu: 1, memory: "600Mi" } });
  const size = { cpuCount: 2, memoryMB: 512 };
  await Template.build(Template().fromImage(image), "large", { ...rig.connection, ...size });
  const sandbox = await rig.create("large");
  const memoryOf = async () => (await sandbox.getMetrics()).at(-1).memTotal / 2 ** 20;
  expect(await sandbox.getInfo()).toMatchObject({ cpuCount: 1, memoryMB: 512 });
  expect(await memoryOf()).toBe(512);

  const connect = (memoryMB) =>
    rig.davit.call("POST", `/sandboxes/${sandbox.sandboxId}/connect`, { memoryMB });
  expect((await connect(601)).body.message).toContain("at most 600 MiB");
  expect((await connect(600)).status).toBe(200);
  await rig.store(sandbox);
  await sandbox.connect();
  expect(await memoryOf()).toBe(600);
  await sandbox.kill();
});

test("a volume is shared, outlives its sandboxes, and is private to its tenant", async () => {
  const volume = await Volume.create("data", rig.connection);
  await volume.makeDir("/a/b", { force: true });
  await volume.writeFile("/a/é x", "first", { mode: 0o640, uid: 1000 });
  expect(await volume.getInfo("/a/é x")).toMatchObject({ size: 5, mode: 0o640, uid: 1000 });
  expect((await volume.list("/", { depth: 2 })).map(({ path }) => path)).toEqual([
    "/a",
    "/a/b",
    "/a/é x",
  ]);
  await volume.updateMetadata("/a/é x", { mode: 0o644 });

  const sandbox = await rig.create("base", { volumeMounts: { "/mnt/data": volume } });
  expect((await sandbox.getInfo()).volumeMounts).toEqual([{ name: "data", path: "/mnt/data" }]);
  await outputOf(sandbox, "cat '/mnt/data/a/é x' > /mnt/data/copy");
  expect(await volume.readFile("/copy")).toBe("first");
  await rig.store(sandbox);
  await expect(Volume.destroy(volume.volumeId, rig.connection)).rejects.toThrow(sandbox.sandboxId);
  await volume.remove("/a");
  await sandbox.connect();
  expect(await outputOf(sandbox, "ls /mnt/data")).toBe("copy\n");
  await sandbox.kill();
  expect([await volume.exists("/copy"), await volume.exists("/a")]).toEqual([true, false]);

  const key = await cli(["sandbox", "key", "create", "-n", await newNamespace("other")]);
  const stranger = { ...rig.connection, apiKey: key.stdout.trim() };
  await eventuallyPasses(async () => expect(await Volume.list(stranger)).toEqual([]));
  await expect(Volume.connect(volume.volumeId, stranger)).rejects.toThrow("not found");
  await expect(Volume.create("data", rig.connection)).rejects.toThrow("exists");
  await expect(rig.create("base", { volumeMounts: { "/m": "none" } })).rejects.toThrow("none");

  expect(await Volume.destroy(volume.volumeId, rig.connection)).toBe(true);
  await expect(volume.readFile("/copy")).rejects.toThrow();
  await eventually(async () => (await kube.list(PersistentVolumeClaims, rig)).length === 0);
});

test("maskRequestHost reaches the sandbox's server, through the gateway and Envoy", async () => {
  const envoy = await startEnvoyFor(rig.davit);
  const network = { maskRequestHost: ["localhost:$", "{PORT}"].join(""), httpsPorts: [8443] };
  const sandbox = await rig.create("base", { network });
  await sandbox.files.write("/tmp/cgi-bin/host", "#!/bin/sh\necho\necho $HTTP_HOST\n");
  await outputOf(sandbox, "chmod +x /tmp/cgi-bin/host; httpd -p 3000 -h /tmp");
  for (const proxy of [rig.davit.listen.gateway, envoy.address]) {
    const headers = { host: sandbox.getHost(3000) };
    const reply = await fetch(`http://${proxy}/cgi-bin/host`, { headers });
    expect(await reply.text()).toBe("localhost:3000\n");
  }
  expect((await Sandbox.getInfo(sandbox.sandboxId, rig.connection)).network).toMatchObject(network);
  await Promise.all([sandbox.kill(), envoy.stop()]);
});
