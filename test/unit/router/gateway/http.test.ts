import { afterAll, expect, jest, setDefaultTimeout, test } from "bun:test";
import * as fc from "fast-check";
import { SocketReader } from "../../../../src/router/gateway/socket-reader.ts";
import * as rig from "../rig.ts";
import { head, OK, rawOrigin, SWITCHING, UPGRADE } from "./wire.ts";

setDefaultTimeout(60_000);
const { pod, until } = rig;
const routers = await rig.readyRouters([pod("one")]);
const app = rig.echoServer();
afterAll(async () => {
  await routers.drain();
  app.stop();
  expect(routers.errors).toEqual([]);
});

function send(text: string) {
  const client = rig.rawClient(routers.ports.gateway);
  client.send(text);
  return client;
}

async function untilClosed(text: string) {
  const client = send(text);
  await until(() => client.closed);
  return client.text;
}

const CLOSE = "Connection: close\r\n";
const CHUNKED = "Transfer-Encoding: chunked\r\n";
const statuses = (text: string) =>
  [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map((it) => Number(it[1]));

test("paths, header bytes and encodings pass untouched; hop-by-hop headers do not", async () => {
  const response =
    "HTTP/1.1 302 Found\r\nContent-Encoding: gzip\r\nSet-Cookie: a\r\nSet-Cookie: \xe9\r\nContent-Length: 2\r\n";
  using origin = await rawOrigin((socket) =>
    socket.write(`${response}Keep-Alive: 5\r\n\r\n\x1f\x8b`, "latin1"),
  );
  const many = Array.from({ length: 70 }, (_, i) => `X-${i}: \xff\r\n`).join("");
  const more = `${many}Connection: close, X-Hop, Content-Length\r\nX-Hop: 1\r\nContent-Length: 1\r\n`;
  const text = await untilClosed(`${head(origin.port, "PUT /a/../%2e//b", more)}!`);
  expect(text).toBe(`${response}${CLOSE}\r\n\x1f\x8b`);
  expect(origin.text).toBe(
    `PUT /a/../%2e//b HTTP/1.1\r\nHost: h\r\nx-sandbox-id: one\r\nx-sandbox-port: ${origin.port}\r\n` +
      `${many}Content-Length: 1\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Proto: http\r\n\r\n!`,
  );
});

test.each([
  ["both lengths", `Content-Length: 5\r\n${CHUNKED}`, 400],
  ["two lengths", "Content-Length: 5\r\nContent-Length: 6\r\n", 400],
  ["a signed length", "Content-Length: +5\r\n", 400],
  ["another coding", "Transfer-Encoding: gzip, chunked\r\n", 400],
  ["chunked twice", CHUNKED + CHUNKED, 400],
  ["an empty coding", "Transfer-Encoding: \r\n", 400],
  ["a space before the colon", "Transfer-Encoding : chunked\r\n", 400],
  ["a folded line", "X: a\r\n b\r\n", 400],
  ["a bare line feed", "X: a\nY: b\r\n", 400],
  ["a huge head", `X: ${"a".repeat(70_000)}\r\n`, 431],
])("a request with %s is refused, and nothing after it is read", async (_, lines, status) => {
  using origin = await rawOrigin();
  const text = await untilClosed(
    `${head(origin.port, "POST /", lines)}0\r\n\r\n${head(origin.port)}`,
  );
  expect([statuses(text), origin.sockets.length]).toEqual([[status], 0]);
});

test("CONNECT, and a request with no Host, are refused", async () => {
  expect(statuses(await untilClosed(head(app.port, `CONNECT 127.0.0.1:${app.port}`)))).toEqual([
    501,
  ]);
  expect(statuses(await untilClosed(head(app.port).replace("Host: h\r\n", "")))).toEqual([400]);
});

test("pipelined requests are each checked, and answered in order, however they are split", async () => {
  const requests =
    `${head(app.port, "POST /1", CHUNKED)}2;x=y\r\nab\r\n1\r\nc\r\n0\r\nT: 1\r\n\r\n` +
    "GET /2 HTTP/1.1\r\nHost: h\r\n\r\n" +
    head(app.port, "HEAD /3") +
    `${head(app.port, "POST /4", `Content-Length: 3\r\n${CLOSE}`)}def`;
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(requests.length), { maxLength: 6 }), async (cuts) => {
      const client = send("");
      const ends = [...cuts.sort((a, b) => a - b), requests.length];
      for (const [i, end] of ends.entries()) {
        client.send(requests.slice(ends[i - 1] ?? 0, end));
        await Bun.sleep(1);
      }
      await until(() => client.closed);
      expect(statuses(client.text)).toEqual([200, 400, 200, 200]);
      expect(client.text).toMatch(/"path":"\/1".*"body":"abc".*"path":"\/4".*"body":"def"/s);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test("what a sandbox sends beyond its response reaches nobody", async () => {
  using origin = await rawOrigin((socket) => socket.write(`${OK}HTTP/1.1 418 Extra\r\n\r\n`));
  expect(
    statuses(await untilClosed(head(origin.port) + head(origin.port, "GET /", CLOSE))),
  ).toEqual([200, 200]);
  expect(origin.sockets.length).toBe(2);
});

test.each([
  ["is not HTTP", "SSH-2.0\r\n"],
  ["is empty", ""],
  ["has both lengths", `HTTP/1.1 200 OK\r\nContent-Length: 1\r\n${CHUNKED}\r\n`],
  ["switches protocols unasked", SWITCHING],
])("a response that %s becomes a 502", async (_, response) => {
  using origin = await rawOrigin((socket) => socket.end(response));
  expect(statuses(await untilClosed(head(origin.port, "GET /", CLOSE)))).toEqual([502]);
});

test("a body that ends with its connection is chunked, and a cut one stays cut", async () => {
  using whole = await rawOrigin((socket) => socket.end("HTTP/1.0 200 OK\r\n\r\nabc"));
  expect(await untilClosed(head(whole.port, "GET /", CLOSE))).toEndWith(
    "\r\n3\r\nabc\r\n0\r\n\r\n",
  );
  expect(await untilClosed(head(whole.port).replace("1.1", "1.0"))).toEndWith(`${CLOSE}\r\nabc`);
  using cut = await rawOrigin((socket) =>
    socket.end(`HTTP/1.1 200 OK\r\n${CHUNKED}\r\n3\r\nabc\r\n`),
  );
  expect(await untilClosed(head(cut.port))).not.toContain("0\r\n\r\n");
});

test("a response whose lines end with a bare line feed is passed on with whole ones", async () => {
  using origin = await rawOrigin((socket) =>
    socket.write("HTTP/1.1 200 OK\nContent-Length: 2\n\nok"),
  );
  expect(await untilClosed(head(origin.port, "GET /", CLOSE))).toBe(
    OK.replace("\r\n\r", `\r\n${CLOSE}\r`),
  );
});

test("100 Continue and response trailers pass", async () => {
  const response = `HTTP/1.1 200 OK\r\n${CHUNKED}\r\n1\r\na\r\n0\r\nSum: 1\r\n\r\n`;
  const interim = "HTTP/1.1 100 Continue\r\n\r\n";
  using origin = await rawOrigin((socket, text) => socket.write(text === "!" ? response : interim));
  const client = send(head(origin.port, "PUT /", "Expect: 100-continue\r\nContent-Length: 1\r\n"));
  await until(() => client.text === interim);
  client.send("!");
  await until(() => client.text === interim + response);
  client.socket.destroy();
});

test("a refusal reaches a client that is still uploading", async () => {
  const upload = "POST /files HTTP/1.1\r\nHost: h\r\nContent-Length: 99000000\r\n\r\n";
  expect(statuses(await untilClosed(upload + "x".repeat(8 << 20)))).toEqual([400]);
});

test("bytes after an upgrade request wait for the sandbox to agree", async () => {
  using refusing = await rawOrigin((socket) => socket.write(OK));
  await untilClosed(`${head(refusing.port, "GET /", UPGRADE)}POST /init HTTP/1.1\r\n\r\n`);
  expect(refusing.text).not.toContain("/init");
  using agreeing = await rawOrigin((socket, text) =>
    text === "early" ? socket.end("bye") : socket.write(`${SWITCHING}hi`),
  );
  expect(await untilClosed(`${head(agreeing.port, "GET /", UPGRADE)}early`)).toBe(
    `${SWITCHING}hibye`,
  );
});

test("an offer of h2c is served as plain HTTP", async () => {
  const offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n";
  const text = await untilClosed(`${head(app.port, "POST /", `${offer}Content-Length: 2\r\n`)}hi`);
  expect(text).toContain('"body":"hi"');
  expect(text).not.toMatch(/h2c|http2/i);
});

test("connections are pooled by Pod, not by address", async () => {
  using origin = await rawOrigin((socket) => socket.write(OK));
  routers.setPod(pod("same-ip"));
  await routers.flush();
  await untilClosed(
    head(origin.port) + head(origin.port) + head(origin.port, "GET /", CLOSE, "same-ip"),
  );
  expect(origin.sockets.length).toBe(2);
  routers.removePod("team-a", "pod-same-ip");
  await until(() => origin.sockets[1].destroyed);
});

test.each(["GET", "PUT", "DELETE"])(
  "a %s is retried when a pooled connection dies under it, and a POST is not",
  async (method) => {
    using origin = await rawOrigin((socket) =>
      socket.bytesWritten > 0 ? socket.destroy() : socket.write(OK),
    );
    const text = await untilClosed(
      head(origin.port) + head(origin.port, `${method} /`) + head(origin.port, "POST /", CLOSE),
    );
    expect(statuses(text)).toEqual([200, 200, 502]);
  },
);

test("a Pod that stops loses its open streams at once", async () => {
  using origin = await rawOrigin(
    (socket, text) => text.includes("Upgrade") && socket.write(SWITCHING),
  );
  routers.setPod(pod("brief"));
  await routers.flush();
  const tunnel = send(head(origin.port, "GET /", UPGRADE, "brief"));
  const waiting = send(head(origin.port, "GET /", CLOSE, "brief"));
  await until(() => tunnel.text === SWITCHING && origin.sockets.length === 2);
  routers.setPod(pod("brief", { phase: "stopping" }));
  await until(() => tunnel.closed && waiting.closed && origin.sockets.every((it) => it.destroyed));
  expect(statuses(waiting.text)).toEqual([502]);
});

test("a Pod whose node is lost loses its open streams, and new requests are still tried", async () => {
  using origin = await rawOrigin((socket, text) => text.includes("/new") && socket.write(OK));
  routers.setPod(pod("far"));
  await routers.flush();
  const waiting = send(head(origin.port, "GET /", CLOSE, "far"));
  await until(() => origin.text !== "");
  routers.setPod(pod("far", { isNodeLost: true }));
  await until(() => waiting.closed);
  const later = await untilClosed(head(origin.port, "GET /new", CLOSE, "far"));
  expect(statuses(waiting.text + later)).toEqual([502, 200]);
});

test("a revoked key loses its streams without a reset, and another key keeps its own", async () => {
  using origin = await rawOrigin((socket) => socket.write(`HTTP/1.1 200 OK\r\n${CHUNKED}\r\n`));
  const [kept, revoked] = [rig.ADMIN_KEY, rig.TENANT_KEY].map((key) =>
    send(head(origin.port).replace(rig.ADMIN_KEY, key)),
  );
  await until(() => kept.text && revoked.text);
  let wasReset = false;
  revoked.socket.on("error", () => (wasReset = true));
  routers.setKeys({ ...rig.KEYS, tenants: {} });
  await until(() => revoked.closed && origin.sockets.some((it) => it.destroyed));
  routers.setKeys(rig.KEYS);
  await routers.flush();
  expect([kept.closed, wasReset, revoked.text.endsWith("0\r\n\r\n")]).toEqual([
    false,
    false,
    false,
  ]);
  kept.socket.destroy();
});

test("a URL in the absolute form names the sandbox, whatever the Host header says", async () => {
  using origin = await rawOrigin((socket) => socket.write(OK));
  const host = `${origin.port}-one.sandbox.test`;
  const lines = `Host: other\r\nagentbox-api-key: ${rig.ADMIN_KEY}\r\n${CLOSE}`;
  const text = await untilClosed(`GET http://${host}/a?b HTTP/1.1\r\n${lines}\r\n`);
  expect(statuses(text)).toEqual([200]);
  expect(origin.text).toStartWith(`GET /a?b HTTP/1.1\r\nHost: ${host}\r\n`);
});

test("in the path form, a response is confined to its own sandbox", async () => {
  const wide =
    "Set-Cookie: a=1; Domain=sandbox.test; path=/; HttpOnly\r\nSet-Cookie: b=2\r\nService-Worker-Allowed: /\r\n";
  using origin = await rawOrigin((socket) => socket.write(OK.replace("Content", `${wide}Content`)));
  const prefix = `/sandboxes/one/${origin.port}`;
  const lines = `Host: h\r\nagentbox-api-key: ${rig.ADMIN_KEY}\r\n${CLOSE}`;
  const text = await untilClosed(`GET ${prefix}/x HTTP/1.1\r\n${lines}\r\n`);
  expect(text.split("\r\n").slice(1, 5)).toEqual([
    expect.stringMatching(/^Content-Security-Policy: sandbox (?!.*same-origin)/),
    `Set-Cookie: a=1; HttpOnly; Path=${prefix}/`,
    `Set-Cookie: b=2; Path=${prefix}/`,
    "Content-Length: 2",
  ]);
});

test("a body in one-byte chunks arrives whole, though its socket rests", async () => {
  const body = `${"1\r\nx\r\n".repeat(100_000)}0\r\n\r\n`;
  using origin = await rawOrigin((socket) =>
    socket.write(`HTTP/1.1 200 OK\r\n${CHUNKED}\r\n${body}`),
  );
  expect((await untilClosed(head(origin.port, "GET /", CLOSE))).split("x")).toHaveLength(100_001);
});

test("a socket rests after a read of many pieces, and back-pressure outlasts the rest", () => {
  const calls = [];
  const reader = new SocketReader();
  reader.attach({ pause: () => calls.push("pause"), resume: () => calls.push("resume") });
  const read = (pieces) => Object.assign(reader, { pieces }).afterRead();
  jest.useFakeTimers();
  read(100);
  expect(calls).toEqual([]);
  read(50_000);
  reader.holdBack(false);
  reader.holdBack(true);
  jest.runAllTimers();
  jest.useRealTimers();
  expect(calls).toEqual(["pause"]);
  reader.holdBack(false);
  expect(calls).toEqual(["pause", "resume"]);
});

test.each([1, 3])(
  "a client that hangs up behind %d requests frees the sandbox's connection",
  async (count) => {
    using origin = await rawOrigin();
    const client = send(head(origin.port).repeat(count));
    await until(() => origin.text !== "");
    client.socket.destroy();
    await until(() => origin.sockets[0].destroyed);
  },
);

test("a drain fails no request on busy keep-alive connections", async () => {
  using origin = await rawOrigin((socket) => socket.write(OK));
  const own = await rig.readyRouters([pod("one")], { drainMs: 20_000 });
  const clients = Array.from({ length: 16 }, () => rig.rawClient(own.ports.gateway));
  for (const client of clients) {
    client.send(head(origin.port));
    client.socket.on("data", () => client.text.includes(CLOSE) || client.send(head(origin.port)));
  }
  await until(() => clients.every(({ text }) => text !== ""));
  await own.drain();
  await until(() => clients.every(({ closed }) => closed));
  for (const { text } of clients) expect(text).toEndWith(`${CLOSE}\r\nok`);
});
