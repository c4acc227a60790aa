// One suite for both ways in: the built-in gateway, and real Envoy with our config and ExtProc.
import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { envoyConfig } from "../../../src/router/envoy-config.ts";
import { newSandboxId } from "../../../src/router/table/sandbox-id.ts";
import { startEnvoy } from "../../support/envoy.ts";
import { head, UPGRADE } from "./gateway/wire.ts";
import * as rig from "./rig.ts";

const { pod, to, until } = rig;
setDefaultTimeout(90_000);

describe.each(["gateway", "envoy"])("through %s", (proxy) => {
  let routers: Awaited<ReturnType<typeof rig.readyRouters>>;
  let app: ReturnType<typeof rig.echoServer>;
  let envoy: Awaited<ReturnType<typeof startEnvoy>> | undefined;
  let port: number;

  const get = (path: string, headers = {}, init = {}) =>
    fetch(`http://127.0.0.1:${port}${path}`, { headers, ...init });
  const seen = async (...args: Parameters<typeof get>) => (await get(...args)).json();

  beforeAll(async () => {
    app = rig.echoServer();
    const pods = ["one", "socket", "bystander"].map((id) => pod(id));
    const extProc = { host: "127.0.0.1", port: rig.freePort(), tls: rig.certificate() };
    routers = await rig.readyRouters([...pods, pod("open", { access: "public" })], { extProc });
    port = proxy === "gateway" ? routers.ports.gateway : rig.freePort();
    if (proxy === "gateway") return;
    const tls = { caFile: rig.certificate().certFile, serverName: "localhost" };
    envoy = await startEnvoy(
      envoyConfig({
        listen: { host: "127.0.0.1", port, trustedHops: 1 },
        extProc: { host: "127.0.0.1", port: routers.ports.extProc, tls },
      }),
    );
    await until(() => get("/").then(Boolean, () => false));
  });

  afterAll(async () => {
    await envoy?.stop();
    await routers.drain();
    app.stop();
    expect(routers.errors).toEqual([]);
  });

  test("a request arrives whole, without its key", async () => {
    const headers = { ...to("one", app.port), "x-api-key": rig.TENANT_KEY, "x-mine": "kept" };
    const request = await seen("/a/b?c=%2F", headers, { method: "POST", body: "hello" });
    expect(request).toMatchObject({ method: "POST", path: "/a/b?c=%2F", body: "hello" });
    expect(request.headers).toMatchObject({ "x-mine": "kept", "x-forwarded-proto": "http" });
    expect(JSON.stringify(request)).not.toMatch(/admin-key|key-of-team/);
  });

  test("an offer of TLS is served, and a balancer is believed about the protocol", async () => {
    const client = rig.rawClient(port);
    const lines = "Connection: Upgrade\r\nUpgrade: TLS/1.2\r\nX-Forwarded-Proto: https\r\n";
    client.send(head(app.port, "GET /", lines));
    await until(() => client.text.includes("}"));
    client.socket.destroy();
    expect(client.text).toMatch(/^HTTP\/1.1 200.*"x-forwarded-proto":"https"/s);
  });

  test("the host and path forms work", async () => {
    expect((await seen("/x", { host: `${app.port}-open.sandbox.test` })).path).toBe("/x");
    const request = await seen(`/sandboxes/one/${app.port}/x?y`, { "x-access-token": "token-one" });
    expect(request.path).toBe("/x?y");
    expect(request.headers["x-access-token"]).toBeUndefined();
  });

  test.each(["plain", "TLS"])("in the path form, a %s response is confined", async (kind) => {
    let cookies = [];
    await using origin = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      tls: kind === "TLS" ? rig.certificate() : undefined,
      fetch(request, self) {
        const headers = new Headers({ "service-worker-allowed": "/", "clear-site-data": '"*"' });
        for (const [given] of cookies) headers.append("set-cookie", given);
        if (!self.upgrade(request, { headers })) return Response.json(request.headers, { headers });
      },
      websocket: { message() {} },
    });
    const id = `confined-${origin.port}`;
    const ingress = { httpsPorts: kind === "TLS" ? [origin.port] : [] };
    routers.setPod(pod(id, { access: "public", ingress }));
    await routers.flush();
    const own = `/sandboxes/${id}/${origin.port}`;
    cookies = [
      ["a=1; Domain=sandbox.test; path=/; HttpOnly", `a=1; HttpOnly; Path=${own}/`],
      ["b=2", `b=2; Path=${own}/`],
      ["path=/c; PATH = /app ;DOMAIN;Path=relative;Path", `path=/c; Path=${own}/app`],
      [`d=4; Path=/; Path=${own}`, `d=4; Path=${own}`],
      [`e=5; Path=${own}0; Pathway=1`, `e=5; Pathway=1; Path=${own}${own}0`],
    ];

    const response = await get(`${own}/x`);
    expect(response.headers.getSetCookie()).toEqual(cookies.map(([, sent]) => sent));
    expect(response.headers.get("content-security-policy")).toMatch(/^sandbox (?!.*same-origin)/);
    expect([...response.headers.keys()].join()).not.toMatch(/service-worker|site-data/);
    expect(await response.text()).not.toContain("/sandboxes/");

    const client = rig.rawClient(port);
    const key = `Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ${btoa("sixteen letters.")}\r\n`;
    client.send(`GET ${own}/ HTTP/1.1\r\nHost: h\r\n${UPGRADE}${key}\r\n`);
    await until(() => client.text.includes("\r\n\r\n"));
    client.socket.destroy();
    expect(client.text).toMatch(new RegExp(`^HTTP/1.1 101.*b=2; Path=${own}/`, "s"));

    // In another form, the same path is the sandbox's own business.
    const { headers } = await get(`${own}/x`, to(id, origin.port));
    expect(headers.getSetCookie()).toEqual(cookies.map(([given]) => given));
    expect(headers.has("content-security-policy")).toBe(false);
  });

  test("on the agent's port, a key is exchanged for the sandbox's token", async () => {
    // The port is fixed, so each run takes a loopback address of its own.
    const ip = `127.77.${(process.pid >> 7) % 256}.${1 + (process.pid % 128)}`;
    const agent = rig.echoServer(ip, 49983);
    routers.setPod(pod("agent", { ip }));
    await routers.flush();
    const { headers } = await seen("/envs", { ...to("agent", 49983), "x-access-token": "stale" });
    expect([headers["x-access-token"], headers["agentbox-api-key"]]).toEqual([
      "token-agent",
      undefined,
    ]);
    agent.stop();
  });

  test("a sandbox can ask for another Host header, and for TLS to some of its ports", async () => {
    const secure = rig.echoServer("127.0.0.1", 0, rig.certificate());
    const host = ["localhost:$", "{PORT}"].join("");
    routers.setPod(pod("masked", { ingress: { host, httpsPorts: [secure.port] } }));
    await routers.flush();
    for (const { port: own } of [app, secure, secure])
      expect((await seen("/", to("masked", own))).headers.host).toBe(`localhost:${own}`);
    secure.stop();
  });

  test("a client cannot choose the destination", async () => {
    const headers = { "x-envoy-original-dst-host": `127.0.0.1:${rig.freePort()}` };
    expect((await get("/", { ...to("one", app.port), ...headers })).status).toBe(200);
  });

  test("/files with no target gets a 400 that says what is missing", async () => {
    const response = await get("/files?path=a");
    expect(response.status).toBe(400);
    expect(response.headers.get("content-type")).toBe("application/json");
    expect((await response.json()).message).toContain("E2b-Sandbox-Id");
  });

  test("refusals keep their status", async () => {
    expect((await get("/", to("one", app.port, "wrong"))).status).toBe(401);
    expect((await get("/", to("one", app.port, rig.OTHER_KEY))).status).toBe(404);
    expect((await get("/init", to("one", 49983))).status).toBe(403);
  });

  test("a closed port gets E2B's 502", async () => {
    const response = await get("/", to("one", rig.freePort()));
    expect(response.status).toBe(502);
    expect((await response.json()).message).toContain("port is not open");
  });

  test("a request for a brand-new sandbox waits for the informer", async () => {
    const id = newSandboxId();
    const response = get("/", to(id, app.port), { method: "POST", body: "early" });
    await get("/", to("one", app.port));
    routers.setPod(pod(id));
    expect((await (await response).json()).body).toBe("early");
  });

  test("a Pod with an IPv6 address is reached", async () => {
    const v6 = rig.echoServer("::ffff:127.0.0.1");
    routers.setPod(pod("six", { ip: "::ffff:127.0.0.1" }));
    await routers.flush();
    expect((await get("/", to("six", v6.port))).status).toBe(200);
    v6.stop();
  });

  test("a quiet WebSocket keeps its own sandbox active, and no other", async () => {
    const headers = { ...to("socket", app.port), "x-davit-sandbox": "bystander" };
    const { socket, messages } = rig.webSocket(port, headers);
    await until(() => messages.length === 1);
    expect(JSON.parse(messages[0])).toMatchObject({
      upgrade: "websocket",
      "sec-websocket-protocol": "chat",
      "sec-websocket-version": "13",
    });
    const quietSince = Date.now();
    await until(async () => (await routers.lastActive()).get("socket") > quietSince + 500);
    expect((await routers.lastActive()).has("bystander")).toBe(false);
    socket.send("still here");
    await until(() => messages[1] === "still here");
    socket.close();
  });

  test("2,000 long requests at once are all served", async () => {
    const lines = Object.entries(to("one", app.port)).map(([name, value]) => `${name}: ${value}`);
    const clients = [];
    while (clients.length < 2000) {
      const batch = Array.from({ length: 200 }, () => rig.rawClient(port));
      for (const client of batch) {
        client.send(`GET /hold HTTP/1.1\r\nHost: x\r\n${lines.join("\r\n")}\r\n\r\n`);
      }
      clients.push(...batch);
      await until(() => app.held.length === clients.length);
    }
    app.release();
    await until(() => clients.every(({ text }) => text !== ""));
    expect(clients.filter(({ text }) => !text.startsWith("HTTP/1.1 200"))).toEqual([]);
    for (const { socket } of clients) socket.destroy();
  });

  test("a drain lets the request under way finish, and then nothing gets through", async () => {
    const response = get("/hold", to("one", app.port));
    await until(() => app.held.length === 1);
    const drained = routers.drain();
    if (envoy) await drained;
    app.release();
    expect((await response).status).toBe(200);
    await drained;
    const forged = { "x-envoy-original-dst-host": `127.0.0.1:${app.port}` };
    const late = await get("/", forged).then(
      ({ status }) => status,
      () => "refused",
    );
    expect(late).toBe(envoy ? 500 : "refused");
  });
});
