import { Sandbox } from "e2b";
import { type Pod, Pods } from "../../src/kube/builtin.ts";
import { exec } from "../../src/kube/exec.ts";
import { isPodReady } from "../../src/kube/pod-status.ts";
import { watch } from "../../src/kube/watch.ts";
import { kube, kubectl } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  podsOf,
  type SandboxDavit,
  untilWarm,
} from "../../test/support/sandbox.ts";

const REST_MS = 100;

export async function millis(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** The same image with no agent: create, wait on a watch, and exec. */
export async function coldStart(namespace: string): Promise<number> {
  const metadata = { namespace, name: `cold-${crypto.randomUUID().slice(0, 8)}` };
  let created: Pod | undefined;
  const time = await millis(async () => {
    created = await kube.create(Pods, {
      metadata,
      spec: { ...BASH_POOL.template.spec, automountServiceAccountToken: false },
    });
    const ready = new AbortController();
    const options = {
      namespace,
      fieldSelector: `metadata.name=${metadata.name}`,
      resourceVersion: created.metadata.resourceVersion,
      timeoutSeconds: 120,
    };
    await watch(kube.within({ signal: ready.signal }), Pods, options, ({ object }) => {
      if (isPodReady(object)) ready.abort();
    }).catch((error) => ready.signal.aborted || Promise.reject(error));
    const session = await exec(kube, metadata, {
      command: ["bash", "-l", "-c", "echo hi"],
      onOutput: () => undefined,
    });
    if ((await session.exited) !== 0) throw new Error("the cold Pod's command failed");
  });
  if (created) await kube.delete(Pods, created);
  await eventually(async () => !(await kube.get(Pods, metadata)));
  return time;
}

export async function firstOutputOf({ listen, key }: SandboxDavit, template: string) {
  const connection = {
    apiUrl: `http://${listen.api}`,
    sandboxUrl: `http://${listen.gateway}`,
    apiKey: key,
  };
  const started = performance.now();
  const sandbox = await Sandbox.create(template, connection);
  if ((await sandbox.commands.run("echo hi")).stdout !== "hi\n") throw new Error("wrong output");
  return { sandbox, time: performance.now() - started };
}

export function touch(metadata: Pod["metadata"]): Promise<unknown> {
  return kube.patch(Pods, metadata, { metadata: { labels: { touched: crypto.randomUUID() } } });
}

/** A pool at its cap, whose Pods are reused, so that no refill competes for the two cores. */
export function createReusedPool(namespace: string, name: string, size: number, spec: object) {
  return createPool(namespace, name, {
    warm: size,
    maxReplicas: size,
    recycle: "InPlace",
    ...spec,
  });
}

/** With the default agent, and bare patches in between. */
export async function firstOutputs(davit: SandboxDavit, namespace: string, samples: number) {
  const size = 4;
  await createReusedPool(namespace, "reused", size, BASH_POOL);
  const [outputs, patches] = [[], []] as [number[], number[]];
  while (outputs.length < samples) {
    const sandboxes: Sandbox[] = [];
    const pods = await untilWarm(namespace, "reused", size);
    for (const { metadata } of pods) {
      await Bun.sleep(REST_MS);
      patches.push(await millis(() => touch(metadata)));
    }
    for (const _ of pods) {
      await Bun.sleep(REST_MS);
      const { sandbox, time } = await firstOutputOf(davit, `${namespace}/reused`);
      sandboxes.push(sandbox);
      outputs.push(time);
    }
    await Promise.all(sandboxes.map((sandbox) => sandbox.kill()));
  }
  await kubectl(["delete", "sbp", "reused", "-n", namespace]);
  await eventually(async () => (await podsOf(namespace, "reused")).length === 0);
  return { outputs, patches };
}
