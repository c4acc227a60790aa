// Traefik as the main cluster's Gateway and Ingress controller.
import { openSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { apply, kubectl, STATE } from "./cluster.ts";
import { freePorts } from "./command.ts";
import { eventually } from "./eventually.ts";
import { gatewayOf } from "./gateway-api.ts";

export const GATEWAY = { name: "workspaces", namespace: "default" };

/** With `certificate`, the name of a TLS Secret beside the Gateway, its hosts are on HTTPS. */
export async function startTraefik(certificate?: string) {
  const [web, ...pool] = freePorts(3).sort();
  const log = openSync(join(STATE, "log/traefik.log"), "a");
  const child = Bun.spawn(
    [
      "traefik",
      ...[web, ...pool].map((port) => `--entryPoints.p${port}.address=127.0.0.1:${port}`),
      "--global.checkNewVersion=false",
      "--providers.providersThrottleDuration=100ms",
      "--providers.kubernetesIngress=true",
      "--providers.kubernetesGateway.experimentalChannel=true",
      "--providers.kubernetesGateway.statusAddress.ip=127.0.0.1",
    ],
    { stdio: ["ignore", log, log] },
  );
  await apply(
    GATEWAY.namespace,
    {
      apiVersion: "gateway.networking.k8s.io/v1",
      kind: "GatewayClass",
      metadata: { name: "traefik" },
      spec: { controllerName: "traefik.io/gateway-controller" },
    },
    gatewayOf(GATEWAY.name, [
      {
        name: "web",
        protocol: certificate ? "HTTPS" : "HTTP",
        port: web,
        hostname: "*.ws.test",
        tls: certificate && { certificateRefs: [{ name: certificate }] },
      },
      ...pool.map((port) => ({ name: `tcp-${port}`, protocol: "TCP", port })),
    ]),
  );
  await kubectl([
    "wait",
    "-n",
    GATEWAY.namespace,
    "--for=condition=Programmed",
    "--timeout=90s",
    `gateway/${GATEWAY.name}`,
  ]).catch((error) => {
    child.kill("SIGKILL");
    throw new Error(
      `${error}\n${readFileSync(join(STATE, "log/traefik.log"), "utf8").slice(-2000)}`,
    );
  });
  return { web, pool, stop: () => child.kill("SIGKILL") };
}

/** Asks for / over a bare TCP connection. The Gateway's names stand for loopback. */
export function pageAt(address: string): Promise<string> {
  const { hostname, port } = new URL(address);
  const host = hostname.endsWith("ws.test") ? "127.0.0.1" : hostname.replace(/[[\]]/g, "");
  return eventually(async () => {
    const socket = connect({ host, port: Number(port), signal: AbortSignal.timeout(3000) });
    socket.write(`GET / HTTP/1.0\r\nHost: ${hostname}\r\n\r\n`);
    const reply = Buffer.concat(await Array.fromAsync(socket)).toString();
    if (!/^HTTP\/1.. 200/.test(reply)) throw new Error(reply);
    return reply.split("\r\n\r\n")[1];
  });
}
