// How the router's cost grows with its table.
import { heapStats } from "bun:jsc";
import { RouteTable } from "../../src/router/table/route-table.ts";
import { cpuPerRequest, Servers } from "../router/servers.ts";
import { spreadLoad } from "../router/spread-load.ts";
import { makeWorkload, type Workload } from "../router/workload.ts";
import { budget, compare, interleave, type Measure } from "../suite.ts";

const SHAPE = { connections: 4, streams: 32, requests: 100_000 };

export const measure: Measure = async ({ gate }) => {
  await using servers = new Servers();
  const [small, large] = [makeWorkload(1000), makeWorkload(100_000)];
  const start = async (workload: Workload) => {
    const server = await servers.extProc("davit", workload);
    return () => cpuPerRequest(server, () => spreadLoad(server.port, workload.pods, SHAPE));
  };
  const runs = { small: await start(small), large: await start(large) };
  await interleave(2, runs);
  const cpu = await interleave(gate ? 5 : 11, runs);
  return [
    compare({
      name: "ExtProc CPU per request, spread over all routes",
      unit: "µs",
      of: { label: "100,000 routes", values: cpu.large },
      to: { label: "1,000 routes", values: cpu.small },
      target: { atMost: 1.3 },
      gate: { atMost: 1.8 },
    }),
    compare({
      name: "Router thread's heap per route, 100,000 routes",
      unit: "bytes",
      of: { label: "davit", values: [heapPerRoute(large)] },
      to: budget(1024, 1),
      target: { atMost: 1 },
      gate: { atMost: 1 },
    }),
  ];
};

function heapPerRoute({ pods }: Workload): number {
  const heapSize = () => {
    Bun.gc(true);
    return heapStats().heapSize;
  };
  const text = JSON.stringify(pods);
  const before = heapSize();
  const table = tableFrom(text);
  return (heapSize() - before) / table.size;
}

/** From text, so that the table shares no string with the workload. */
function tableFrom(text: string): RouteTable {
  const table = new RouteTable();
  for (const pod of JSON.parse(text) as Workload["pods"]) table.apply({ kind: "pod", pod }, 0);
  return table;
}
