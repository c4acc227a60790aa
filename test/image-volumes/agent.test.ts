// The agent as an image volume. The runtime of node1 has them, and that of node2 does not.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox } from "e2b";
import { mountsAgent } from "../../src/sandbox/pool/pod-template.ts";
import { BASH_POOL, untilWarm } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

let rig;
beforeAll(async () => {
  rig = await startRig("a folder");
});
afterAll(() => rig.stop());

async function warmPodOn(node, pool, more = {}) {
  const spec = { ...BASH_POOL.template.spec, nodeSelector: { "kubernetes.io/hostname": node } };
  await rig.pool(pool, { warm: 1, template: { spec: { ...spec, ...more } } });
  return (await untilWarm(rig.namespace, pool, 1))[0];
}

test("a mounted agent runs commands, is read-only, and stays out of stored files", async () => {
  const pod = await warmPodOn("node1", "mounts");
  expect([mountsAgent(pod), pod.spec.initContainers]).toEqual([true, undefined]);
  const sandbox = await rig.create("mounts");
  expect(await outputOf(sandbox, "touch /.davit/x 2>&1; echo kept >/tmp/note")).toContain(
    "Read-only",
  );
  await rig.store(sandbox);
  const [key] = await rig.keys();
  expect((await rig.read(key)).length).toBeLessThan(100_000);
  const resumed = await Sandbox.connect(sandbox.sandboxId, rig.connection);
  expect(await outputOf(resumed, "cat /tmp/note")).toBe("kept\n");
});

test("a Pod that is not root can run it", async () => {
  const pod = await warmPodOn("node1", "plain", { securityContext: { runAsUser: 4321 } });
  expect(mountsAgent(pod)).toBe(true);
  expect(await outputOf(await rig.create("plain"), "id -u")).toBe("4321\n");
});

test("on a runtime without image volumes, the pool copies the agent", async () => {
  expect(mountsAgent(await warmPodOn("node2", "copies"))).toBe(false);
  expect(await outputOf(await rig.create("copies"), "echo hi")).toBe("hi\n");
});
