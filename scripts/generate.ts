// Writes the files that derive from the source: bun scripts/generate.ts [--check]
import { chartFiles } from "./generate/chart.ts";
import { dashboardFile } from "./generate/dashboard.ts";
import { referenceFiles } from "./generate/reference.ts";

const files = { ...chartFiles(), ...dashboardFile(), ...referenceFiles() };
const stale: string[] = [];
for (const [path, text] of Object.entries(files)) {
  const file = Bun.file(path);
  if ((await file.exists()) && (await file.text()) === text) continue;
  if (process.argv.includes("--check")) stale.push(path);
  else await Bun.write(path, text);
}
if (stale.length > 0) {
  console.error(`Out of date: ${stale.join(", ")}. Run: make generate`);
  process.exit(1);
}
