// This build beside the first release. Two builds of one program differ little from machine to
// machine, so these gates can stand a tenth above today's ratios, and a loss of 20% fails them.

import { join } from "node:path";
import { DAVIT, ROOT } from "../../test/support/command.ts";
import { type Fleet, SANDBOXES, startFleet } from "../router/fleet.ts";
import { Connections } from "../router/http-load.ts";
import { startOrigin } from "../router/origin.ts";
import { cpuPerRequest, Servers } from "../router/servers.ts";
import { spreadLoad } from "../router/spread-load.ts";
import { compare, failsGate, interleave, type Measure, type Row } from "../suite.ts";

const RELEASED = join(ROOT, "build/released/root/usr/local/bin/davit");
const WARM_UP_ROUNDS = 8;
const ROUNDS = 40;
/** A process can be slow for all its life, by what was compiled when. A real loss shows in each. */
const ATTEMPTS = 3;

type Router = Awaited<ReturnType<Fleet["startRouter"]>>;

interface Work {
  readonly name: string;
  cpuOf(router: Router): Promise<number>;
}

async function rowOf(fleet: Fleet, { name, cpuOf }: Work, attempt = 1): Promise<Row> {
  const [current, released] = await Promise.all([
    fleet.startRouter(DAVIT),
    fleet.startRouter(RELEASED),
  ]);
  const runs = { current: () => cpuOf(current), released: () => cpuOf(released) };
  await interleave(WARM_UP_ROUNDS, runs);
  const cpu = await interleave(ROUNDS, runs);
  await Promise.all([current.davit.stop("SIGKILL"), released.davit.stop("SIGKILL")]);
  const row = compare({
    name,
    unit: "µs",
    of: { label: "davit", values: cpu.current },
    to: { label: "the first release", values: cpu.released },
    gate: { atMost: 1.12 },
  });
  const isLast = !failsGate(row) || attempt === ATTEMPTS;
  return isLast ? row : rowOf(fleet, { name, cpuOf }, attempt + 1);
}

export const measure: Measure = async () => {
  await using servers = new Servers();
  await using fleet = await startFleet();
  const { pods } = fleet.workload;
  const get = (await startOrigin(servers, pods)).get();
  return [
    await rowOf(fleet, {
      name: "Gateway CPU per request",
      async cpuOf({ gateway }) {
        using all = await Connections.open(gateway, 32);
        return await cpuPerRequest(gateway, () => all.run(4000, get));
      },
    }),
    await rowOf(fleet, {
      name: `ExtProc CPU per request, 4 x 32 streams, ${SANDBOXES} sandboxes`,
      cpuOf: ({ extProc }) =>
        cpuPerRequest(extProc, () =>
          spreadLoad(extProc.port, pods, { connections: 4, streams: 32, requests: 20_000 }),
        ),
    }),
  ];
};
