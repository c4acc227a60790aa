// Claims and `Sandbox.create()`, beside what Kubernetes alone takes.

import { readdirSync, readFileSync } from "node:fs";
import { type Pod, Pods } from "../../src/kube/builtin.ts";
import { installCrds, kube, kubectl, newNamespace } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  patchPool,
  type SandboxDavit,
  startSandboxDavit,
  untilWarm,
  WEB_POOL,
} from "../../test/support/sandbox.ts";
import {
  coldStart,
  createReusedPool,
  firstOutputOf,
  firstOutputs,
  millis,
  touch,
} from "../sandbox/timing.ts";
import {
  budget,
  compare,
  interleave,
  type Measure,
  median,
  percentile,
  type Row,
} from "../suite.ts";

const BURST = 30;
const SAMPLES = 200;

async function claimRows(davit: SandboxDavit, namespace: string, rounds: number): Promise<Row[]> {
  const size = 4;
  await createReusedPool(namespace, "claims", size, WEB_POOL);
  const inTurn = async (one: (pod: Pod) => Promise<unknown>): Promise<number> => {
    const times: number[] = [];
    for (const pod of await untilWarm(namespace, "claims", size)) {
      await Bun.sleep(150);
      times.push(await millis(() => one(pod)));
    }
    return median(times);
  };
  const { claim, patch } = await interleave(rounds, {
    async claim() {
      const ids: string[] = [];
      const time = await inTurn(async () =>
        ids.push((await davit.claim(namespace, "claims")).sandboxId),
      );
      await Promise.all(ids.map(davit.release));
      return time;
    },
    patch: () => inTurn(({ metadata }) => touch(metadata)),
  });
  await patchPool(namespace, "claims", { warm: 0 });
  return [
    compare({
      name: "Warm claim, with no agent",
      unit: "ms",
      of: { label: "davit", values: claim },
      to: { label: "one bare Pod patch", values: patch },
      target: { atMost: 1.5 },
      gate: { atMost: 2.3 },
    }),
  ];
}

async function firstOutputRows(davit: SandboxDavit, namespace: string): Promise<Row[]> {
  const { outputs, patches } = await firstOutputs(davit, namespace, SAMPLES);
  const row = (what: string, fraction: number, atMost: number) =>
    compare({
      name: `Sandbox.create() to first output, ${what} of ${SAMPLES}`,
      unit: "ms",
      of: { label: "davit", values: [percentile(outputs, fraction)] },
      to: { label: "the median bare Pod patch", values: [median(patches)] },
      target: { atMost },
    });
  return [row("median", 0.5, 2.5), row("p95", 0.95, 3.5)];
}

async function createRows(davit: SandboxDavit, namespace: string, gate: boolean): Promise<Row[]> {
  const firstOutput = (pool: string) => firstOutputOf(davit, `${namespace}/${pool}`);
  await createPool(namespace, "bash", { warm: 1, ...BASH_POOL });
  const { warm, cold } = await interleave(gate ? 3 : 20, {
    async warm() {
      await untilWarm(namespace, "bash", 1);
      const { sandbox, time } = await firstOutput("bash");
      await sandbox.kill();
      await eventually(async () => (await kube.list(Pods, { namespace })).length === 1);
      await untilWarm(namespace, "bash", 1);
      return time;
    },
    cold: () => coldStart(namespace),
  });
  const speedUp = (name: string, pick: (times: number[]) => number[]): Row =>
    compare({
      name,
      unit: "ms",
      of: { label: "a cold Pod", values: pick(cold) },
      to: { label: "davit", values: pick(warm) },
      target: { atLeast: 20 },
    });
  const rows: Row[] = [
    {
      ...speedUp("Sandbox.create() to first output", (all) => all),
      gate: { atLeast: 12 },
    },
  ];
  if (gate) return rows;
  rows.push(speedUp("Sandbox.create() to first output, p95", (all) => [percentile(all, 0.95)]));

  await patchPool(namespace, "bash", { warm: BURST, maxReplicas: BURST });
  await untilWarm(namespace, "bash", BURST);
  const agents = idleAgentsMb();
  const burst = await millis(() =>
    Promise.all(Array.from({ length: BURST }, () => firstOutput("bash"))),
  );
  return [
    ...rows,
    compare({
      name: `A burst of ${BURST} creates, to the last first output`,
      unit: "ms",
      of: { label: "davit", values: [burst] },
      to: { label: "one cold Pod", values: [median(cold)] },
    }),
    compare({
      name: "An idle agent's private memory",
      unit: "MB",
      of: { label: "davit", values: agents },
      to: budget(25, agents.length),
      target: { atMost: 1 },
    }),
  ];
}

/** Of the injected agents in this cluster's Pods. The pages of their executable can be dropped, and are not counted. */
function idleAgentsMb(): number[] {
  const ours =
    readFileSync(`${process.env.STATE}/cgroups`, "utf8").trim().split("\n")[0]?.split("/").pop() ??
    "";
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
        if (!read("cmdline").endsWith("/.davit/davit\0agent\0") || !read("cgroup").includes(ours))
          return [];
        return [Number(/RssAnon:\s+(\d+)/.exec(read("status"))?.[1]) / 1024];
      } catch {
        // It ended meanwhile.
        return [];
      }
    });
}

export const measure: Measure = async ({ gate }) => {
  await installCrds();
  await using davit = await startSandboxDavit();
  const namespaces = await Promise.all([newNamespace("claims"), newNamespace("creates")]);
  try {
    return [
      ...(await claimRows(davit, namespaces[0], gate ? 5 : 15)),
      ...(gate ? [] : await firstOutputRows(davit, namespaces[0])),
      ...(await createRows(davit, namespaces[1], gate)),
    ];
  } finally {
    for (const namespace of namespaces)
      await kubectl(["delete", "sbp,pods", "--all", "-n", namespace]);
  }
};
