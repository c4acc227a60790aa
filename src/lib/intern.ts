import { LRUCache } from "lru-cache";

/** Bounded by the length of the values' JSON. One that is too long is simply not shared. */
const recent = new LRUCache<string, object>({
  maxSize: 1 << 18,
  maxEntrySize: 1 << 13,
  sizeCalculation: (_, json) => json.length,
});

/** One object for equal JSON values, of which thousands would be held. Nobody may change it. */
export function intern<T extends object | undefined>(value: T): T {
  if (value === undefined) return value;
  const json = JSON.stringify(value);
  const known = recent.get(json);
  if (!known) recent.set(json, Object.freeze(value));
  return (known ?? value) as T;
}
