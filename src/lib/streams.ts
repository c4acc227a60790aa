/** All the bytes, or undefined as soon as there are more than `maxBytes`. */
export async function readAtMost(
  stream: AsyncIterable<Uint8Array> | null,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream ?? []) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Chunks may end inside a line, or inside a character. */
export class LineSplitter {
  readonly #decoder = new TextDecoder();
  readonly #maxLength: number;
  #rest = "";

  /** What a line has beyond `maxLength` characters is dropped. */
  constructor(maxLength = Number.POSITIVE_INFINITY) {
    this.#maxLength = maxLength;
  }

  get unfinished(): boolean {
    return this.#rest !== "";
  }

  push(chunk: Uint8Array): string[] {
    const lines = this.#decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] =
      this.#rest + (lines[0] ?? "").slice(0, Math.max(0, this.#maxLength - this.#rest.length));
    this.#rest = lines.pop() ?? "";
    return lines.filter((line) => line !== "");
  }
}
