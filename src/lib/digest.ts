export function sha256(text: string): string {
  return Bun.SHA256.hash(text, "hex");
}

/** A digest of JSON data that does not depend on the order of keys. */
export function hashOf(value: unknown, length = 16): string {
  const json = JSON.stringify(value, (_key, item: unknown) =>
    item && typeof item === "object" && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
  return sha256(json ?? "").slice(0, length);
}

export function randomHex(bytes: number): string {
  return crypto.getRandomValues(Buffer.alloc(bytes)).toString("hex");
}
