// What davit adds to a chain of starts, how planning grows, and what it writes at rest.
import { Deployments } from "../../src/kube/builtin.ts";
import { Informers } from "../../src/kube/informers.ts";
import { healthOf } from "../../src/runtime/controller/conditions.ts";
import { Stacks, stackSpec } from "../../src/stack/kind.ts";
import { Observed } from "../../src/workloads/observed.ts";
import { render } from "../../src/workloads/render/render.ts";
import { changesOf } from "../../src/workloads/rollout/changes.ts";
import { installCrds, kube, newNamespace } from "../../test/support/cluster.ts";
import { startDavit } from "../../test/support/davit.ts";
import { eventually } from "../../test/support/eventually.ts";
import { httpd, outputOf, registryOf } from "../../test/support/workloads.ts";
import { budget, compare, interleave, type Measure } from "../suite.ts";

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

/** A workload's own time runs from when its Deployment appears to when that is available. */
async function startChain() {
  const namespace = await newNamespace("bench-stack");
  const stop = new AbortController();
  const informers = new Informers(kube, console);
  const deployments = informers.watch(Deployments, { namespace }, stop.signal);
  const stacks = informers.watch(Stacks, { namespace }, stop.signal);
  await Promise.all([deployments.whenSynced(), stacks.whenSynced()]);
  let own = 0;
  let readyAt: number | undefined;
  deployments.subscribe((next, previous) => {
    if (next && !previous) own -= performance.now();
    if (next?.status?.availableReplicas && !previous?.status?.availableReplicas)
      own += performance.now();
  }, stop.signal);
  stacks.subscribe((next) => {
    if (healthOf(next?.status?.conditions)?.state === "ready") readyAt ??= performance.now();
  }, stop.signal);
  const started = performance.now();
  const spec = stackSpec.parse(graph(5, (i) => i - 1));
  const stack = await kube.create(Stacks, { metadata: { namespace, name: "chain" }, spec });
  const isUp = () => deployments.list().every(({ status }) => status?.availableReplicas);
  const total = (await eventually(() => isUp() && readyAt, { timeoutMs: 180_000 })) - started;
  stop.abort();
  return { stack, total, own };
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
