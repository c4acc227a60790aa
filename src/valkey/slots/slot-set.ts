// A set of hash slots, as a bitmap.

export const SLOT_COUNT = 16_384;
const WORDS = SLOT_COUNT / 32;

/** Both ends are included. */
export type SlotRange = readonly [first: number, last: number];

export class SlotSet {
  readonly #words = new Int32Array(WORDS);

  static of(ranges: Iterable<SlotRange>): SlotSet {
    const set = new SlotSet();
    for (const [first, last] of ranges) set.#fill(first, last);
    return set;
  }

  static all(): SlotSet {
    return SlotSet.of([[0, SLOT_COUNT - 1]]);
  }

  get size(): number {
    let size = 0;
    for (let i = 0; i < WORDS; i++) {
      let word = this.#words[i] as number;
      word -= (word >>> 1) & 0x55555555;
      word = (word & 0x33333333) + ((word >>> 2) & 0x33333333);
      size += Math.imul((word + (word >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
    }
    return size;
  }

  has(slot: number): boolean {
    return (((this.#words[slot >> 5] ?? 0) >>> slot) & 1) === 1;
  }

  union(other: SlotSet): SlotSet {
    const result = new SlotSet();
    const [a, b, words] = [this.#words, other.#words, result.#words];
    for (let i = 0; i < WORDS; i++) words[i] = (a[i] as number) | (b[i] as number);
    return result;
  }

  minus(other: SlotSet): SlotSet {
    const result = new SlotSet();
    const [a, b, words] = [this.#words, other.#words, result.#words];
    for (let i = 0; i < WORDS; i++) words[i] = (a[i] as number) & ~(b[i] as number);
    return result;
  }

  intersect(other: SlotSet): SlotSet {
    return this.minus(this.minus(other));
  }

  /** The `count` lowest slots. */
  lowest(count: number): SlotSet {
    const result = new SlotSet();
    let left = count;
    for (const [first, last] of this.ranges()) {
      if (left <= 0) break;
      result.#fill(first, Math.min(last, first + left - 1));
      left -= last - first + 1;
    }
    return result;
  }

  ranges(): SlotRange[] {
    const ranges: SlotRange[] = [];
    let first = -1;
    for (let i = 0; i < WORDS; i++) {
      const word = this.#words[i] as number;
      // A bit is set wherever a range starts, or has just ended.
      let edges = word ^ ((word << 1) | (first < 0 ? 0 : 1));
      for (; edges !== 0; edges &= edges - 1) {
        const slot = i * 32 + 31 - Math.clz32(edges & -edges);
        if (first >= 0) ranges.push([first, slot - 1]);
        first = first < 0 ? slot : -1;
      }
    }
    if (first >= 0) ranges.push([first, SLOT_COUNT - 1]);
    return ranges;
  }

  #fill(first: number, last: number): void {
    for (let i = first >> 5; i <= last >> 5; i++) {
      const low = i === first >> 5 ? -1 << first : -1;
      const high = i === last >> 5 ? -1 >>> (31 - (last & 31)) : -1;
      this.#words[i] = (this.#words[i] as number) | (low & high);
    }
  }
}

export function countSlots(ranges: readonly SlotRange[]): number {
  return ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

export function listSlots(ranges: readonly SlotRange[]): number[] {
  return ranges.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, i) => first + i),
  );
}

/** `0-100,200` */
export function formatRanges(ranges: readonly SlotRange[]): string {
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

export function parseRange(text: string): SlotRange {
  const [, first, last = first] = /^(\d{1,5})(?:-(\d{1,5}))?$/.exec(text) ?? [];
  if (!(Number(first) <= Number(last) && Number(last) < SLOT_COUNT))
    throw new Error("a slot range is malformed");
  return [Number(first), Number(last)];
}

export function parseRanges(text: string): SlotRange[] {
  return text === "" ? [] : text.split(",").map(parseRange);
}
