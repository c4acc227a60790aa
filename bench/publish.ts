// Puts a run's results into the docs, so that the chart and the table never disagree.
import { chart } from "./chart.ts";
import type { Row } from "./suite.ts";
import { table } from "./table.ts";

const PAGE = "docs/benchmarks.md";
const RESULTS = /(?<=<!-- results.*-->\n)[\s\S]*(?=<!-- end -->)/;

export async function publish(
  rows: readonly Row[],
  { cpu, cores }: { cpu: string | undefined; cores: number },
): Promise<void> {
  const page = await Bun.file(PAGE).text();
  if (!RESULTS.test(page)) throw new Error(`${PAGE} has lost the comments around its results`);
  const results = `\nMeasured on ${cores} cores of ${cpu}, with Bun ${Bun.version}.\n\n${table(rows)}\n\n`;
  await Bun.write(
    PAGE,
    page.replace(RESULTS, () => results),
  );
  await Bun.write("docs/benchmarks.svg", chart(rows));
}
