// Finds an item by its id with one cache miss. A Map takes four, one after the other: the bucket,
// the entry, the key and its characters. Here the characters are in the slot, an open-addressed row.

/** A row is the hash, the id's length, then its characters, four to a word. UUIDs fit. */
const ROW_WORDS = 12;
const HEAD_WORDS = 2;
const MAX_INLINE_LENGTH = 4 * (ROW_WORDS - HEAD_WORDS);
/** In place of the length, for an id that is long or not Latin-1. It is compared as a string. */
const NOT_INLINE = -1;
/** In place of the hash. */
const EMPTY = 0;
const MIN_SLOTS = 16;

/** The row of the id in hand. */
const wanted = new Int32Array(ROW_WORDS);

export class IdIndex<Item extends { readonly id: string }> {
  #rows = new Int32Array(MIN_SLOTS * ROW_WORDS);
  #items = new Array<Item | undefined>(MIN_SLOTS).fill(undefined);
  #size = 0;

  get(id: string): Item | undefined {
    return this.#items[this.#slotOf(id)];
  }

  /** Replaces an item with the same id. */
  add(item: Item): void {
    const slot = this.#slotOf(item.id);
    if (!this.#items[slot]) this.#size++;
    this.#rows.set(wanted, slot * ROW_WORDS);
    this.#items[slot] = item;
    if (2 * this.#size > this.#items.length) this.#grow();
  }

  delete(id: string): void {
    const mask = this.#items.length - 1;
    let gap = this.#slotOf(id);
    if (!this.#items[gap]) return;
    this.#size--;
    // A search ends at an empty slot, so each item whose search crosses the gap moves into it.
    for (let slot = (gap + 1) & mask; this.#items[slot]; slot = (slot + 1) & mask) {
      const row = slot * ROW_WORDS;
      if (((slot - (this.#rows[row] as number)) & mask) < ((slot - gap) & mask)) continue;
      this.#rows.copyWithin(gap * ROW_WORDS, row, row + ROW_WORDS);
      this.#items[gap] = this.#items[slot];
      gap = slot;
    }
    this.#rows[gap * ROW_WORDS] = EMPTY;
    this.#items[gap] = undefined;
  }

  /** Where the id is, or else the empty slot where it belongs. Leaves its row in `wanted`. */
  #slotOf(id: string): number {
    const mask = this.#items.length - 1;
    for (let slot = want(id) & mask; ; slot = (slot + 1) & mask) {
      const row = slot * ROW_WORDS;
      if (this.#rows[row] === EMPTY) return slot;
      let same = 0;
      while (same < ROW_WORDS && this.#rows[row + same] === wanted[same]) same++;
      if (same < ROW_WORDS) continue;
      if (wanted[1] !== NOT_INLINE || this.#items[slot]?.id === id) return slot;
    }
  }

  #grow(): void {
    const items = this.#items;
    this.#rows = new Int32Array(2 * this.#rows.length);
    this.#items = new Array<Item | undefined>(2 * items.length).fill(undefined);
    this.#size = 0;
    for (const item of items) if (item) this.add(item);
  }
}

/** Fills `wanted`, and returns the hash: FNV-1a, folded so that its low bits depend on the rest. */
function want(id: string): number {
  for (let word = HEAD_WORDS; word < ROW_WORDS; word++) wanted[word] = 0;
  let hash = 0x811c9dc5 | 0;
  let allBits = 0;
  let packed = 0;
  for (let i = 0; i < id.length; i++) {
    const code = id.charCodeAt(i);
    hash = Math.imul(hash ^ code, 0x01000193);
    allBits |= code;
    packed = (packed << 8) | code;
    if (i < MAX_INLINE_LENGTH) wanted[HEAD_WORDS + (i >> 2)] = packed;
  }
  wanted[0] = hash ^ (hash >>> 16) || 1;
  wanted[1] = id.length <= MAX_INLINE_LENGTH && allBits <= 0xff ? id.length : NOT_INLINE;
  return wanted[0];
}
