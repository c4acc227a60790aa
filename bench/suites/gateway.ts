// The gateway beside the fastest proxies, on requests that are spread over many sandboxes.
import { certificate } from "../../test/support/certificate.ts";
import { DAVIT } from "../../test/support/command.ts";
import { memoryBytes } from "../process-usage.ts";
import { startFleet } from "../router/fleet.ts";
import { Connections, type Entrance, exchange, requestText } from "../router/http-load.ts";
import { haproxy, LARGE_BYTES, nginxProxy } from "../router/nginx.ts";
import { startOrigin } from "../router/origin.ts";
import {
  cpuPerRequest,
  freePort,
  ON_LOAD_CORE,
  ON_SERVER_CORE,
  type Server,
  Servers,
} from "../router/servers.ts";
import { routingHeaders } from "../router/workload.ts";
import { type Bound, compare, interleave, type Measure, type Row } from "../suite.ts";

const IDLE_STREAMS = 10_000;
const MESSAGE = new Uint8Array(64 * 1024);
const UPGRADE = {
  connection: "Upgrade",
  upgrade: "websocket",
  "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
};

type Door = "plain" | "tls" | "tunnel";
type Proxy = Record<Door, Entrance & Server>;

interface Work {
  readonly name: string;
  readonly door: Door;
  readonly connections: number;
  readonly total: number;
  readonly send: Parameters<Connections["run"]>[1];
  readonly target?: Bound;
  readonly gate?: Bound;
}

export const measure: Measure = async ({ gate }) => {
  await using servers = new Servers();
  await using fleet = await startFleet();
  const { workload } = fleet;
  const { pods } = workload;
  const origin = await startOrigin(servers, pods);
  const echo = await servers.program(
    [...ON_LOAD_CORE, process.execPath, "bench/peers/echo.ts"],
    pods.map(({ ip }) => ip),
  );

  const { cert, key, certFile, keyFile } = certificate();
  const peer = async (command: typeof haproxy): Promise<Proxy> => {
    const ports = { plain: freePort(), tls: freePort(), tunnel: freePort() };
    const files = { certFile, keyFile, bothFile: servers.file("pem", cert + key) };
    const routes = {
      ...ports,
      ...files,
      origin: origin.address,
      echo: `${workload.first.ip}:${echo.port}`,
    };
    const { pids } = await servers.http(
      [...ON_SERVER_CORE, ...command(servers, routes)],
      `http://127.0.0.1:${ports.plain}/`,
      {},
    );
    return {
      plain: { port: ports.plain, pids },
      tls: { port: ports.tls, pids, ca: cert },
      tunnel: { port: ports.tunnel, pids },
    };
  };
  const gateway = async (tls?: object) =>
    (await fleet.startRouter(DAVIT, { tls: { gateway: tls } })).gateway;
  const plain = await gateway();
  const proxies = {
    davit: { plain, tunnel: plain, tls: { ...(await gateway({ certFile, keyFile })), ca: cert } },
    nginx: await peer(nginxProxy),
    HAProxy: await peer(haproxy),
  };

  const upgrades = pods.map(({ id }) =>
    requestText("/", { ...routingHeaders(id, echo.port), ...UPGRADE }),
  );
  const small = { connections: 32, total: 15_000, send: origin.get() };
  const works: Work[] = [
    { ...small, name: "request", door: "plain", target: { atMost: 1.1 }, gate: { atMost: 2.2 } },
    { ...small, name: "request over TLS", door: "tls" },
    {
      name: "1 MB body",
      door: "plain",
      connections: 8,
      total: 600,
      send: origin.get("/large", LARGE_BYTES),
      target: { atMost: 1.2 },
    },
    {
      name: "WebSocket echo of 64 KB",
      door: "tunnel",
      connections: 8,
      total: 4000,
      send: (socket) => exchange(socket, MESSAGE, MESSAGE.length),
      target: { atMost: 1.2 },
    },
  ];

  const rows: Row[] = [];
  for (const work of works.filter((it) => !gate || it.gate)) {
    const run =
      ({ [work.door]: door }: Proxy) =>
      async () => {
        using all = await Connections.open(
          door,
          work.connections,
          work.door === "tunnel" ? upgrades : [],
        );
        return await cpuPerRequest(door, () => all.run(work.total, work.send));
      };
    const runs = {
      davit: run(proxies.davit),
      nginx: run(proxies.nginx),
      HAProxy: run(proxies.HAProxy),
    };
    await interleave(2, runs);
    const cpu = await interleave(gate ? 5 : 7, runs);
    const common = {
      name: `Gateway CPU per ${work.name}`,
      unit: "µs",
      of: { label: "davit", values: cpu.davit },
    };
    rows.push(
      compare({
        ...common,
        to: { label: "nginx", values: cpu.nginx },
        target: work.target,
        gate: work.gate,
      }),
      compare({ ...common, to: { label: "HAProxy", values: cpu.HAProxy } }),
    );
  }
  if (gate) return rows;

  // Fresh processes, since one that has served the loads above has memory to spare. Two of them,
  // since a stream takes two descriptors, and a process may be limited to 20,000.
  const idleBytes = async (start: () => Promise<Entrance & Server>): Promise<number[]> => {
    const [one, other] = [await start(), await start()];
    const held = () => memoryBytes(one.pids[0] ?? 0) + memoryBytes(other.pids[0] ?? 0);
    const before = held();
    using _one = await Connections.open(one, IDLE_STREAMS / 2, upgrades);
    using _other = await Connections.open(other, IDLE_STREAMS / 2, upgrades);
    return [(held() - before) / IDLE_STREAMS];
  };
  const idle = {
    name: "Memory for each of 10,000 idle WebSockets",
    unit: "bytes",
    of: { label: "davit", values: await idleBytes(gateway) },
  };
  for (const [label, command] of Object.entries({ nginx: nginxProxy, HAProxy: haproxy })) {
    const values = await idleBytes(async () => (await peer(command)).tunnel);
    rows.push(compare({ ...idle, to: { label, values } }));
  }
  return rows;
};
