// The routes, the key and the request that every server in the router's suites is given.
import type { ApiKeys, SandboxPod } from "../../src/router/protocol.ts";
import { newSandboxId } from "../../src/router/table/sandbox-id.ts";
import { externalProcessor } from "./envoy-protos.ts";

export interface Workload {
  readonly pods: readonly SandboxPod[];
  readonly keys: ApiKeys;
}

const sha256 = (text: string) => Bun.CryptoHasher.hash("sha256", text, "hex");

export const KEY = `davit_${sha256("bench").slice(0, 48)}`;
export const SANDBOX_PORT = 8080;

/** All are of one length. */
export function loopbackAddress(i: number): string {
  const octets = [i / 10_000, (i / 100) % 100, i % 100].map((it) => 100 + Math.floor(it));
  return `127.${octets.join(".")}`;
}

export function makeWorkload(routes: number): Workload & { first: SandboxPod } {
  const pods = Array.from(
    { length: routes },
    (_, i): SandboxPod => ({
      id: newSandboxId(),
      namespace: "agents",
      name: `python-${sha256(`name ${i}`).slice(0, 10)}`,
      uid: crypto.randomUUID(),
      ip: loopbackAddress(i),
      phase: "running",
      signed: true,
      access: "private",
      token: sha256(`token ${i}`),
      trafficToken: sha256(`traffic ${i}`),
      lastActive: 0,
    }),
  );
  const keys = { admin: [], controlPlane: [], tenants: { [sha256(KEY)]: "agents" } };
  return { pods, keys, first: pods[0] as SandboxPod };
}

export function routingHeaders(id: string, port: number): Record<string, string> {
  return { "x-sandbox-id": id, "x-sandbox-port": String(port), "agentbox-api-key": KEY };
}

/** A ProcessingRequest with fourteen headers, as Envoy sends for an SDK's call. */
export function requestMessage(id: string): Buffer {
  const headers = Object.entries({
    ":authority": "sandbox.example.com",
    ":path": "/process.Process/Start",
    ":method": "POST",
    ":scheme": "https",
    "user-agent": "e2b-js-sdk/2.62.1",
    accept: "*/*",
    "accept-encoding": "gzip, deflate, br",
    "content-type": "application/connect+json",
    ...routingHeaders(id, SANDBOX_PORT),
    "x-forwarded-for": "192.0.2.17",
    "x-forwarded-proto": "https",
    "x-request-id": "7f0c2d9e-55c1-4c0b-9d52-0b1f6a3e8c44",
  }).map(([key, value]) => ({ key, rawValue: Buffer.from(value) }));
  return externalProcessor.Process.requestSerialize({ requestHeaders: { headers: { headers } } });
}

/** The right answer, encoded by Envoy's own protos. */
export function expectedReply(
  { id, ip }: Pick<SandboxPod, "id" | "ip">,
  port = SANDBOX_PORT,
): Buffer {
  const setHeaders = Object.entries({
    "x-envoy-original-dst-host": `${ip}:${port}`,
    "x-davit-sandbox": id,
  }).map(([key, value]) => ({ header: { key, rawValue: Buffer.from(value) }, appendAction: 2 }));
  const response = { headerMutation: { setHeaders, removeHeaders: ["agentbox-api-key"] } };
  return externalProcessor.Process.responseSerialize({ requestHeaders: { response } });
}
