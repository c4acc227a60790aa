// This build beside the first release. Two builds of one program differ little from machine to
// machine, so these gates can stand close to today's ratios. docs/benchmarks.md says how close.

import { join } from "node:path";
import { POD_UID_VARIABLE, PUBLIC_KEY_VARIABLE } from "../../src/agent/contract.ts";
import { installCrds, newNamespace } from "../../test/support/cluster.ts";
import { DAVIT, ROOT } from "../../test/support/command.ts";
import { startSandboxDavit } from "../../test/support/sandbox.ts";
import { memoryBytes } from "../process-usage.ts";
import { type Fleet, SANDBOXES, startFleet } from "../router/fleet.ts";
import { Connections } from "../router/http-load.ts";
import { startOrigin } from "../router/origin.ts";
import { cpuPerRequest, Servers } from "../router/servers.ts";
import { spreadLoad } from "../router/spread-load.ts";
import { firstOutputs } from "../sandbox/timing.ts";
import { compare, interleave, type Measure, median, type Row, untilPassed } from "../suite.ts";

const RELEASED = join(ROOT, "build/released/root/usr/local/bin/davit");
const WARM_UP_ROUNDS = 8;
const ROUNDS = 40;

type Router = Awaited<ReturnType<Fleet["startRouter"]>>;

interface Work {
  readonly name: string;
  cpuOf(router: Router): Promise<number>;
}

async function cpuRow(fleet: Fleet, { name, cpuOf }: Work): Promise<Row> {
  const [current, released] = await Promise.all([
    fleet.startRouter(DAVIT),
    fleet.startRouter(RELEASED),
  ]);
  const runs = { current: () => cpuOf(current), released: () => cpuOf(released) };
  await interleave(WARM_UP_ROUNDS, runs);
  const cpu = await interleave(ROUNDS, runs);
  await Promise.all([current.davit.stop("SIGKILL"), released.davit.stop("SIGKILL")]);
  return compare({
    name,
    unit: "µs",
    of: { label: "davit", values: cpu.current },
    to: { label: "the first release", values: cpu.released },
    gate: { atMost: 1.12 },
  });
}

/** Each version leads in turn, with its own agent. */
async function firstOutputRow(): Promise<Row> {
  const inPatches = async (binary: string, agentImage: string): Promise<number> => {
    const config = { sandbox: { agentImage } };
    await using davit = await startSandboxDavit({ command: [binary], config });
    const { outputs, patches } = await firstOutputs(davit, await newNamespace("first"), 60);
    return median(outputs) / median(patches);
  };
  return compare({
    name: "Sandbox.create() to first output, median of 60",
    unit: "bare Pod patches",
    of: { label: "davit", values: [await inPatches(DAVIT, "localhost/davit:dev")] },
    to: { label: "the first release", values: [await inPatches(RELEASED, "localhost/released:1")] },
    gate: { atMost: 1.4 },
  });
}

/** Its anonymous memory, in MB, a second after it listens. */
async function idleAgent(binary: string): Promise<number> {
  const env = {
    [PUBLIC_KEY_VARIABLE]: Buffer.alloc(32, 1).toString("base64url"),
    [POD_UID_VARIABLE]: "none",
  };
  const command = [binary, "agent", "--host", "127.0.0.1", "--port", "0"];
  await using agent = Bun.spawn(command, { env, stderr: "pipe" });
  if ((await agent.stderr.getReader().read()).done) throw new Error("the agent did not start");
  await Bun.sleep(1000);
  return memoryBytes(agent.pid, "RssAnon") / 2 ** 20;
}

async function idleAgentRow(): Promise<Row> {
  const many = (binary: string) => Promise.all(Array.from({ length: 25 }, () => idleAgent(binary)));
  return compare({
    name: "An idle agent's private memory",
    unit: "MB",
    of: { label: "davit", values: await many(DAVIT) },
    to: { label: "the first release", values: await many(RELEASED) },
    target: { atMost: 1 },
    gate: { atMost: 1.12 },
  });
}

async function routerRows(): Promise<Row[]> {
  await using servers = new Servers();
  await using fleet = await startFleet();
  const { pods } = fleet.workload;
  const get = (await startOrigin(servers, pods)).get();
  const works: Work[] = [
    {
      name: "Gateway CPU per request",
      async cpuOf({ gateway }) {
        using all = await Connections.open(gateway, 32);
        return await cpuPerRequest(gateway, () => all.run(4000, get));
      },
    },
    {
      name: `ExtProc CPU per request, 4 x 32 streams, ${SANDBOXES} sandboxes`,
      cpuOf: ({ extProc }) =>
        cpuPerRequest(extProc, () =>
          spreadLoad(extProc.port, pods, { connections: 4, streams: 32, requests: 20_000 }),
        ),
    },
  ];
  const rows: Row[] = [];
  for (const work of works) rows.push(await untilPassed(() => cpuRow(fleet, work)));
  return rows;
}

export const measure: Measure = async () => {
  await installCrds();
  return [await idleAgentRow(), await untilPassed(firstOutputRow), ...(await routerRows())];
};
