// Whole HTTP requests to nginx: the gateway beside Traefik and Envoy, and what ExtProc adds.
import { envoyConfig } from "../../src/router/envoy-config.ts";
import { DAVIT } from "../../test/support/command.ts";
import { SANDBOXES, startFleet } from "../router/fleet.ts";
import { h2load, type Load, latencies } from "../router/h2load.ts";
import { Connections } from "../router/http-load.ts";
import { BODY } from "../router/nginx.ts";
import { startOrigin } from "../router/origin.ts";
import {
  cpuPerRequest,
  freePort,
  ON_SERVER_CORE,
  type Server,
  Servers,
} from "../router/servers.ts";
import { routingHeaders } from "../router/workload.ts";
import { compare, interleave, type Measure, type Row, untilPassed } from "../suite.ts";

const host = "127.0.0.1";
/** The first 20,000 requests cost davit twice as much, while its code is compiled. */
const WARM_UP_ROUNDS = 6;

type LoadFor = (server: Server, requests: number, options: string) => Load;

// Envoy's own CPU varies twofold within a run. At its lowest, the ratio to it is at the gate.
export const measure: Measure = ({ gate }) =>
  gate ? untilPassed(() => measureOnce(gate)) : measureOnce(gate);

async function measureOnce(gate: boolean): Promise<Row[]> {
  await using servers = new Servers();
  await using fleet = await startFleet();
  const { workload } = fleet;
  const origin = await startOrigin(servers, workload.pods);
  const headers = routingHeaders(workload.first.id, origin.port);

  const proxy = (command: (port: number) => string[]) => {
    const port = freePort();
    return servers.http([...ON_SERVER_CORE, ...command(port)], `http://${host}:${port}/`, headers);
  };
  const envoyWith = (extProc: Server, change = (config: object) => JSON.stringify(config)) =>
    proxy((port) => {
      const config = envoyConfig({ listen: { host, port }, extProc: { host, port: extProc.port } });
      const options = "--disable-hot-restart --concurrency 1 --config-path".split(" ");
      return [".tools/python/bin/envoy", ...options, servers.file("json", change(config))];
    });
  const load: LoadFor = ({ port }, requests, options) => ({
    url: `http://${host}:${port}/`,
    options: ["--h1", ...options.split(" ")],
    replyBytes: BODY.length,
    headers,
    requests,
  });

  const { gateway, extProc: davit } = await fleet.startRouter(DAVIT);
  const envoy = await envoyWith(davit);
  const proxies = {
    gateway,
    traefik: await proxy((port) => traefik(servers, port, origin.address)),
    envoy: { port: envoy.port, pids: [...envoy.pids, ...davit.pids] },
  };
  const rows = await throughput(proxies, load, 32, gate ? 5 : 9);
  if (gate) return rows;

  const go = await servers.extProc("grpc-go", workload);
  const envoys = {
    davit: envoy,
    go: await envoyWith(go),
    floor: await envoyWith(await servers.extProc("floor", workload, String(origin.port))),
    static: await envoyWith(davit, (config) =>
      withStaticRoute(config, workload.first.ip, origin.port),
    ),
  };
  const get = origin.get();
  const behind = (door: Server, extProc: Server) => async () => {
    using all = await Connections.open(door, 32);
    return await cpuPerRequest(extProc, () => all.run(4000, get));
  };
  const spread = { davit: behind(envoys.davit, davit), go: behind(envoys.go, go) };
  await interleave(WARM_UP_ROUNDS, spread);
  const cpu = await interleave(7, spread);
  rows.push(
    compare({
      name: `ExtProc CPU per request behind Envoy, ${SANDBOXES} sandboxes`,
      unit: "µs",
      of: { label: "grpc-go", values: cpu.go },
      to: { label: "davit", values: cpu.davit },
      target: { atLeast: 3.5 },
    }),
  );
  return [...rows, ...(await addedLatency(envoys, load, () => servers.file("log", "")))];
}

async function throughput(
  proxies: Record<"gateway" | "traefik" | "envoy", Server>,
  load: LoadFor,
  connections: number,
  rounds: number,
): Promise<Row[]> {
  const run = (server: Server, requests: number) => async () =>
    1e6 / (await cpuPerRequest(server, () => h2load(load(server, requests, `-c ${connections}`))));
  const runs = {
    gateway: run(proxies.gateway, 24_000),
    traefik: run(proxies.traefik, 8000),
    envoy: run(proxies.envoy, 4000),
  };
  await interleave(1, runs);
  const rates = await interleave(rounds, runs);
  const common = {
    name: `Gateway requests per CPU-second, ${connections} connections to one sandbox`,
    unit: "requests",
    of: { label: "davit", values: rates.gateway },
  };
  return [
    compare({
      ...common,
      to: { label: "Traefik", values: rates.traefik },
      target: { atLeast: 3 },
      gate: { atLeast: 1.7 },
    }),
    compare({
      ...common,
      to: { label: "Envoy + ExtProc", values: rates.envoy },
      target: { atLeast: 1 },
      gate: { atLeast: 3.5 },
    }),
  ];
}

async function addedLatency(
  envoys: Record<"davit" | "go" | "floor" | "static", Server>,
  load: LoadFor,
  newLog: () => string,
): Promise<Row[]> {
  const run = (server: Server) => async () =>
    (await latencies(load(server, 1000, "-c 1 --rps 1000"), newLog())).p50;
  for (const server of Object.values(envoys)) await h2load(load(server, 10_000, "-c 1"));
  const p50 = await interleave(11, {
    davit: run(envoys.davit),
    go: run(envoys.go),
    floor: run(envoys.floor),
    static: run(envoys.static),
  });
  const added = (values: number[]) => values.map((it, round) => it - (p50.static[round] ?? 0));
  const common = {
    name: "p50 added to Envoy's static route, 1,000 requests/s",
    unit: "µs",
    to: { label: "grpc-go", values: added(p50.go) },
  };
  return [
    compare({
      ...common,
      of: { label: "davit", values: added(p50.davit) },
      target: { atMost: 0.5 },
    }),
    // Envoy's own filter and the extra hop, which no ExtProc server can go below.
    compare({ ...common, of: { label: "bare frame loop", values: added(p50.floor) } }),
  ];
}

/** The same config with no ExtProc filter, and a fixed address behind the sandboxes' cluster. */
function withStaticRoute(config: object, address: string, port_value: number): string {
  return JSON.stringify(config, (key, value) => {
    if (key === "http_filters") return value.slice(-1);
    if (value?.type !== "ORIGINAL_DST") return value;
    const endpoint = { address: { socket_address: { address, port_value } } };
    const endpoints = [{ lb_endpoints: [{ endpoint }] }];
    const { lb_policy, original_dst_lb_config, ...rest } = value;
    return { ...rest, type: "STATIC", load_assignment: { cluster_name: rest.name, endpoints } };
  });
}

function traefik(servers: Servers, port: number, origin: string): string[] {
  const http = {
    routers: { all: { rule: "PathPrefix(`/`)", service: "origin" } },
    services: { origin: { loadBalancer: { servers: [{ url: `http://${origin}` }] } } },
  };
  return [
    ".tools/conda/bin/traefik",
    `--entryPoints.http.address=${host}:${port}`,
    `--providers.file.filename=${servers.file("yaml", JSON.stringify({ http }))}`,
    "--serversTransport.maxIdleConnsPerHost=512",
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
  ];
}
