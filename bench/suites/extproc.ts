// The whole ExtProc path, from socket to socket, beside plain servers that do the same work.
import { PATHS } from "../../src/router/extproc/services.ts";
import { grpcFrame } from "../router/frames.ts";
import { h2load, type Load, latencies } from "../router/h2load.ts";
import { cpuPerRequest, type Server, Servers } from "../router/servers.ts";
import { spreadLoad } from "../router/spread-load.ts";
import { expectedReply, makeWorkload, requestMessage } from "../router/workload.ts";
import { compare, interleave, type Measure, type Row } from "../suite.ts";

type LoadFor = (server: Server, requests: number, shape: string) => Load;
type Contenders = Record<"davit" | "floor" | "go" | "js", Server>;

export const measure: Measure = async ({ gate }) => {
  await using servers = new Servers();
  const workload = makeWorkload(10_000);
  const contenders = {
    davit: await servers.extProc("davit", workload),
    floor: await servers.extProc("floor", workload),
    go: await servers.extProc("grpc-go", workload),
    js: await servers.extProc("grpc-js", workload),
  };
  // h2load checks only the size of replies, so each server first has its content checked.
  for (const server of Object.values(contenders)) {
    const pods = server === contenders.floor ? [workload.first] : workload.pods;
    await spreadLoad(server.port, pods, { connections: 1, streams: 8, requests: 1000 });
  }

  const body = servers.file("bin", grpcFrame(requestMessage(workload.first.id)));
  const replyBytes = grpcFrame(expectedReply(workload.first)).length;
  const load: LoadFor = ({ port }, requests, shape) => ({
    url: `http://127.0.0.1:${port}${PATHS[0]}`,
    headers: { "content-type": "application/grpc", te: "trailers" },
    options: [...shape.split(" "), "--data", body],
    requests,
    replyBytes,
  });
  const rounds = gate ? 5 : 11;
  return [
    ...(await saturated(contenders, load, rounds)),
    ...(gate ? [] : [await differing(contenders, workload)]),
    ...(await oneInFlight(contenders, load, rounds, () => servers.file("log", ""))),
  ];
};

async function saturated(contenders: Contenders, load: LoadFor, rounds: number): Promise<Row[]> {
  const run = (server: Server, requests: number) => () =>
    cpuPerRequest(server, () => h2load(load(server, requests, "-c 4 -m 32")));
  const runs = {
    davit: run(contenders.davit, 100_000),
    floor: run(contenders.floor, 100_000),
    go: run(contenders.go, 25_000),
    js: run(contenders.js, 6000),
  };
  await interleave(2, runs);
  const cpu = await interleave(rounds, runs);
  const davit = { label: "davit", values: cpu.davit };
  const common = {
    name: "ExtProc CPU per request, 4 x 32 streams, one request repeated",
    unit: "µs",
  };
  return [
    compare({
      ...common,
      of: { label: "grpc-js", values: cpu.js },
      to: davit,
      target: { atLeast: 20 },
      gate: { atLeast: 14 },
    }),
    compare({
      ...common,
      of: { label: "grpc-go", values: cpu.go },
      to: davit,
      target: { atLeast: 7 },
      gate: { atLeast: 4.5 },
    }),
    compare({
      ...common,
      of: davit,
      to: { label: "bare frame loop", values: cpu.floor },
      target: { atMost: 2 },
      gate: { atMost: 4.5 },
    }),
  ];
}

async function differing(
  { davit, floor }: Contenders,
  { pods, first }: ReturnType<typeof makeWorkload>,
): Promise<Row> {
  const shape = { connections: 4, streams: 32, requests: 60_000 };
  const runs = {
    davit: () => cpuPerRequest(davit, () => spreadLoad(davit.port, pods, shape)),
    // It reads no request, so one costs it the same as any other.
    floor: () => cpuPerRequest(floor, () => spreadLoad(floor.port, [first], shape)),
  };
  await interleave(1, runs);
  const cpu = await interleave(7, runs);
  return compare({
    name: "ExtProc CPU per request, 4 x 32 streams, 10,000 sandboxes",
    unit: "µs",
    of: { label: "davit", values: cpu.davit },
    to: { label: "bare frame loop", values: cpu.floor },
    target: { atMost: 2.5 },
  });
}

async function oneInFlight(
  contenders: Contenders,
  load: LoadFor,
  rounds: number,
  newLog: () => string,
): Promise<Row[]> {
  const requests = 4000;
  const run = (server: Server) => async () => {
    let latency = { p50: 0, p99: 0 };
    const cpu = await cpuPerRequest(server, async () => {
      latency = await latencies(load(server, requests, "-c 1 -m 1"), newLog());
      return requests;
    });
    return { cpu, ...latency };
  };
  const runs = { davit: run(contenders.davit), go: run(contenders.go) };
  await interleave(2, runs);
  const { davit, go } = await interleave(rounds, runs);
  const row = (what: string, field: "cpu" | "p50" | "p99", atLeast: number) =>
    compare({
      name: `ExtProc ${what}, one in flight`,
      unit: "µs",
      of: { label: "grpc-go", values: go.map((it) => it[field]) },
      to: { label: "davit", values: davit.map((it) => it[field]) },
      target: { atLeast },
    });
  return [
    { ...row("CPU per request", "cpu", 2), gate: { atLeast: 1.5 } },
    row("p50", "p50", 1),
    row("p99", "p99", 1),
  ];
}
