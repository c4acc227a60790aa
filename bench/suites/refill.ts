// How long an empty pool takes to have ten Pods ready, beside one whose Pods have no agent.

import { Pods } from "../../src/kube/builtin.ts";
import { mountsAgent } from "../../src/sandbox/pool/pod-template.ts";
import { installCrds, kube, kubectl, newNamespace } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import { BASH_POOL, createPool, startSandboxDavit, untilWarm } from "../../test/support/sandbox.ts";
import { millis } from "../sandbox/timing.ts";
import { compare, interleave, type Measure, type Row } from "../suite.ts";

const PODS = 10;
const ROUNDS = 7;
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

async function refillRow(agentImageVolume: boolean): Promise<Row> {
  await using _ = await startSandboxDavit({ config: { sandbox: { agentImageVolume } } });
  const namespace = await newNamespace("refill");
  const fill = (name: string, spec: object) => async () => {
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
  const times = await interleave(ROUNDS, {
    agent: fill("agent", BASH_POOL),
    bare: fill("bare", BARE_POOL),
  });
  return compare({
    name: "A pool fills with ten Pods",
    unit: "ms",
    of: { label: `agent ${agentImageVolume ? "mounted" : "copied"}`, values: times.agent },
    to: { label: "no agent", values: times.bare },
    ...(agentImageVolume && { target: { atMost: 1.2 } }),
  });
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await installCrds();
  return [await refillRow(true), await refillRow(false)];
};
