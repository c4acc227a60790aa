// `make chaos`: seeded steps on three instances at once, each under writers that keep a ledger.

import { expect, test } from "bun:test";
import pLimit from "p-limit";
import { table } from "../../src/cli/output.ts";
import { startValkeyRig } from "../support/valkey.ts";
import { type Step, seriesOf } from "./series.ts";
import { SHAPES, startSubject } from "./subject.ts";

const seed = process.env.SEED || String(Math.floor(Math.random() * 1e6));
const steps = Number(process.env.STEPS || 200);
if (!(Number.isInteger(steps) && steps > 0)) throw new Error("STEPS must be a positive integer");
const STEP_LIMIT_MS = 300_000;

interface Result {
  readonly done: string;
  readonly isInterrupted: boolean;
  readonly lost: readonly string[];
}

test(
  `no planned step loses an acknowledged write (SEED=${seed} STEPS=${steps})`,
  async () => {
    console.log(`SEED=${seed}`);
    await using cleanup = new AsyncDisposableStack();
    const rig = cleanup.adopt(await startValkeyRig(), (it) => it.stop());
    const inTurn = pLimit(1);
    const killDavit = async ({ killAfterMs }: Step): Promise<void> => {
      if (killAfterMs !== undefined) await Bun.sleep(killAfterMs).then(() => inTurn(rig.revive));
    };
    const results: Result[] = [];
    const run = async (shape: (typeof SHAPES)[number], index: number): Promise<number> => {
      await using subject = await startSubject(rig, shape);
      const length = Math.ceil((steps - index) / SHAPES.length);
      for (const step of seriesOf(`${seed} ${shape.name}`, length, shape.isCluster)) {
        const [done] = await Promise.all([subject.take(step), killDavit(step)]);
        const lost = (await Promise.all(subject.ledgers.map((it) => it.lost()))).flat();
        const isInterrupted = step.killAfterMs !== undefined;
        results.push({ done, isInterrupted, lost });
        const kill = isInterrupted ? ", and a kill of davit" : "";
        console.log(`${results.length}. ${shape.name}: ${done}${kill}: ${lost.length} lost`);
        await subject.requireDataAtRest();
      }
      return subject.ledgers.reduce((sum, { acknowledged }) => sum + acknowledged, 0);
    };
    const writes = await Promise.all(SHAPES.map(run));

    console.log(`${summary(results)}\n${writes.reduce((a, b) => a + b)} writes were acknowledged.`);
    expect(results).toHaveLength(steps);
    expect(results.filter(({ done, lost }) => done !== "crash" && lost.length > 0)).toEqual([]);
  },
  Math.min(steps * STEP_LIMIT_MS, 2 ** 31 - 1),
);

function summary(results: readonly Result[]): string {
  const rows = [...Map.groupBy(results, ({ done }) => done)].map(([done, its]) => {
    const kills = its.filter(({ isInterrupted }) => isInterrupted);
    return [done, ...[its, kills, its.flatMap(({ lost }) => lost)].map((it) => `${it.length}`)];
  });
  return table([["STEP", "TIMES", "WITH A KILL OF DAVIT", "WRITES LOST"], ...rows.sort()]);
}
