// `davit valkey keyslot`. Keys stay bytes throughout: latin1 maps each byte to one character.

import { UserError } from "../../lib/errors.ts";
import {
  batchOf,
  batchOfLines,
  hashTagOf,
  type KeyBatch,
  keySlots,
} from "../../valkey/slots/key-slots.ts";
import { listSlots, parseRanges, SLOT_COUNT } from "../../valkey/slots/slot-set.ts";
import { printError, table, write } from "../output.ts";
import type { Shards } from "./status.ts";

const MAX_KEY_BYTES = 1024 * 1024;
const MAX_TAGS = 100_000;
const HEAVIEST = 10;

export async function keyslot(keys: readonly string[], shards: Shards | undefined): Promise<void> {
  const spread = shards && new Spread(shards);
  const batches = keys.length > 0 ? [batchOf(keys.map((key) => Buffer.from(key)))] : readLines();
  for await (const batch of batches) {
    const text = batch.bytes.toString("latin1");
    let lines = "";
    let start = 0;
    for (const [i, slot] of keySlots(batch).entries()) {
      const key = text.slice(start, batch.ends[i]);
      start += key.length + 1;
      lines += `${slot}\t${keys.length > 0 ? key.replaceAll("\n", "\\n") : key}\n`;
      spread?.add(key, slot);
    }
    await write(Buffer.from(lines, "latin1"));
  }
  if (spread) printError(spread.report());
}

async function* readLines(): AsyncGenerator<KeyBatch> {
  let rest = Buffer.alloc(0);
  for await (const chunk of Bun.stdin.stream()) {
    const bytes = Buffer.concat([rest, chunk]);
    const end = bytes.lastIndexOf(10) + 1;
    rest = bytes.subarray(end);
    yield batchOfLines(bytes.subarray(0, end));
    if (rest.length > MAX_KEY_BYTES)
      throw new UserError("a line is longer than 1 MiB: give one key on each line");
  }
  if (rest.length > 0) yield batchOf([rest]);
}

export class Spread {
  readonly #keysBySlot = new Float64Array(SLOT_COUNT);
  readonly #tags = new Map<string, { keys: number; slot: number }>();
  #total = 0;

  constructor(readonly shards: Shards) {}

  add(key: string, slot: number): void {
    this.#total++;
    this.#keysBySlot[slot] = (this.#keysBySlot[slot] ?? 0) + 1;
    const tag = hashTagOf(key);
    if (tag === undefined) return;
    const known = this.#tags.get(tag);
    if (known) known.keys++;
    // A copy, since a slice would keep its whole batch alive.
    else this.#tags.set(Buffer.from(tag, "latin1").toString("latin1"), { keys: 1, slot });
    if (this.#tags.size <= MAX_TAGS) return;
    for (const [light] of this.#byWeight().slice(MAX_TAGS / 2)) this.#tags.delete(light);
  }

  report(): string {
    const share = (keys: number): string => `${((100 * keys) / (this.#total || 1)).toFixed(1)}%`;
    const owners = new Map<number, number>();
    const rows = this.shards.map(({ index, slots }) => {
      let keys = 0;
      for (const slot of listSlots(parseRanges(slots))) {
        owners.set(slot, index);
        keys += this.#keysBySlot[slot] ?? 0;
      }
      return [index, keys, share(keys)];
    });
    const tags = this.#byWeight()
      .slice(0, HEAVIEST)
      .map(([tag, { keys, slot }]) => [
        `{${Buffer.from(tag, "latin1")}}`,
        keys,
        share(keys),
        slot,
        owners.get(slot) ?? "",
      ]);
    const byShard = table([["SHARD", "KEYS", "SHARE"], ...rows]);
    return tags.length > 0
      ? `${byShard}\n\n${table([["HASH TAG", "KEYS", "SHARE", "SLOT", "SHARD"], ...tags])}`
      : byShard;
  }

  #byWeight() {
    return [...this.#tags].sort(([, a], [, b]) => b.keys - a.keys);
  }
}
