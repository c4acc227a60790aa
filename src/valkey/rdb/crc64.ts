// The CRC-64 (Jones, reflected) that ends an RDB file and each DUMP payload. It is kept as two
// 32-bit halves, since BigInt arithmetic is far too slow for each byte, and takes four bytes a step.

const POLYNOMIAL = 0x95ac9329ac4bc9b5n;
const LOW = new Int32Array(4 * 256);
const HIGH = new Int32Array(4 * 256);

for (let byte = 0; byte < 256; byte++) {
  let crc = BigInt(byte);
  for (let table = 0; table < 4; table++) {
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? POLYNOMIAL : 0n);
    LOW[table * 256 + byte] = Number(BigInt.asIntN(32, crc));
    HIGH[table * 256 + byte] = Number(BigInt.asIntN(32, crc >> 32n));
  }
}

export class Crc64 {
  #low = 0;
  #high = 0;

  update(bytes: Buffer, start: number, end: number): this {
    let [low, high, at] = [this.#low, this.#high, start];
    for (; at + 4 <= end; at += 4) {
      const word = low ^ bytes.readInt32LE(at);
      const a = 768 + (word & 255);
      const b = 512 + ((word >>> 8) & 255);
      const c = 256 + ((word >>> 16) & 255);
      const d = word >>> 24;
      low = high ^ (LOW[a] ?? 0) ^ (LOW[b] ?? 0) ^ (LOW[c] ?? 0) ^ (LOW[d] ?? 0);
      high = (HIGH[a] ?? 0) ^ (HIGH[b] ?? 0) ^ (HIGH[c] ?? 0) ^ (HIGH[d] ?? 0);
    }
    for (; at < end; at++) {
      const index = (low ^ (bytes[at] ?? 0)) & 255;
      low = ((low >>> 8) | (high << 24)) ^ (LOW[index] ?? 0);
      high = (high >>> 8) ^ (HIGH[index] ?? 0);
    }
    this.#low = low;
    this.#high = high;
    return this;
  }

  /** Its eight bytes, as they are stored. */
  writeTo(target: Buffer, at: number): Buffer {
    target.writeInt32LE(this.#low, at);
    target.writeInt32LE(this.#high, at + 4);
    return target;
  }
}
