// Template builds beside their first run, and a cell beside Jupyter's own client.

import { Sandbox } from "@e2b/code-interpreter";
import { Template } from "e2b";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { untilHealth } from "../../test/support/cluster.ts";
import { output } from "../../test/support/command.ts";
import { untilWarm } from "../../test/support/sandbox.ts";
import { startRig } from "../../test/support/sandbox-rig.ts";
import { millis } from "../sandbox/timing.ts";
import { compare, interleave, type Measure, median, type Row } from "../suite.ts";

type Rig = Awaited<ReturnType<typeof startRig>>;

const IMAGE = "localhost/python:3";
const ROUNDS = 5;
const CELLS = 200;
const SETTLE_MS = 500;
const POOL = { warm: 1, template: { spec: { containers: [{ name: "main", image: IMAGE }] } } };

/** Runs in the sandbox, so Jupyter's client has no network to cross, and ours has the gateway. */
const JUPYTER = `
import statistics, time
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel()
times = []
for _ in range(${CELLS}):
    started = time.perf_counter()
    client.execute_interactive("1 + 1", output_hook=lambda message: None)
    times.append(time.perf_counter() - started)
manager.shutdown_kernel(now=True)
print(statistics.median(times) * 1000)`;

async function buildRows(rig: Rig): Promise<Row[]> {
  const settled = (work: () => Promise<unknown>) =>
    untilWarm(rig.namespace, "python", 1).then(() => millis(work));
  const [first, again] = [[], []] as [number[], number[]];
  for (let round = 0; round < ROUNDS; round++) {
    const template = Template()
      .fromImage(IMAGE)
      .setEnvs({ ROUND: `${round}` })
      .runCmd("python -m venv env");
    for (const times of [first, again])
      times.push(await settled(() => Template.build(template, "env", rig.connection)));
  }
  const pools = ["python"];
  async function create(name: string): Promise<number> {
    for (const name of pools)
      await untilHealth(SandboxPools, { namespace: rig.namespace, name }, { reason: "Ready" });
    await Bun.sleep(SETTLE_MS);
    const started = performance.now();
    const sandbox = await rig.create(name);
    const ms = performance.now() - started;
    await sandbox.kill();
    // Until the pool's status shows that this Pod has gone.
    await Bun.sleep(SETTLE_MS);
    return ms;
  }
  const restored = await interleave(ROUNDS, {
    built: () => create("env"),
    plain: () => create("python"),
  });
  await rig.pool("preloaded", { ...POOL, preload: "env" });
  pools.push("preloaded");
  const kept = await interleave(2 * ROUNDS + 1, {
    built: () => create("env"),
    plain: () => create("python"),
  });
  return [
    compare({
      name: "Template build with a virtual environment",
      unit: "ms",
      of: { label: "the first", values: first },
      to: { label: "an unchanged rebuild", values: again },
      target: { atLeast: 10 },
    }),
    compare({
      name: "Create from that template",
      unit: "ms",
      of: { label: "restored at the claim", values: restored.built },
      to: { label: "a warm claim", values: restored.plain },
    }),
    compare({
      name: "Create from that template",
      unit: "ms",
      of: { label: "preloaded", values: kept.built },
      to: { label: "a warm claim", values: kept.plain },
      target: { atMost: 1.2 },
    }),
  ];
}

async function cellRow(rig: Rig): Promise<Row> {
  const sandbox = await Sandbox.create("python", rig.connection);
  await sandbox.files.write("jupyter_cells.py", JUPYTER);
  await untilWarm(rig.namespace, "python", 1);
  const { davit, jupyter } = await interleave(ROUNDS, {
    async davit() {
      const times: number[] = [];
      while (times.length < CELLS) times.push(await millis(() => sandbox.runCode("1 + 1")));
      return median(times);
    },
    jupyter: async () => Number((await sandbox.commands.run("python jupyter_cells.py")).stdout),
  });
  return compare({
    name: "A cell's round trip",
    unit: "ms",
    of: { label: "the SDK, through the gateway", values: davit },
    to: { label: "jupyter_client, in the sandbox", values: jupyter },
    target: { atMost: 1 },
  });
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await output([
    "scripts/cluster.sh",
    "load",
    (await output(["scripts/cluster/images.sh", "python"])).trim(),
  ]);
  const rig = await startRig("a folder");
  try {
    await rig.pool("python", POOL);
    return [...(await buildRows(rig)), await cellRow(rig)];
  } finally {
    await rig.stop();
  }
};
