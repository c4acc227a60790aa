// Asks a server for a snapshot of all that it holds, as a replica would.

import { CommandError, type ServerAddress } from "../protocol/connection.ts";
import { Wire } from "../protocol/wire.ts";

/** The bytes of an RDB file. It throws unless the server has sent the last of them. */
export async function* fetchRdb(
  server: ServerAddress,
  version: string,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  using wire = await Wire.open(server, signal);
  // Valkey 9 writes an older format, which cannot hold all of its data, unless it is told otherwise.
  for (const option of [
    ["capa", "eof"],
    ["rdb-only", 1],
    ["version", version],
  ]) {
    await wire.ask("REPLCONF", ...option).catch((error: unknown) => {
      if (!(error instanceof CommandError && error.message.includes("Unrecognized"))) throw error;
    });
  }
  const [, mark, length] = /^\$(?:EOF:(.{40})|(\d+))$/.exec(await wire.ask("SYNC")) ?? [];
  if (mark) yield* untilMark(wire, Buffer.from(mark, "latin1"));
  else if (length) yield* counted(wire, Number(length));
  else throw new Error("its reply to SYNC is garbled");
}

async function* counted(wire: Wire, length: number): AsyncGenerator<Buffer> {
  for (let left = length; left > 0; ) {
    const chunk = (await wire.bytes()).subarray(0, left);
    left -= chunk.length;
    yield chunk;
  }
}

/** The mark may come in pieces, so as many bytes as it has are always held back. */
async function* untilMark(wire: Wire, mark: Buffer): AsyncGenerator<Buffer> {
  for (let held: Buffer = Buffer.alloc(0); !held.equals(mark); ) {
    let chunk = await wire.bytes();
    if (chunk.length < mark.length) chunk = Buffer.concat([held, chunk]);
    else yield held;
    const cut = Math.max(0, chunk.length - mark.length);
    yield chunk.subarray(0, cut);
    held = chunk.subarray(cut);
  }
}
