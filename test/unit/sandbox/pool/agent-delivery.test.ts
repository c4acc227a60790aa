import { expect, test } from "bun:test";
import { Pods } from "../../../../src/kube/builtin.ts";
import { ApiError } from "../../../../src/kube/transport.ts";
import { instant } from "../../../../src/lib/clock.ts";
import { mountsAgent } from "../../../../src/sandbox/pool/pod-template.ts";
import { poolRevisionOf } from "../../../../src/sandbox/store/pods.ts";
import { setUp } from "../replica.ts";

async function fill({ onDryRun = (_request, run) => run(), settings = {} } = {}) {
  const it = await setUp({ warm: 1 });
  const replica = await it.replica({ settings });
  replica.client.intercept = (request, run) =>
    request.query?.dryRun ? onDryRun(request, run) : run();
  await replica.lead();
  await it.clock.advance(200);
  const pods = () => it.pods("davit.dev/sandbox-pool=web");
  return {
    ...it,
    pods,
    mounts: async () => (await pods()).map(mountsAgent),
    async report(main, conditions = []) {
      const [{ metadata }] = await pods();
      const containerStatuses = [{ name: "main", ...main }];
      await it.kube.patch(Pods, metadata, { status: { containerStatuses, conditions } });
      await it.clock.advance(500);
    },
  };
}

test("where the API server admits an image volume, it takes the installer's place", async () => {
  using it = await fill();
  const [{ spec }] = await it.pods();
  expect(spec.initContainers).toEqual([]);
  expect(spec.volumes).toEqual([
    { name: "davit-agent", image: { reference: "localhost/davit:dev" } },
  ]);
});

test.each([
  [
    "the API server drops the volume",
    { onDryRun: () => Response.json({ metadata: {}, spec: {} }) },
  ],
  ["a policy refuses it", { onDryRun: () => Promise.reject(new ApiError(403, "Forbidden", "no")) }],
  ["the config says so", { settings: { agentImageVolume: false } }],
])("the agent is copied if %s", async (_, options) => {
  using it = await fill(options);
  expect(await it.mounts()).toEqual([false]);
  expect((await it.pods())[0].spec.initContainers).toHaveLength(1);
});

test.each([
  ["a runtime without image volumes", { state: { waiting: { reason: "CreateContainerError" } } }],
  ["an image of another layout", { lastState: { terminated: { reason: "StartError" } } }],
])("after %s, the Pod is replaced by one that copies", async (_, main) => {
  using it = await fill();
  const revision = async () => poolRevisionOf((await it.pods())[0]);
  const before = await revision();
  await it.report(main);
  expect([await it.mounts(), await revision()]).toEqual([[false], before]);
});

test.each([
  ["ContainerCreating", [false]],
  ["ImagePullBackOff", [true]],
])("a Pod in %s past the startup timeout leaves mounts of %j", async (reason, mounts) => {
  using it = await fill();
  const scheduled = { type: "PodScheduled", lastTransitionTime: instant(it.clock.now()) };
  await it.report({ state: { waiting: { reason } } }, [scheduled]);
  await it.clock.advance(110_000);
  expect(await it.mounts()).toEqual([true]);
  await it.clock.advance(15_000);
  expect(await it.mounts()).toEqual(mounts);
});
