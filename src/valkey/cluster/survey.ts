// What a primary holds, slot by slot. It is asked only when slots are about to move.

import type { Connection, ValkeyCommand } from "../protocol/connection.ts";
import type { ServerInfo } from "../protocol/info.ts";
import { batchOf, keySlots } from "../slots/key-slots.ts";
import { listSlots, SLOT_COUNT, type SlotRange, SlotSet } from "../slots/slot-set.ts";
import type { SlotShares } from "./intake.ts";

/** Up to this many keys of a database are all weighed. Beyond it, each slot gives a sample. */
const SAMPLE = 20_000;
/** Clients are served between two batches. */
const BATCH = 2000;
const ASK_MS = 30_000;
/** A stalled reshard is checked every few seconds, and weighed again only after such a change. */
const DRIFT = 0.02;

type Holdings = Pick<ServerInfo, "databases" | "dataMemory">;

const weighed = new WeakMap<Connection, { of: string; dataMemory: number; shares: SlotShares }>();

export async function slotShares(
  server: Connection,
  slots: readonly SlotRange[],
  { databases, dataMemory }: Holdings,
): Promise<SlotShares> {
  const of = JSON.stringify([slots, databases]);
  const known = weighed.get(server);
  if (known?.of === of && Math.abs(known.dataMemory - dataMemory) <= dataMemory * DRIFT)
    return known.shares;
  const bytes = new Float64Array(SLOT_COUNT);
  for (const database of databases) {
    for (const [slot, size] of await weigh(server, database, listSlots(slots)))
      bytes[slot] = (bytes[slot] ?? 0) + size;
  }
  const total = bytes.reduce((sum, size) => sum + size, 0) || 1;
  const shares = bytes.map((size) => size / total);
  weighed.set(server, { of, dataMemory, shares });
  return shares;
}

/** Pairs of a slot and bytes, which add up to each slot's size. */
async function weigh(server: Connection, database: number, slots: readonly number[]) {
  const ask = <T>(commands: ValkeyCommand[]) => askInBatches<T>(server, database, commands);
  const counts = await ask<number>(slots.map((slot) => ["CLUSTER", "COUNTKEYSINSLOT", slot]));
  const rate = SAMPLE / counts.reduce((sum, count) => sum + count, 0);
  const used = slots.map((slot, i) => ({ slot, count: counts[i] ?? 0 })).filter((it) => it.count);
  const lists = await ask<Buffer[]>(
    used.map(({ slot, count }) => ["CLUSTER", "GETKEYSINSLOT", slot, Math.ceil(count * rate)]),
  );
  const sample = used.flatMap(({ slot, count }, i) =>
    (lists[i] ?? []).map((key, _, keys) => ({ slot, key, standsFor: count / keys.length })),
  );
  const sizes = await ask<number | null>(sample.map(({ key }) => ["MEMORY", "USAGE", key]));
  return sample.map(({ slot, standsFor }, i) => [slot, (sizes[i] ?? 0) * standsFor] as const);
}

async function askInBatches<T>(server: Connection, database: number, commands: ValkeyCommand[]) {
  const replies: unknown[] = [];
  for (let start = 0; start < commands.length; start += BATCH)
    replies.push(...(await askIn(server, database, commands.slice(start, start + BATCH))));
  return replies as T[];
}

/** Replies as bytes. The connection is left in database 0, even if a command is refused. */
export async function askIn(
  server: Connection,
  database: number,
  commands: readonly ValkeyCommand[],
  timeoutMs = ASK_MS,
): Promise<unknown[]> {
  const options = { binary: true, timeoutMs };
  if (database === 0) return server.all(commands, options);
  const replies = await server.all([["SELECT", database], ...commands, ["SELECT", 0]], options);
  return replies.slice(1, -1);
}

/** Those of the slots that hold a stream with a consumer group. It stops once it has `enough`. */
export async function slotsWithStreamGroups(
  server: Connection,
  ranges: readonly SlotRange[],
  enough: number,
): Promise<SlotRange[]> {
  const moving = SlotSet.of(ranges);
  const found = new Set<number>();
  let cursor = "0";
  do {
    const [page] = await askIn(server, 0, [["SCAN", cursor, "COUNT", BATCH, "TYPE", "stream"]]);
    const [next, keys] = page as [Buffer, Buffer[]];
    const streams = [...keySlots(batchOf(keys))]
      .map((slot, i) => ({ slot, key: keys[i] as Buffer }))
      .filter(({ slot }) => moving.has(slot) && !found.has(slot));
    // A stream that has gone since is refused, and so has no groups.
    const groups = await server.send(streams.map(({ key }) => ["XINFO", "GROUPS", key]));
    for (const [i, { slot }] of streams.entries()) {
      const reply = groups[i];
      if (Array.isArray(reply) ? reply.length > 0 : !String(reply).includes("no such key"))
        found.add(slot);
    }
    cursor = String(next);
  } while (cursor !== "0" && found.size < enough);
  return SlotSet.of([...found].map((slot) => [slot, slot])).ranges();
}
