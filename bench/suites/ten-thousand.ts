// Claims in a pool of 10,000 stand-in Pods beside one of 100. It leaves them behind, and so runs last.

import { inParallel } from "../../src/lib/parallel.ts";
import { installCrds, newNamespace } from "../../test/support/cluster.ts";
import { type SandboxDavit, startSandboxDavit } from "../../test/support/sandbox.ts";
import { GATEWAY, installGateway, useOtherParts } from "../other-parts.ts";
import { cpuMicros, memoryBytes } from "../process-usage.ts";
import { fill, untilIdle } from "../sandbox/stand-in-pods.ts";
import { millis, touch } from "../sandbox/timing.ts";
import { budget, compare, interleave, type Measure, type Row } from "../suite.ts";

const SIZES = { small: 100, large: 10_000 };
const ROUNDS = 5;
const CLAIMS = 100;
/** Writes slow down about once in 1,200, for both sides, so each round must include that. */
const SUSTAINED = 1500;
const SUSTAINED_ROUNDS = 6;
const AT_ONCE = 16;

async function cpuPerClaim(
  davit: SandboxDavit,
  namespace: string,
  size: keyof typeof SIZES,
): Promise<number> {
  const before = cpuMicros(davit.pid);
  for (let i = 0; i < CLAIMS; i++)
    await davit.release((await davit.claim(namespace, size)).sandboxId);
  await untilIdle(namespace, size, SIZES[size]);
  return (cpuMicros(davit.pid) - before) / CLAIMS / 1000;
}

export const measure: Measure = async ({ gate }): Promise<Row[]> => {
  if (gate) return [];
  await installCrds();
  const namespace = await newNamespace("many");
  await installGateway();
  const config = { controllers: undefined, leaderElection: true, workspace: { gateway: GATEWAY } };
  await using leader = await startSandboxDavit({ config });
  await useOtherParts();
  const rounds = async (size: keyof typeof SIZES): Promise<number[]> =>
    (await interleave(ROUNDS + 2, { one: () => cpuPerClaim(leader, namespace, size) })).one.slice(
      2,
    );
  await fill(namespace, "small", SIZES.small);
  const small = await rounds("small");
  const pods = await fill(namespace, "large", SIZES.large);
  const large = await rounds("large");

  await using follower = await startSandboxDavit({ config });
  const indexes = (count: number) => Array.from({ length: count }, (_, i) => i);
  const claimMany = (count: number) =>
    inParallel(indexes(count), AT_ONCE, (i) =>
      (i % 2 ? leader : follower).claim(namespace, "large"),
    );
  const rate = async (work: () => Promise<unknown>) => (1000 * SUSTAINED) / (await millis(work));
  const rates = await interleave(SUSTAINED_ROUNDS, {
    davit: () => rate(() => claimMany(SUSTAINED)),
    bare: () => rate(() => inParallel(pods.slice(0, SUSTAINED), AT_ONCE, touch)),
  });
  await claimMany(SIZES.large - SUSTAINED_ROUNDS * SUSTAINED);
  await untilIdle(namespace, "large", 0);
  return [
    compare({
      name: "CPU of a claim and its release",
      unit: "ms",
      of: { label: "10,000 Pods", values: large },
      to: { label: "100 Pods", values: small },
      target: { atMost: 1.5 },
    }),
    compare({
      name: "Sustained claims, two replicas",
      unit: "a second",
      of: { label: "davit", values: rates.davit },
      to: { label: "bare Pod patches", values: rates.bare },
      target: { atLeast: 0.7 },
    }),
    compare({
      name: "The leader's RSS with 10,000 sandboxes, all parts in use",
      unit: "MB",
      of: { label: "davit", values: [memoryBytes(leader.pid) / 2 ** 20] },
      to: budget(250, 1),
      target: { atMost: 1 },
    }),
  ];
};
