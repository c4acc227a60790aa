import { afterAll, expect, setDefaultTimeout, test } from "bun:test";
import { Client, credentials } from "@grpc/grpc-js";
import * as h2 from "../../../../bench/router/frames.ts";
import { newSandboxId } from "../../../../src/router/table/sandbox-id.ts";
import * as rig from "../rig.ts";
import { destination, headersMessage, Process } from "./envoy-protos.ts";

setDefaultTimeout(60_000);
const { pod, to, until } = rig;
const { Flag, Frame, frame, grpcFrame } = h2;

const routers = await rig.readyRouters([pod("one")]);
const grpc = new Client(`127.0.0.1:${routers.ports.extProc}`, credentials.createInsecure());
afterAll(async () => {
  grpc.close();
  await routers.drain();
  expect(routers.errors).toEqual([]);
});

const routed = headersMessage(to("one", 80));
const REQUEST = grpcFrame(Process.requestSerialize(routed));
const NOTHING = Buffer.alloc(0);

function exchange(messages: object[], path = Process.path, decode = Process.responseDeserialize) {
  const encode = (it) => (Buffer.isBuffer(it) ? it : Process.requestSerialize(it));
  const stream = grpc.makeBidiStreamRequest(path, encode, decode);
  const replies = [];
  stream.on("data", (reply) => replies.push(reply)).on("error", () => {});
  for (const message of messages) stream.write(message);
  stream.end();
  return new Promise<{ replies; code: number }>((resolve) =>
    stream.on("status", ({ code }) => setImmediate(() => resolve({ replies, code }))),
  );
}

async function expectStillServing() {
  expect(destination((await exchange([routed])).replies[0])).toBe("127.0.0.1:80");
}

/** Speaks HTTP/2 frame by frame. */
function frameClient(opening = h2.OPENING, port = routers.ports.extProc) {
  const raw = rig.rawClient(port);
  const blocks = h2.headerBlocks({
    ":method": "POST",
    ":scheme": "http",
    ":authority": "davit",
    ":path": Process.path,
    "content-type": "application/grpc",
  });
  const client = {
    raw,
    replyBytes: 0,
    ended: 0,
    goAways: [] as number[],
    send: (...frames: Buffer[]) => raw.socket.write(Buffer.concat(frames)),
    open: (stream: number) =>
      frame(Frame.headers, Flag.endHeaders, stream, stream === 1 ? blocks.first : blocks.again),
  };
  const onFrame = (type, flags, bytes, at, end) => {
    if (type === Frame.data) client.replyBytes += end - at - h2.HEAD_BYTES;
    if (type === Frame.headers && flags & Flag.endStream) client.ended++;
    if (type === Frame.goAway) client.goAways.push(bytes.readUInt32BE(at + 13));
  };
  raw.socket.removeAllListeners("data").on("data", h2.frameSplitter(0, onFrame));
  client.send(h2.PREFACE, opening, h2.SETTINGS_ACK);
  return client;
}

async function oneReplyBytes() {
  return 5 + (await exchange([routed], Process.path, (it) => it)).replies[0].length;
}

const LATER = [
  "request_body",
  "request_trailers",
  "response_headers",
  "response_body",
  "response_trailers",
];
const later = LATER.map((kind) => ({ [kind]: {} }));

test("every kind of message is answered in kind, and in order", async () => {
  const id = newSandboxId();
  const waiting = exchange([headersMessage(to(id, 80)), ...later]);
  const known = await exchange([routed, ...later]);
  routers.setPod(pod(id));
  for (const { replies, code } of [known, await waiting]) {
    expect(replies.flatMap(Object.keys)).toEqual(["request_headers", ...LATER]);
    expect(code).toBe(0);
  }
});

test("a new id that never arrives gets 503", async () => {
  const { replies } = await exchange([headersMessage(to(newSandboxId(), 80))]);
  expect(replies[0].immediate_response.status.code).toBe(503);
});

test("observability mode gets no reply", async () => {
  expect(await exchange([{ ...routed, observability_mode: true }])).toEqual({
    replies: [],
    code: 0,
  });
});

test.each([
  ["no message", [], 10],
  ["an empty message", [NOTHING], 3],
  ["a truncated message", [Buffer.from("12110a0d0a", "hex")], 3],
  ["an oversized message", [Buffer.alloc((4 << 20) + 1)], 8],
])("%s fails its stream, never cleanly, and nothing else", async (_, messages, code) => {
  expect(await exchange(messages)).toEqual({ replies: [], code });
  await expectStillServing();
});

test("a body just under the limit is answered", async () => {
  const { replies } = await exchange([{ request_body: { body: Buffer.alloc((4 << 20) - 16) } }]);
  expect(replies).toEqual([{ request_body: {} }]);
});

