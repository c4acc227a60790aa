/** Objects by key, in the order of their addition. */
export class Multimap<T extends object> {
  // Most keys, such as an id, have one object, and a Set for each would outweigh the map.
  readonly #held = new Map<string, T | Set<T>>();

  get(key: string): T[] {
    const held = this.#held.get(key);
    if (held instanceof Set) return [...held];
    return held ? [held] : [];
  }

  add(key: string, object: T): void {
    const held = this.#held.get(key);
    if (held instanceof Set) held.add(object);
    else this.#held.set(key, held ? new Set([held, object]) : object);
  }

  delete(key: string, object: T): void {
    const held = this.#held.get(key);
    if (held instanceof Set) held.delete(object);
    if (held instanceof Set ? held.size === 0 : held === object) this.#held.delete(key);
  }
}
