// Claims in a pool of 10,000 Pods beside one of 100. The API server is real. No node runs these
// Pods: this suite writes their status, as a kubelet would. It leaves them behind, and so runs last.

import { type Pod, Pods } from "../../src/kube/builtin.ts";
import { watch } from "../../src/kube/watch.ts";
import { inParallel } from "../../src/lib/parallel.ts";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { installCrds, kube, newNamespace } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import { createPool, type SandboxDavit, startSandboxDavit } from "../../test/support/sandbox.ts";
import { cpuMicros, memoryBytes } from "../process-usage.ts";
import { millis } from "../sandbox/timing.ts";
import { budget, compare, interleave, type Measure, type Row } from "../suite.ts";

const SIZES = { small: 100, large: 10_000 };
const ROUNDS = 5;
const CLAIMS = 100;
const SUSTAINED = 600;
const AT_ONCE = 16;
const FILL_MS = 900_000;

const POOL = {
  agent: "None",
  recycle: "InPlace",
  template: { spec: { schedulerName: "none", containers: [{ name: "main", image: "none" }] } },
};

function markRunning({ metadata }: Pod): Promise<unknown> {
  const running = {
    name: "main",
    image: "none",
    imageID: "",
    containerID: "none://1",
    ready: true,
  };
  const status = {
    phase: "Running",
    podIP: "127.0.0.1",
    conditions: [{ type: "Ready", status: "True" }],
    containerStatuses: [{ ...running, restartCount: 0, state: { running: {} } }],
  };
  return kube.patch(Pods, metadata, { status }, { subresource: "status" });
}

async function untilIdle(namespace: string, name: string, count: number): Promise<void> {
  const isFull = async () =>
    (await kube.get(SandboxPools, { namespace, name }))?.status?.idleReplicas === count;
  await eventually(isFull, { timeoutMs: FILL_MS, everyMs: 200 });
}

async function fill(namespace: string, name: string, size: number): Promise<Pod["metadata"][]> {
  const made: Pod["metadata"][] = [];
  const over = new AbortController();
  const options = {
    namespace,
    resourceVersion: "0",
    timeoutSeconds: FILL_MS / 1000,
    labelSelector: `davit.dev/sandbox-pool=${name}`,
  };
  const watching = watch(
    kube.within({ signal: over.signal }),
    Pods,
    options,
    ({ type, object }) => {
      if (type !== "ADDED") return;
      made.push(object.metadata);
      markRunning(object).catch(console.error);
    },
  ).catch((error) => over.signal.aborted || Promise.reject(error));
  await createPool(namespace, name, { ...POOL, warm: size, maxReplicas: size });
  await Promise.race([watching, untilIdle(namespace, name, size)]).finally(() => over.abort());
  return made;
}

async function cpuPerClaim(
  davit: SandboxDavit,
  namespace: string,
  size: keyof typeof SIZES,
): Promise<number> {
  const before = cpuMicros(davit.pid);
  for (let i = 0; i < CLAIMS; i++)
    await davit.release((await davit.claim(namespace, size)).sandboxId);
  await untilIdle(namespace, size, SIZES[size]);
  return (cpuMicros(davit.pid) - before) / CLAIMS / 1000;
}

export const measure: Measure = async ({ gate }): Promise<Row[]> => {
  if (gate) return [];
  await installCrds();
  const namespace = await newNamespace("many");
  const config = { controllers: undefined, leaderElection: true };
  await using leader = await startSandboxDavit({ config });
  const rounds = async (size: keyof typeof SIZES): Promise<number[]> =>
    (await interleave(ROUNDS + 2, { one: () => cpuPerClaim(leader, namespace, size) })).one.slice(
      2,
    );
  await fill(namespace, "small", SIZES.small);
  const small = await rounds("small");
  const pods = await fill(namespace, "large", SIZES.large);
  const large = await rounds("large");

  await using follower = await startSandboxDavit({ config });
  const indexes = (count: number) => Array.from({ length: count }, (_, i) => i);
  const claimMany = (count: number) =>
    inParallel(indexes(count), AT_ONCE, (i) =>
      (i % 2 ? leader : follower).claim(namespace, "large"),
    );
  const rate = async (work: () => Promise<unknown>) => (1000 * SUSTAINED) / (await millis(work));
  const touch = (i: number) =>
    kube.patch(Pods, pods[i] as Pod["metadata"], {
      metadata: { labels: { touched: crypto.randomUUID() } },
    });
  const rates = await interleave(ROUNDS, {
    davit: () => rate(() => claimMany(SUSTAINED)),
    bare: () => rate(() => inParallel(indexes(SUSTAINED), AT_ONCE, touch)),
  });
  await claimMany(SIZES.large - ROUNDS * SUSTAINED);
  await untilIdle(namespace, "large", 0);
  return [
    compare({
      name: "CPU of a claim and its release",
      unit: "ms",
      of: { label: "10,000 Pods", values: large },
      to: { label: "100 Pods", values: small },
      target: { atMost: 1.5 },
    }),
    compare({
      name: "Sustained claims, two replicas",
      unit: "a second",
      of: { label: "davit", values: rates.davit },
      to: { label: "bare Pod patches", values: rates.bare },
      target: { atLeast: 0.7 },
    }),
    compare({
      name: "The leader's RSS with 10,000 sandboxes",
      unit: "MB",
      of: { label: "davit", values: [memoryBytes(leader.pid) / 2 ** 20] },
      to: budget(250, 1),
      target: { atMost: 1 },
    }),
  ];
};
