import { LRUCache } from "lru-cache";

/** A map that forgets its least recently used entries. `max` would allocate them all at once. */
export function lruMap<Value extends {}>(maxEntries: number): LRUCache<string, Value> {
  return new LRUCache({ maxSize: maxEntries, sizeCalculation: () => 1 });
}
