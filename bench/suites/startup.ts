// `davit --version` beside an empty compiled Bun program.
import { rm } from "node:fs/promises";
import { $ } from "bun";
import { compare, interleave, type Measure, median } from "../suite.ts";

const EMPTY = "build/bench/empty";

function millisToRun(command: string[]): number {
  const runs = Array.from({ length: 9 }, () => {
    const started = performance.now();
    if (!Bun.spawnSync(command).success) throw new Error(`${command.join(" ")} failed`);
    return performance.now() - started;
  });
  return median(runs);
}

export const measure: Measure = async ({ gate }) => {
  await Bun.write(`${EMPTY}.ts`, "");
  await $`${process.execPath} build --compile --bytecode --minify ${EMPTY}.ts --outfile ${EMPTY}`.quiet();
  const { davit, empty } = await interleave(gate ? 5 : 11, {
    davit: () => millisToRun(["dist/davit", "--version"]),
    empty: () => millisToRun([EMPTY]),
  });
  await rm(EMPTY);
  return [
    compare({
      name: "davit --version",
      unit: "ms",
      of: { label: "davit", values: davit },
      to: { label: "empty Bun program", values: empty },
      target: { atMost: 3 },
      gate: { atMost: 2.5 },
    }),
  ];
};
