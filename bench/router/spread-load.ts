// ExtProc load that names a different sandbox in each request, which h2load cannot do, and checks
// every reply byte for byte.
import { PATHS } from "../../src/router/extproc/services.ts";
import type { SandboxPod } from "../../src/router/protocol.ts";
import * as h2 from "./frames.ts";
import { expectedReply, requestMessage } from "./workload.ts";

const { Flag, Frame, frame } = h2;
/** Prime, so that every route is visited, and in an order that no prefetcher follows. */
const STRIDE = 7919;

const headers = h2.headerBlocks({
  ":method": "POST",
  ":scheme": "http",
  ":authority": "davit",
  ":path": PATHS[0] ?? "",
  "content-type": "application/grpc",
  te: "trailers",
});

let position = 0;

export async function spreadLoad(
  port: number,
  pods: readonly SandboxPod[],
  shape: { connections: number; streams: number; requests: number },
): Promise<number> {
  const each = Math.ceil(shape.requests / shape.connections);
  await Promise.all(
    Array.from({ length: shape.connections }, () => runConnection(port, pods, shape.streams, each)),
  );
  return each * shape.connections;
}

async function runConnection(
  port: number,
  pods: readonly SandboxPod[],
  streams: number,
  requests: number,
): Promise<void> {
  // Ids and addresses each have one length, so one message of each kind serves as a template.
  const sample = pods[0] as SandboxPod;
  const data = frame(Frame.data, Flag.endStream, 0, h2.grpcFrame(requestMessage(sample.id)));
  const reply = h2.grpcFrame(expectedReply(sample));
  const [askedId, idAt, ipAt] = [
    data.indexOf(sample.id),
    reply.indexOf(sample.id),
    reply.indexOf(sample.ip),
  ];
  const again = frame(Frame.headers, Flag.endHeaders, 0, headers.again);
  const asked = new Map<number, SandboxPod>();
  const done = Promise.withResolvers<void>();
  const output = Buffer.alloc(streams * 1024);
  let [size, sent, answered] = [0, 0, 0];

  function ask(): void {
    const stream = 2 * sent++ + 1;
    position = (position + STRIDE) % pods.length;
    const pod = pods[position] as SandboxPod;
    asked.set(stream, pod);
    data.write(pod.id, askedId, "latin1");
    for (const part of [
      sent > 1 ? again : frame(Frame.headers, Flag.endHeaders, 0, headers.first),
      data,
    ]) {
      part.writeUInt32BE(stream, 5);
      size += part.copy(output, size);
    }
  }

  function check(bytes: Buffer, at: number, end: number): void {
    const stream = bytes.readUInt32BE(at + 5);
    const pod = asked.get(stream);
    asked.delete(stream);
    reply.write(pod?.id ?? "", idAt, "latin1");
    reply.write(pod?.ip ?? "", ipAt, "latin1");
    if (!pod || reply.compare(bytes, at + h2.HEAD_BYTES, end) !== 0) {
      done.reject(
        new Error(`port ${port} gave a wrong reply: ${bytes.toString("latin1", at, end)}`),
      );
    }
  }

  const split = h2.frameSplitter(0, (type, flags, bytes, at, end) => {
    if (type === Frame.data) check(bytes, at, end);
    else if (type === Frame.settings && !(flags & Flag.ack))
      size += h2.SETTINGS_ACK.copy(output, size);
    else if (type === Frame.reset) done.reject(new Error(`port ${port} reset a stream`));
    else if (type === Frame.headers && flags & Flag.endStream) {
      if (++answered === requests) done.resolve();
      else if (sent < requests) ask();
    }
  });

  function flush(): void {
    if (size > 0 && socket.write(output, 0, size) < size) done.reject(new Error("a short write"));
    size = 0;
  }

  using socket = await Bun.connect({
    hostname: "127.0.0.1",
    port,
    socket: {
      open(opened) {
        opened.setNoDelay(true);
        opened.write(Buffer.concat([h2.PREFACE, h2.OPENING]));
      },
      data(_, chunk) {
        split(chunk);
        flush();
      },
      close: () => done.reject(new Error(`port ${port} closed the connection`)),
    },
  });
  while (sent < Math.min(streams, requests)) ask();
  flush();
  await done.promise;
  if (asked.size > 0) throw new Error(`port ${port} left ${asked.size} requests with no reply`);
}
