// What davit adds to a chain of starts, how planning grows, and what it writes at rest.
import { Deployments } from "../../src/kube/builtin.ts";
import { Informers } from "../../src/kube/informers.ts";
import type { KubeObject, Resource } from "../../src/kube/resource.ts";
import { healthOf } from "../../src/runtime/controller/conditions.ts";
import { Stacks, stackSpec } from "../../src/stack/kind.ts";
import { endOf, Jobs } from "../../src/workloads/jobs.ts";
import { Observed } from "../../src/workloads/observed.ts";
import { render } from "../../src/workloads/render/render.ts";
import { changesOf } from "../../src/workloads/rollout/changes.ts";
import { installCrds, kube, newNamespace } from "../../test/support/cluster.ts";
import { DAVIT, output } from "../../test/support/command.ts";
import { startDavit } from "../../test/support/davit.ts";
import { eventually } from "../../test/support/eventually.ts";
import { httpd, outputOf, registryOf } from "../../test/support/workloads.ts";
import { budget, compare, interleave, type Measure, type Row } from "../suite.ts";

/** Each workload reads an output of the one that `parentOf` gives. */
function graph(size: number, parentOf: (i: number) => number) {
  const workloads = Array.from({ length: size }, (_, i) => [
    `w${i}`,
    { ...httpd(), environment: i > 0 ? { UP: outputOf(`w${parentOf(i)}`, "endpoint") } : {} },
  ]);
  return {
    workloads: registryOf(Object.fromEntries(workloads)),
    podDefaults: { terminationGracePeriodSeconds: 0 },
  };
}

/** Both sizes do the same amount of work in a round, so both meet the garbage collector alike. */
function millisToPlan(size: number): number {
  const written = graph(size, (i) => i >> 1);
  const owner = { kind: Stacks.kind, metadata: { namespace: "bench", name: "bench" } };
  const [seen, repeats] = [new Observed(), 1000 / size];
  const started = performance.now();
  for (let i = 0; i < repeats; i++)
    changesOf(render(stackSpec.parse(written), { owner, namespace: "bench" }, seen), seen, {
      owner,
      strangers: seen,
    });
  return (performance.now() - started) / repeats;
}

/** Sums each workload's own time: from when its Deployment or Job appears to when that is done. */
async function watchStarts(namespace: string, signal: AbortSignal) {
  const informers = new Informers(kube, console);
  const times = new Map<string, { from: number; to?: number }>();
  async function follow<T extends KubeObject>(kind: Resource<T>, isDone: (it: T) => unknown) {
    const informer = informers.watch(kind, { namespace }, signal);
    informer.subscribe((it) => {
      if (!it) return;
      const time = times.get(it.metadata.uid) ?? { from: performance.now() };
      if (isDone(it)) time.to ??= performance.now();
      times.set(it.metadata.uid, time);
    }, signal);
    await informer.whenSynced();
  }
  await Promise.all([
    follow(Deployments, ({ status }) => status?.availableReplicas),
    follow(Jobs, (job) => endOf(job) === "Complete"),
  ]);
  const sum = () =>
    [...times.values()].reduce((all, { from, to = Number.NaN }) => all + to - from, 0);
  return () => eventually(sum);
}

async function startChain() {
  const namespace = await newNamespace("bench-stack");
  const stop = new AbortController();
  const ownTime = await watchStarts(namespace, stop.signal);
  const stacks = new Informers(kube, console).watch(Stacks, { namespace }, stop.signal);
  await stacks.whenSynced();
  let readyAt: number | undefined;
  stacks.subscribe((next) => {
    if (healthOf(next?.status?.conditions)?.state === "ready") readyAt ??= performance.now();
  }, stop.signal);
  const started = performance.now();
  const spec = stackSpec.parse(graph(5, (i) => i - 1));
  const stack = await kube.create(Stacks, { metadata: { namespace, name: "chain" }, spec });
  const total = (await eventually(() => readyAt, { timeoutMs: 180_000 })) - started;
  const own = await ownTime();
  stop.abort();
  return { stack, total, own };
}

/** The whole command, on the example: a database, then a job, then a web server. */
async function startCompose() {
  const namespace = await newNamespace("bench-compose");
  const stack = (...args: string[]) =>
    output([DAVIT, "stack", ...args, "examples/compose/compose.yaml", "-n", namespace]);
  const stop = new AbortController();
  const ownTime = await watchStarts(namespace, stop.signal);
  const started = performance.now();
  await stack("up");
  const total = performance.now() - started;
  const own = await ownTime();
  stop.abort();
  await stack("destroy", "--yes");
  return { total, own };
}

async function composeRow(config: Record<string, unknown>): Promise<Row> {
  await using _davit = await startDavit({ config });
  const { starts } = await interleave(5, { starts: startCompose });
  return compare({
    name: "A compose file of three services is up",
    unit: "ms",
    of: { label: "davit", values: starts.map(({ total }) => total) },
    to: { label: "their own start times", values: starts.map(({ own }) => own) },
    target: { atMost: 1.2 },
  });
}

export const measure: Measure = async ({ gate }) => {
  const plans = { small: () => millisToPlan(100), large: () => millisToPlan(1000) };
  await interleave(1, plans);
  const planning = await interleave(gate ? 5 : 15, plans);

  await installCrds();
  const config = { controllers: ["stack"] };
  const chains = [];
  const writes = [];
  for (let round = 0; round < (gate ? 1 : 5); round++) {
    await using _davit = await startDavit({ config });
    const chain = await startChain();
    // A second process remembers nothing, so it has to compare every object.
    await using fresh = await startDavit({ config });
    await eventually(async () => (await fresh.metric("controller_runtime_reconcile_total")) > 0);
    writes.push(await fresh.writes());
    chains.push(chain);
    await kube.delete(Stacks, chain.stack);
    await eventually(async () => !(await kube.get(Stacks, chain.stack.metadata)));
  }
  return [
    compare({
      name: "A chain of five workloads is ready",
      unit: "ms",
      of: { label: "davit", values: chains.map(({ total }) => total) },
      to: { label: "their own start times", values: chains.map(({ own }) => own) },
      target: { atMost: 1.2 },
      gate: { atMost: 1.5 },
    }),
    ...(gate ? [] : [await composeRow(config)]),
    compare({
      name: "Planning a stack",
      unit: "ms",
      of: { label: "1,000 workloads", values: planning.large },
      to: { label: "100 workloads", values: planning.small },
      target: { atMost: 11 },
      gate: { atMost: 20 },
    }),
    compare({
      name: "Writes for a stack at rest",
      unit: "writes",
      of: { label: "davit", values: writes },
      to: budget(1, writes.length),
      target: { atMost: 0 },
      gate: { atMost: 0 },
    }),
  ];
};
