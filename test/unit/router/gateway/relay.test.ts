// Long bodies and busy tunnels, which the add-on's splicers carry for part of their way.
import { afterAll, expect, setDefaultTimeout, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import * as fc from "fast-check";
import { MIN_COUNTED_BYTES } from "../../../../src/router/gateway/http-parser.ts";
import { MIN_RELAYED_BODY_BYTES } from "../../../../src/router/gateway/relay.ts";
import { MAX_SPLICERS } from "../../../../src/router/gateway/splicers.ts";
import * as rig from "../rig.ts";
import { head, SWITCHING, UPGRADE } from "./wire.ts";

setDefaultTimeout(120_000);
const { pod, until } = rig;
const MB = 1 << 20;
const NOISE = randomBytes(8 * MB);
const routers = await rig.readyRouters([pod("one")]);
afterAll(async () => {
  await routers.drain();
  expect(routers.errors).toEqual([]);
});

/** What a thread or a descriptor of this process is. One that has just gone is nothing. */
function own(folder: string, read: (path: string) => string) {
  return readdirSync(`/proc/self/${folder}`).flatMap((name) => {
    try {
      return read(`/proc/self/${folder}/${name}`);
    } catch {
      return [];
    }
  });
}

const splicers = () =>
  own("task", (it) => readFileSync(`${it}/comm`, "utf8")).filter((it) => it === "splicer\n").length;

/** A busy splicer holds a second descriptor of each of its sockets. So may standard output. */
function isSplicing() {
  const standard = [0, 1, 2].map((fd) => readlinkSync(`/proc/self/fd/${fd}`));
  const sockets = own("fd", readlinkSync).filter(
    (it) => it.startsWith("socket:") && !standard.includes(it),
  );
  return new Set(sockets).size < sockets.length;
}

function reading(socket) {
  const end = { socket, pieces: [], size: 0, closed: false };
  socket.on("error", () => {});
  socket.on("data", (bytes) => {
    end.pieces.push(bytes);
    end.size += bytes.length;
  });
  socket.on("close", () => {
    end.closed = true;
  });
  const joined = () => {
    end.pieces = [Buffer.concat(end.pieces)];
    return end.pieces[0];
  };
  async function take(size: number) {
    await until(() => end.size >= size);
    const all = joined();
    [end.pieces, end.size] = [[all.subarray(size)], end.size - size];
    return all.subarray(0, size);
  }
  async function takeHead() {
    await until(() => joined().includes("\r\n\r\n"));
    return (await take(joined().indexOf("\r\n\r\n") + 4)).toString();
  }
  return Object.assign(end, { take, takeHead, joined });
}

/** Both ends of one connection, after the head of its first request has arrived. */
async function ends(line = "GET /", more = "", id = "one", through = routers) {
  const server = createServer({ noDelay: true });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const client = reading(connect(through.ports.gateway, "127.0.0.1"));
  client.socket.write(head(port, line, more, id));
  const origin = reading((await once(server, "connection"))[0]);
  server.close();
  await origin.takeHead();
  const close = () => [client, origin].map(({ socket }) => socket.destroy());
  return { client, origin, port, [Symbol.dispose]: close };
}

const length = (size: number) => `Content-Length: ${size}\r\n`;
const ok = (size: number) => `HTTP/1.1 200 OK\r\n${length(size)}\r\n`;

async function download(body: Buffer) {
  using it = await ends();
  it.origin.socket.write(Buffer.concat([Buffer.from(ok(body.length)), body]));
  await it.client.takeHead();
  expect((await it.client.take(body.length)).equals(body)).toBe(true);
}

/** Sends for as long as the socket is open. Resolves once a splicer carries it. */
function flood({ socket }, to) {
  const more = (error?) => !error && socket.writable && socket.write(NOISE.subarray(0, MB), more);
  to.socket.removeAllListeners("data").resume();
  more();
  return until(isSplicing);
}

test("bodies of any length keep their bytes and bounds, on connections that are reused", async () => {
  const near = (size: number) => fc.integer({ min: size - 2, max: size + 2 });
  const size = fc.oneof(
    near(2),
    near(MIN_COUNTED_BYTES),
    near(MIN_RELAYED_BODY_BYTES),
    fc.integer({ min: MB / 2, max: 3 * MB }),
  );
  const body = fc.record({ size, start: fc.nat(MB), firstPiece: fc.nat(MB) });
  const bytesOf = ({ start, size }) => NOISE.subarray(start, start + size);
  async function pass(from, to, text: string, it) {
    const cut = Math.min(it.firstPiece, it.size);
    from.socket.write(Buffer.concat([Buffer.from(text), bytesOf(it).subarray(0, cut)]));
    const arrived = await to.takeHead();
    await until(() => to.size === cut);
    from.socket.write(bytesOf(it).subarray(cut));
    expect((await to.take(it.size)).equals(bytesOf(it))).toBe(true);
    expect(arrived).toContain(length(it.size));
  }
  const exchanges = fc.array(fc.tuple(body, body), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(exchanges, async (all) => {
    using it = await ends();
    it.origin.socket.write(ok(0));
    await it.client.takeHead();
    for (const [request, response] of all) {
      await pass(it.client, it.origin, head(it.port, "PUT /", length(request.size)), request);
      await pass(it.origin, it.client, ok(response.size), response);
    }
    expect([it.client.size, it.origin.size]).toEqual([0, 0]);
  });
  await fc.assert(property, { seed: 17, numRuns: 25 });
  expect(splicers()).toBeGreaterThan(0);
});

test("a request that is pipelined behind a long body is checked, and not passed on as body", async () => {
  using it = await ends("PUT /", length(4 * MB));
  const stranger = head(it.port, "GET /next").replace(rig.ADMIN_KEY, "wrong");
  it.client.socket.write(Buffer.concat([NOISE.subarray(0, 4 * MB), Buffer.from(stranger)]));
  await it.origin.take(4 * MB);
  it.origin.socket.write(ok(0));
  expect(await it.client.takeHead()).toStartWith("HTTP/1.1 200");
  expect(await it.client.takeHead()).toStartWith("HTTP/1.1 401");
  expect(it.origin.size).toBe(0);
});

test("a body goes on after a lull, during which it holds no splicer", async () => {
  using it = await ends();
  it.origin.socket.write(Buffer.concat([Buffer.from(ok(NOISE.length)), NOISE.subarray(0, MB)]));
  await it.client.takeHead();
  await until(() => it.client.size === MB && !isSplicing());
  it.origin.socket.write(NOISE.subarray(MB));
  expect((await it.client.take(NOISE.length)).equals(NOISE)).toBe(true);
});

test.each(["end", "resetAndDestroy"])("a body that %s cuts short stays short", async (how) => {
  using it = await ends();
  const sent = NOISE.subarray(0, 4 * MB);
  it.origin.socket.write(Buffer.concat([Buffer.from(ok(NOISE.length)), sent]), () =>
    it.origin.socket[how](),
  );
  await it.client.takeHead();
  await until(() => it.client.closed);
  const got = it.client.joined();
  expect(got.equals(how === "end" ? sent : sent.subarray(0, got.length))).toBe(true);
});

test("an early answer to a long upload reaches the client", async () => {
  using it = await ends("PUT /", length(2 ** 40));
  await flood(it.client, it.origin);
  it.origin.socket.write(`HTTP/1.1 413 Too Large\r\n${length(0)}\r\n`);
  expect(await it.client.takeHead()).toMatch(/^HTTP\/1\.1 413.*Connection: close/s);
});

test("what a client leaves unread reaches no other, and its sandbox sees it go", async () => {
  using it = await ends();
  it.origin.socket.write(ok(2 ** 40));
  await flood(it.origin, it.client);
  it.client.socket.pause();
  let sent = -1;
  await until(() => {
    const before = sent;
    sent = it.origin.socket.bytesWritten;
    return sent === before;
  }, "the stream to back up");
  it.client.socket.resetAndDestroy();
  await until(() => it.origin.closed && !isSplicing());
  await download(NOISE);
});

test("more downloads than there are splicers all arrive", async () => {
  const body = (i: number) => NOISE.subarray(i, i + 2 * MB);
  await Promise.all(Array.from({ length: MAX_SPLICERS + 8 }, (_, i) => download(body(i))));
  await until(() => !isSplicing());
  expect(splicers()).toBeLessThanOrEqual(MAX_SPLICERS);
});

test("a busy tunnel ends with its sandbox, and with its router's thread", async () => {
  await until(() => !isSplicing());
  const before = splicers();
  const other = await rig.readyRouters([pod("one"), pod("two")], { drainMs: 1 });
  for (const [id, end] of [
    ["one", () => other.evict("one")],
    ["two", () => other.drain()],
  ]) {
    using it = await ends("GET /", UPGRADE, id, other);
    it.origin.socket.write(SWITCHING);
    await it.client.takeHead();
    await flood(it.client, it.origin);
    await end();
    await until(() => it.origin.closed && it.client.closed && !isSplicing());
  }
  await until(() => splicers() === before);
});
