// Usage over a long history, and the console's size and list.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Namespaces } from "../../src/kube/builtin.ts";
import { instant } from "../../src/lib/clock.ts";
import { FolderStore } from "../../src/objects/folder.ts";
import { newBatchKey, writeBatch } from "../../src/sandbox/history/batches.ts";
import type { HistoryEntry } from "../../src/sandbox/history/entry.ts";
import { launchBrowser } from "../../test/support/browser.ts";
import { installCrds, kube, newNamespace } from "../../test/support/cluster.ts";
import { startConsole } from "../../test/support/console.ts";
import { startSandboxDavit } from "../../test/support/sandbox.ts";
import { memoryBytes } from "../process-usage.ts";
import { millis } from "../sandbox/timing.ts";
import { budget, compare, interleave, type Measure, median, type Row } from "../suite.ts";

const PER_BATCH = 1000;
const ROUNDS = 3;

function entryOf(namespace: string, i: number, at: number): HistoryEntry {
  return {
    sandboxId: crypto.randomUUID(),
    namespace,
    pool: `pool-${i % 7}`,
    key: `key-${i % 11}`,
    metadata: { run: String(i % 100) },
    ...{ startedAt: instant(at - 60_000), endedAt: instant(at), runningSeconds: 60 },
    ...{ status: "Completed", reason: "Completed", message: "Its owner ended it." },
    ...{ cpuSeconds: Math.random(), peakMemory: i, oomKills: 0 },
  };
}

async function usageRows(directory: string): Promise<Row[]> {
  const objects = new FolderStore(directory);
  const written = async (count: number): Promise<string> => {
    const name = await newNamespace("usage");
    const uid = (await kube.get(Namespaces, { name }))?.metadata.uid ?? "";
    for (let done = 0; done < count; done += PER_BATCH) {
      const at = Date.now() - done;
      const entries = Array.from({ length: PER_BATCH }, (_, i) => entryOf(name, done + i, at));
      await writeBatch(objects, newBatchKey(uid, at), entries);
    }
    return name;
  };
  const ask = async (count: number, namespace: string) => {
    await using davit = await startSandboxDavit({ config: { objectStore: { directory } } });
    const ms = await millis(async () => {
      const { body } = await davit.call("GET", `/v1/usage?namespace=${namespace}&by=namespace`);
      if (body.items[0].sandboxes !== count)
        throw new Error(`a wrong total: ${JSON.stringify(body)}`);
    });
    return { ms, mb: memoryBytes(davit.pid, "VmHWM") / 2 ** 20 };
  };
  const [small, large] = [await written(100_000), await written(1_000_000)];
  const { few, many } = await interleave(ROUNDS, {
    few: () => ask(100_000, small),
    many: () => ask(1_000_000, large),
  });
  const row = (name: string, unit: string, field: "ms" | "mb", atMost: number) =>
    compare({
      name,
      unit,
      of: { label: "1,000,000 entries", values: many.map((it) => it[field]) },
      to: { label: "100,000", values: few.map((it) => it[field]) },
      target: { atMost },
    });
  return [
    row("Time of sandbox usage", "ms", "ms", 10),
    row("Peak RSS in sandbox usage", "MB", "mb", 1.25),
  ];
}

/** Types each search, and gives the time until the page has been laid out again. */
const TYPE_SEARCHES = `(async () => {
  const input = document.querySelector("input");
  const times = [];
  for (let i = 0; i < 60; i++) {
    const started = performance.now();
    input.value = ["pool-1", "pool", "run=", "running team"][i % 4];
    input.dispatchEvent(new Event("input"));
    await new Promise(queueMicrotask);
    document.body.offsetHeight;
    times.push(performance.now() - started);
    await new Promise(requestAnimationFrame);
  }
  return times;
})()`;

async function pageRows(): Promise<Row[]> {
  await using served = await startConsole();
  await using browser = await launchBrowser();
  const filterMs = (count: number) => async () => {
    const page = await browser.newPage();
    const json = Array.from({ length: count }, (_, i) => ({
      ...{ sandboxId: crypto.randomUUID(), namespace: "team", poolName: `pool-${i % 2}` },
      ...{
        status: "Running",
        key: "admin",
        claimedAt: instant(Date.now()),
        metadata: { run: `${i}` },
      },
    }));
    await page.route("**/api/sandboxes?*", (route) => route.fulfill({ json }));
    await page.goto(served.link);
    await page.goto(`${served.origin}/#/sandboxes/list`);
    await page.getByRole("searchbox").waitFor();
    const times = await page.evaluate<number[]>(TYPE_SEARCHES);
    await page.close();
    return median(times);
  };
  const { few, many } = await interleave(ROUNDS, { few: filterMs(100), many: filterMs(10_000) });
  let bytes = 0;
  for (const file of ["app.js", "app.css"])
    bytes += (await (await fetch(`${served.origin}/${file}`, { decompress: false })).bytes())
      .length;
  return [
    compare({
      name: "The console's list is filtered",
      unit: "ms",
      of: { label: "10,000 sandboxes", values: many },
      to: { label: "100", values: few },
      target: { atMost: 2 },
    }),
    compare({
      name: "The console's page, compressed",
      unit: "KB",
      of: { label: "davit", values: [bytes / 1000] },
      to: budget(300, 1),
      target: { atMost: 1 },
    }),
  ];
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await installCrds();
  const directory = mkdtempSync(join(tmpdir(), "davit-bench-"));
  try {
    return [...(await usageRows(directory)), ...(await pageRows())];
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
};
