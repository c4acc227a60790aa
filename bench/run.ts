// bun bench/run.ts [--gate] [suite…]
// Runs the suites in bench/suites/, prints one table and writes build/bench.json. A full run of
// every suite also rewrites the chart and the results in docs/benchmarks.md.
import { availableParallelism, cpus, release } from "node:os";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { Glob } from "bun";
import { publish } from "./publish.ts";
import { failsGate, type Measure, type Row } from "./suite.ts";
import { table } from "./table.ts";

process.chdir(join(import.meta.dir, ".."));
const { values: flags, positionals: asked } = parseArgs({
  options: { gate: { type: "boolean", default: false } },
  allowPositionals: true,
});

const known = [...new Glob("bench/suites/*.ts").scanSync()].map((it) => basename(it, ".ts")).sort();
const unknown = asked.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no suite "${unknown}". The suites are: ${known.join(", ")}`);
  process.exit(1);
}

const rows: Row[] = [];
const broken = new Map<string, unknown>();
const isLast = (name: string): number => Number(name === "ten-thousand");
for (const name of (asked.length > 0 ? asked : known).toSorted((a, b) => isLast(a) - isLast(b))) {
  const started = performance.now();
  console.error(`==> ${name}`);
  try {
    const suite: { measure: Measure } = await import(`./suites/${name}.ts`);
    rows.push(...(await suite.measure({ gate: flags.gate })));
  } catch (error) {
    console.error(error);
    broken.set(name, error);
  }
  console.error(`    ${Math.round((performance.now() - started) / 1000)} s`);
}

const machine = { cpu: cpus()[0]?.model, cores: availableParallelism(), kernel: release() };
const report = { date: new Date(), bun: Bun.version, machine, gate: flags.gate, rows };
await Bun.write("build/bench.json", `${JSON.stringify(report, null, 2)}\n`);
if (!flags.gate && asked.length === 0 && broken.size === 0) await publish(rows, machine);

console.log(table(rows));
// Last, since a CI service may keep only the end.
const failed = flags.gate ? rows.filter(failsGate) : [];
if (failed.length > 0) console.error(`These fail the gate:\n${table(failed)}`);
for (const [name, error] of broken) console.error(`The suite "${name}" did not finish: ${error}`);
process.exit(broken.size > 0 || failed.length > 0 ? 1 : 0);
