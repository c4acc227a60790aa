// A logged-in request to a workspace, beside the gateway's plain one to a sandbox.
import { LINK_PATH, type Site } from "../../src/router/login/protocol.ts";
import { h2load } from "../router/h2load.ts";
import { BODY, nginx } from "../router/nginx.ts";
import { cpuPerRequest, freePort, ON_LOAD_CORE, type Server, Servers } from "../router/servers.ts";
import { makeWorkload, routingHeaders } from "../router/workload.ts";
import { compare, interleave, type Measure } from "../suite.ts";

const OWNER = "dev@example.com";
const hostOf = (i: number) => `dev-${i}.ws.example.com`;

function sitesAt(ip: string, port: number): Site[] {
  return Array.from({ length: 1000 }, (_, i) => ({
    origin: `https://${hostOf(i)}`,
    workspace: { namespace: "team", name: `dev-${i}`, uid: crypto.randomUUID() },
    owners: [{ kind: "User", name: OWNER }],
    siblings: [`https://${hostOf(i)}`],
    state: "running",
    progress: "",
    pods: [{ uid: crypto.randomUUID(), ip, port, isReady: true }],
  }));
}

async function logIn({ port }: Server, host: string): Promise<Record<string, string>> {
  const link = `http://127.0.0.1:${port}${LINK_PATH}?ticket=${OWNER}`;
  const { headers } = await fetch(link, { headers: { host }, redirect: "manual", proxy: false });
  const cookie = `theme=dark; ${headers.get("set-cookie")?.split(";")[0]}`;
  return { ":authority": host, cookie, "sec-fetch-site": "same-origin" };
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await using servers = new Servers();
  const workload = makeWorkload(10_000);
  const { id, ip } = workload.first;
  const [originPort, gatewayPort] = [freePort(), freePort()];
  const origin = `${ip}:${originPort}`;
  await servers.http([...ON_LOAD_CORE, ...nginx(servers, origin)], `http://${origin}/`, {});
  const { pids } = await servers.extProc("davit", workload, String(gatewayPort));
  const login = await servers.program(
    [process.execPath, "bench/router/serve-login.ts"],
    sitesAt(ip, originPort),
  );

  const run = (server: Server, headers: Record<string, string>) => () =>
    cpuPerRequest(server, () =>
      h2load({
        url: `http://127.0.0.1:${server.port}/`,
        options: ["--h1", "-c", "32"],
        replyBytes: BODY.length,
        requests: 24_000,
        headers,
      }),
    );
  const runs = {
    loggedIn: run(login, await logIn(login, hostOf(0))),
    plain: run({ port: gatewayPort, pids }, routingHeaders(id, originPort)),
  };
  await interleave(2, runs);
  const { loggedIn, plain } = await interleave(11, runs);
  return [
    compare({
      name: "CPU per logged-in request, 32 connections",
      unit: "µs",
      of: { label: "a workspace", values: loggedIn },
      to: { label: "the gateway's plain one", values: plain },
      target: { atMost: 1.2 },
    }),
  ];
};
