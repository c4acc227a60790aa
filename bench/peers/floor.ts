// The floor: a bare frame loop that sends one fixed reply. It reads no header and no message, so
// it is not a usable server.
// Usage: bun floor.ts PORT WORKLOAD_FILE [SANDBOX_PORT]
import * as h2 from "../router/frames.ts";
import { expectedReply, SANDBOX_PORT, type Workload } from "../router/workload.ts";

const { Flag, Frame, frame } = h2;
const [port, file, sandboxPort = SANDBOX_PORT] = process.argv.slice(2);
const { pods }: Workload = await Bun.file(file ?? "").json();
if (!pods[0]) throw new Error("the workload has no Pod");

const message = h2.grpcFrame(expectedReply(pods[0], Number(sandboxPort)));
const headers = h2.headerBlocks({ ":status": "200", "content-type": "application/grpc" }, 1);
const trailers = h2.headerBlocks({ "grpc-status": "0" });

function template(form: "first" | "again") {
  const head = frame(Frame.headers, Flag.endHeaders, 0, headers[form]);
  const data = frame(Frame.data, 0, 0, message);
  const tail = frame(Frame.headers, Flag.endHeaders | Flag.endStream, 0, trailers[form]);
  const streamFields = [5, head.length + 5, head.length + data.length + 5];
  return { bytes: Buffer.concat([head, data, tail]), streamFields };
}
const [first, again] = [template("first"), template("again")];
const output = Buffer.alloc(1 << 20);
let size = 0;

Bun.listen<(chunk: Buffer) => void>({
  hostname: "127.0.0.1",
  port: Number(port),
  socket: {
    open(socket) {
      let reply = first;
      socket.setNoDelay(true);
      socket.write(Buffer.concat([h2.OPENING, h2.SETTINGS_ACK]));
      socket.data = h2.frameSplitter(h2.PREFACE.length, (type, flags, bytes, at, end) => {
        const payload = at + h2.HEAD_BYTES;
        if (type === Frame.ping && !(flags & Flag.ack)) {
          size += frame(Frame.ping, Flag.ack, 0, bytes.subarray(payload, end)).copy(output, size);
        }
        // Envoy leaves the stream open after its message, and may end it with an empty frame.
        if (type !== Frame.data || end === payload) return;
        const stream = bytes.readUInt32BE(at + 5);
        output.set(reply.bytes, size);
        for (const field of reply.streamFields) output.writeUInt32BE(stream, size + field);
        size += reply.bytes.length;
        reply = again;
      });
    },
    data(socket, chunk) {
      size = 0;
      socket.data(chunk);
      if (size > 0) socket.write(output, 0, size);
    },
  },
});
console.log("ready");
