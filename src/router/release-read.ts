const LARGE_READ_BYTES = 4096;

/**
 * Bun allocates a buffer for each read. Freed now, its memory serves the next read while it is still
 * in the CPU's cache. Left to the collector, every read touches new pages.
 */
export function releaseRead(bytes: Buffer): void {
  if (bytes.length < LARGE_READ_BYTES) return;
  const { buffer, length } = bytes;
  if (buffer instanceof ArrayBuffer && buffer.byteLength === length) buffer.transfer(0);
}
