// Routers, Pods and servers on loopback.
import { connect } from "node:net";
import type { RouterSettings, SandboxPod } from "../../../src/router/protocol.ts";
import { startRouters } from "../../../src/router/threads/threads.ts";
import { freePorts } from "../../support/command.ts";

export { certificate } from "../../support/certificate.ts";

export const ADMIN_KEY = "admin-key";
export const CONTROL_KEY = "control-key";
export const TENANT_KEY = "key-of-team-a";
export const OTHER_KEY = "key-of-team-b";

const hash = (key: string) => Bun.CryptoHasher.hash("sha256", key, "hex");
export const KEYS = {
  admin: [hash(ADMIN_KEY)],
  controlPlane: [hash(CONTROL_KEY)],
  tenants: { [hash(TENANT_KEY)]: "team-a", [hash(OTHER_KEY)]: "team-b" },
};

export function pod(id: string, fields: Partial<SandboxPod> = {}): SandboxPod {
  return {
    id,
    namespace: "team-a",
    name: `pod-${id}`,
    uid: `uid-${id}`,
    ip: "127.0.0.1",
    phase: "running",
    signed: true,
    access: "private",
    token: `token-${id}`,
    trafficToken: `traffic-${id}`,
    lastActive: 0,
    ...fields,
  };
}

export function to(id: string, port: number, key = ADMIN_KEY) {
  return { "x-sandbox-id": id, "x-sandbox-port": String(port), "agentbox-api-key": key };
}

export function settings(overrides: Partial<RouterSettings> = {}): RouterSettings {
  // Not port 0: an outgoing connection can take the kernel's choice before the threads listen.
  const [extProc, gateway, controlPlane] = freePorts(3).map((port) => ({
    host: "127.0.0.1",
    port,
  }));
  return {
    threads: 1,
    extProc,
    gateway,
    controlPlane,
    domain: "sandbox.test:8000",
    maxStalenessMs: 600_000,
    drainMs: 1000,
    ...overrides,
  };
}

export async function readyRouters(pods: SandboxPod[], overrides: Partial<RouterSettings> = {}) {
  const errors: object[] = [];
  const record = (fields: object, message: string) => errors.push({ ...fields, message });
  const routers = await startRouters(settings(overrides), {
    info() {},
    warn: record,
    error: record,
  });
  routers.setKeys(KEYS);
  for (const one of pods) routers.setPod(one);
  routers.confirm(Date.now());
  await routers.flush();
  return Object.assign(routers, { errors });
}

export async function until(condition: () => unknown, what = String(condition)) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`);
    await Bun.sleep(10);
  }
}

export const freePort = (): number => freePorts(1)[0];

/** A TCP client that gathers all it receives. */
export function rawClient(port: number) {
  const socket = connect({ host: "127.0.0.1", port, noDelay: true });
  const client = {
    socket,
    text: "",
    closed: false,
    send: (text: string) => socket.write(text, "latin1"),
  };
  socket.on("data", (bytes) => {
    client.text += bytes.toString("latin1");
  });
  socket.on("error", () => {});
  socket.on("close", () => {
    client.closed = true;
  });
  return client;
}

/** Stands for a program in a sandbox. It describes each request, and echoes WebSocket messages. */
export function echoServer(hostname = "127.0.0.1", port = 0, tls = undefined) {
  const held: (() => void)[] = [];
  const server = Bun.serve({
    hostname,
    port,
    tls,
    idleTimeout: 0,
    async fetch(request, self) {
      const headers = Object.fromEntries(request.headers);
      if (headers.upgrade === "websocket" && self.upgrade(request, { data: headers })) return;
      const path = request.url.replace(/^https?:\/\/[^/]*/, "");
      if (path === "/hold") await new Promise<void>((resolve) => held.push(resolve));
      const clientPort = self.requestIP(request)?.port;
      const body = await request.text();
      return Response.json({ method: request.method, path, headers, body, clientPort });
    },
    websocket: {
      open: (socket) => void socket.send(JSON.stringify(socket.data)),
      message: (socket, message) => void socket.send(message),
    },
  });
  const release = () => {
    for (const resolve of held.splice(0)) resolve();
  };
  return { port: server.port as number, held, release, stop: () => server.stop(true) };
}

export function webSocket(port: number, headers: Record<string, string>) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}/socket`, { headers, protocols: ["chat"] });
  const messages: string[] = [];
  socket.onmessage = ({ data }) => messages.push(data);
  return { socket, messages };
}

/** Writes `chunk` until the peer takes no more for a while, and returns how often it did. */
export async function writeUntilStalled(socket, chunk: Buffer, limit: number): Promise<number> {
  for (let sent = 1; sent <= limit; sent++) {
    if (socket.write(chunk)) continue;
    const drained = new Promise((resolve) => socket.once("drain", () => resolve(true)));
    if (!(await Promise.race([drained, Bun.sleep(500)]))) return sent;
  }
  return limit;
}
