// The hash slots of keys. A call into the add-on costs more than a key does, so keys go in batches.
import { native } from "../../lib/native.ts";

/** Keys side by side in one buffer, with one byte between neighbours. */
export interface KeyBatch {
  readonly bytes: Buffer;
  readonly ends: Uint32Array;
}

export function batchOf(keys: readonly Uint8Array[]): KeyBatch {
  const bytes = Buffer.alloc(keys.reduce((size, key) => size + key.length + 1, 0));
  let start = 0;
  const ends = Uint32Array.from(keys, (key) => {
    bytes.set(key, start);
    start += key.length + 1;
    return start - 1;
  });
  return { bytes, ends };
}

/** Each line that a newline ends is a key. */
export function batchOfLines(bytes: Buffer): KeyBatch {
  const ends: number[] = [];
  for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) ends.push(at);
  return { bytes, ends: Uint32Array.from(ends) };
}

export function keySlots({ bytes, ends }: KeyBatch): Uint16Array {
  const slots = new Uint16Array(ends.length);
  native.keySlots(bytes, ends, slots);
  return slots;
}

/** The part of a key that decides its slot, if that is not all of it. */
export function hashTagOf(key: string): string | undefined {
  const open = key.indexOf("{");
  const close = open < 0 ? -1 : key.indexOf("}", open + 1);
  return close > open + 1 ? key.slice(open + 1, close) : undefined;
}
