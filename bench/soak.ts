// `make soak MINUTES=20`: churn in all five parts, with the leader's use of resources over time.
import { table } from "../src/cli/output.ts";
import { CHURN_CONFIG, prepareChurn } from "../test/support/churn.ts";
import { installCrds } from "../test/support/cluster.ts";
import { startDavit } from "../test/support/davit.ts";
import { storedKey } from "../test/support/sandbox.ts";
import { memoryBytes } from "./process-usage.ts";
import { median } from "./suite.ts";

const SAMPLES = 40;
/** The last quarter may be this much above the second, which has left the warm-up behind. */
const ALLOWED_GROWTH = { anonymousMb: 10, rssMb: 15, descriptors: 10, queueDepth: 10 };

const minutes = Number(process.env.MINUTES || 20);
if (!(minutes > 0)) throw new Error("MINUTES must be a positive number");
await installCrds();
await using davit = await startDavit({ config: CHURN_CONFIG });
const churn = await prepareChurn(() => [davit], await storedKey());

const samples: (typeof ALLOWED_GROWTH)[] = [];
const names = Object.keys(ALLOWED_GROWTH) as (keyof typeof ALLOWED_GROWTH)[];
console.log(["minute", ...names].join("\t"));
const { claims, writes } = await churn.under(async () => {
  for (let i = 1; i <= SAMPLES; i++) {
    await Bun.sleep((minutes * 60_000) / SAMPLES);
    const sample = {
      anonymousMb: memoryBytes(davit.pid, "RssAnon") / 2 ** 20,
      rssMb: davit.rssMb(),
      descriptors: await davit.metric("process_open_fds"),
      queueDepth: await davit.metric("workqueue_depth"),
    };
    samples.push(sample);
    console.log(
      [((i * minutes) / SAMPLES).toFixed(1), ...names.map((name) => sample[name].toFixed(0))].join(
        "\t",
      ),
    );
  }
}, minutes * 66_000);

const inQuarter = (quarter: number, name: (typeof names)[number]): number =>
  median(
    samples
      .slice(((quarter - 1) * SAMPLES) / 4, (quarter * SAMPLES) / 4)
      .map((sample) => sample[name]),
  );
const grown = names.filter(
  (name) => inQuarter(4, name) - inQuarter(2, name) > ALLOWED_GROWTH[name],
);
const rows = names.map((name) => [
  name,
  inQuarter(2, name).toFixed(0),
  inQuarter(4, name).toFixed(0),
  grown.includes(name) ? "GROWS" : "steady",
]);
console.log(`\n${table([["", "SECOND QUARTER", "LAST QUARTER", ""], ...rows])}`);
console.log(`\n${claims} claims and ${writes} Valkey writes. Everything converged.`);
process.exitCode = grown.length > 0 ? 1 : 0;