test("health follows the view, and an unknown method is unimplemented", async () => {
  const check = (request = NOTHING) =>
    exchange([request], "/grpc.health.v1.Health/Check", (it) => it.toString("hex"));
  expect((await check()).replies).toEqual(["0801"]);
  expect((await check(Buffer.from("\x0a\x01x"))).code).toBe(5);
  routers.confirm(0);
  await routers.flush();
  expect((await check()).replies).toEqual(["0802"]);
  routers.confirm(Date.now());
  await routers.flush();
  expect((await exchange([routed], "/no.Such/Method")).code).toBe(12);
});

test("20,000 streams, each half-closed and then reset, are all answered in flat memory", async () => {
  const [client, size] = [frameClient(), await oneReplyBytes()];
  let opened = 0;
  async function run(batches: number) {
    for (let batch = 0; batch < batches; batch++) {
      const streams = Array.from({ length: 1000 }, () => 2 * opened++ + 1);
      client.send(...streams.flatMap((it) => [client.open(it), frame(Frame.data, 0, it, REQUEST)]));
      await until(() => client.replyBytes === opened * size);
      const cancel = Buffer.from([0, 0, 0, 8]);
      client.send(
        ...streams.flatMap((it) => [
          frame(Frame.data, Flag.endStream, it, NOTHING),
          frame(Frame.reset, 0, it, cancel),
        ]),
      );
    }
  }
  // More than may be open at once, so a stream that was never let go of would stop the run.
  await run(20);
  Bun.gc(true);
  const before = process.memoryUsage.rss();
  await run(20);
  Bun.gc(true);
  expect(process.memoryUsage.rss() - before).toBeLessThan(64 << 20);
  expect([client.goAways, client.raw.closed]).toEqual([[], false]);
  client.raw.socket.destroy();
});

test("messages may be split over frames or packed into one", async () => {
  const [client, size] = [frameClient(), await oneReplyBytes()];
  const bytes = [...REQUEST].map((byte) => frame(Frame.data, 0, 1, Buffer.from([byte])));
  const packed = frame(Frame.data, Flag.endStream, 1, Buffer.concat([REQUEST, REQUEST]));
  client.send(client.open(1), ...bytes, packed);
  await until(() => client.ended === 1);
  expect(client.replyBytes).toBe(3 * size);
  client.raw.socket.destroy();
});

test("a compressed or unfinished message gets an error and no reply", async () => {
  const client = frameClient();
  client.send(client.open(1), frame(Frame.data, 0, 1, Buffer.from([1, ...REQUEST.subarray(1)])));
  client.send(client.open(3), frame(Frame.data, Flag.endStream, 3, REQUEST.subarray(0, 20)));
  await until(() => client.ended === 2);
  expect([client.replyBytes, client.goAways]).toEqual([0, []]);
  client.raw.socket.destroy();
});

test.each([
  ["an oversized frame", frame(Frame.headers, Flag.endHeaders, 1, Buffer.alloc(20_000))],
  ["broken HPACK", frame(Frame.headers, Flag.endHeaders, 1, Buffer.from([0xff, 0x7f]))],
  ["DATA on stream 0", frame(Frame.data, 0, 0, REQUEST)],
])("%s ends its connection and nothing else", async (_, bad) => {
  const client = frameClient();
  client.send(bad);
  await until(() => client.raw.closed);
  expect(client.goAways[0]).toBeGreaterThan(0);
  await expectStillServing();
});

test("a client that is not HTTP/2 is turned away", async () => {
  const client = rig.rawClient(routers.ports.extProc);
  client.send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await until(() => client.closed);
  await expectStillServing();
});

const FLOOD = frame(Frame.data, 0, 1, Buffer.concat(Array(100).fill(REQUEST)));

test("a peer that grants no window is cut off, not buffered for", async () => {
  const client = frameClient(frame(Frame.settings, 0, 0, Buffer.from([0, 4, 0, 0, 0, 0])));
  client.send(client.open(1), ...Array(1000).fill(FLOOD));
  await until(() => client.raw.closed);
  expect(client.replyBytes).toBe(0);
  await expectStillServing();
});

test("a peer that stops reading is no longer read from, and loses nothing", async () => {
  const size = await oneReplyBytes();
  const wideOpen = frame(Frame.settings, 0, 0, Buffer.from([0, 4, 0x7f, 0, 0, 0]));
  const client = frameClient(Buffer.concat([h2.OPENING, wideOpen]));
  client.raw.socket.pause();
  client.send(client.open(1));
  const sent = await rig.writeUntilStalled(client.raw.socket, FLOOD, 20_000);
  expect(sent).toBeLessThan(20_000);
  await expectStillServing();
  client.raw.socket.resume();
  await until(() => client.replyBytes === sent * 100 * size);
  client.raw.socket.destroy();
});

test("a drain says GOAWAY, ends the open streams and closes", async () => {
  const own = await rig.readyRouters([pod("one")]);
  const client = frameClient(h2.OPENING, own.ports.extProc);
  client.send(client.open(1), client.open(3), frame(Frame.data, 0, 3, REQUEST));
  await until(() => client.replyBytes > 0);
  await own.drain();
  await until(() => client.raw.closed);
  expect([client.goAways, client.ended]).toEqual([[0, 0], 2]);
});
