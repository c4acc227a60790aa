// Most requests repeat the host, port and key of the one before. Taking that request's string again
// spares an allocation, and the hash that a Map would compute for a new one.
import type { Reader } from "./protobuf.ts";

const MAX_LENGTH = 128;

/** Makes strings from bytes, and remembers the last. */
export class RecentText {
  readonly #words = new Int32Array(MAX_LENGTH / 4);
  #text = "";

  read({ bytes, words }: Reader, start: number, end: number): string {
    const length = end - start;
    if (length < 4 || length > MAX_LENGTH) return latin1(bytes, start, end);
    // The text may be another client's key, so this takes the same time wherever the two differ.
    let difference = length ^ this.#text.length;
    for (let i = 0; 4 * i < length; i++) {
      const word = words.getInt32(Math.min(start + 4 * i, end - 4), true);
      difference |= word ^ (this.#words[i] as number);
      this.#words[i] = word;
    }
    if (difference !== 0) this.#text = latin1(bytes, start, end);
    return this.#text;
  }
}

/** What `toString("latin1")` calls, once it has parsed the name of the encoding. */
function latin1(bytes: Buffer, start: number, end: number): string {
  return (bytes as Buffer & { latin1Slice(start: number, end: number): string }).latin1Slice(
    start,
    end,
  );
}
