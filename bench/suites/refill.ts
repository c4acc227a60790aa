// How long an empty pool takes to have ten Pods ready, beside one whose Pods have no agent.

import { Pods } from "../../src/kube/builtin.ts";
import { mountsAgent } from "../../src/sandbox/pool/pod-template.ts";
import { installCrds, kube, kubectl, newNamespace } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import { BASH_POOL, createPool, startSandboxDavit, untilWarm } from "../../test/support/sandbox.ts";
import { millis } from "../sandbox/timing.ts";
import { compare, interleave, type Measure, type Row } from "../suite.ts";

const PODS = 10;
/** A kubelet sees its containers start only at this interval, so a fill ends on one of its ticks. */
const RELIST_MS = 1000;
const [MAIN] = BASH_POOL.template.spec.containers;
const BARE_POOL = {
  agent: "None",
  template: {
    spec: {
      containers: [{ ...MAIN, command: ["sleep", "3600"] }],
      terminationGracePeriodSeconds: 1,
    },
  },
};

const mean = (values: number[]) => values.reduce((sum, it) => sum + it) / values.length;

async function refillRow(agentImageVolume: boolean, rounds: number): Promise<Row> {
  await using _ = await startSandboxDavit({ config: { sandbox: { agentImageVolume } } });
  const namespace = await newNamespace("refill");
  const begun: Record<string, number> = {};
  const fill = (name: string, spec: object) => async () => {
    // The last round ended on a tick too, so the starts are spread evenly over the interval.
    begun[name] = (begun[name] ?? 0) + 1;
    await Bun.sleep((RELIST_MS * begun[name]) / rounds);
    const time = await millis(async () => {
      await createPool(namespace, name, { warm: PODS, ...spec });
      const pods = await untilWarm(namespace, name, PODS);
      if (name === "agent" && pods.some((pod) => mountsAgent(pod) !== agentImageVolume))
        throw new Error("this suite needs a cluster with IMAGE_VOLUMES=true");
    });
    await kubectl(["delete", "sbp", name, "-n", namespace]);
    await eventually(async () => (await kube.list(Pods, { namespace })).length === 0);
    return time;
  };
  const times = await interleave(rounds, {
    agent: fill("agent", BASH_POOL),
    bare: fill("bare", BARE_POOL),
  });
  return compare({
    name: "A pool fills with ten Pods, mean",
    unit: "ms",
    of: { label: `agent ${agentImageVolume ? "mounted" : "copied"}`, values: [mean(times.agent)] },
    to: { label: "no agent", values: [mean(times.bare)] },
    ...(agentImageVolume && { target: { atMost: 1.2 } }),
  });
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await installCrds();
  return [await refillRow(true, 12), await refillRow(false, 4)];
};
