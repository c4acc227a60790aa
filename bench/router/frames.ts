// HTTP/2 frames by hand, for the floor and the load generator, which must cost next to nothing.

export const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
export const HEAD_BYTES = 9;
export const Frame = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goAway: 7, window: 8 };
export const Flag = { endStream: 1, ack: 1, endHeaders: 4 };

export function frame(type: number, flags: number, stream: number, payload: Uint8Array): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  head.writeUIntBE(payload.length, 0, 3);
  head.set([type, flags], 3);
  head.writeUInt32BE(stream, 5);
  return Buffer.concat([head, payload]);
}

export function grpcFrame(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Empty settings, and a connection window that no run uses up. */
export const OPENING = Buffer.concat([
  frame(Frame.settings, 0, 0, Buffer.alloc(0)),
  frame(Frame.window, 0, 0, Buffer.from([0x7f, 0, 0, 0])),
]);
export const SETTINGS_ACK = frame(Frame.settings, Flag.ack, 0, Buffer.alloc(0));

/** A header block that adds its headers to the peer's HPACK table, and one that repeats it. */
export function headerBlocks(headers: Record<string, string>, laterEntries = 0) {
  const entries = Object.entries(headers);
  const text = (value: string) => [value.length, ...Buffer.from(value)];
  const newest = 62 + laterEntries;
  return {
    first: Buffer.from(entries.flatMap(([name, value]) => [0x40, ...text(name), ...text(value)])),
    again: Buffer.from(entries.map((_, i) => 0x80 | (newest + entries.length - 1 - i))),
  };
}

export type OnFrame = (type: number, flags: number, bytes: Buffer, at: number, end: number) => void;

/** Returns a function to feed a socket's bytes to. `at` is where a frame's head starts. */
export function frameSplitter(skip: number, onFrame: OnFrame): (chunk: Buffer) => void {
  let rest: Buffer | undefined;
  let at = skip;
  return (chunk) => {
    const bytes = rest ? Buffer.concat([rest, chunk]) : chunk;
    while (at + HEAD_BYTES <= bytes.length) {
      const end = at + HEAD_BYTES + (bytes.readUInt32BE(at) >>> 8);
      if (end > bytes.length) break;
      onFrame(bytes[at + 3] as number, bytes[at + 4] as number, bytes, at, end);
      at = end;
    }
    rest = at < bytes.length ? bytes.subarray(at) : undefined;
    at = Math.max(0, at - bytes.length);
  };
}
