// The objects that an informer has seen, with indexes and change notices.
import { Multimap } from "../lib/multimap.ts";
import { type KubeObject, keyOf, type Ref } from "./resource.ts";

/** `next` is undefined for a deletion, and `previous` for an addition. */
export type ChangeHandler<T> = (next: T | undefined, previous: T | undefined) => void;

export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  // Indexes come first, so that a handler finds them current.
  readonly #indexes = new Set<ChangeHandler<T>>();
  readonly #handlers = new Set<ChangeHandler<T>>();
  readonly #onHandlerError: (error: unknown) => void;

  constructor(onHandlerError: (error: unknown) => void) {
    this.#onHandlerError = onHandlerError;
  }

  get size(): number {
    return this.#objects.size;
  }

  /** The result is shared with every other reader: never change it. */
  get(ref: Ref | string): T | undefined {
    return this.#objects.get(typeof ref === "string" ? ref : keyOf(ref));
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  /** Reports the present objects as additions, then every change, until `signal` aborts. */
  subscribe(handler: ChangeHandler<T>, signal: AbortSignal): void {
    this.#attach(this.#handlers, handler, signal);
  }

  /** Returns a look-up of the objects for which `valuesOf` gives a value. */
  index(valuesOf: (object: T) => readonly string[], signal: AbortSignal): (value: string) => T[] {
    const byValue = new Multimap<T>();
    const update: ChangeHandler<T> = (next, previous) => {
      if (previous) for (const value of valuesOf(previous)) byValue.delete(value, previous);
      if (next) for (const value of valuesOf(next)) byValue.add(value, next);
    };
    this.#attach(this.#indexes, update, signal);
    return (value) => byValue.get(value);
  }

  protected put(object: T): void {
    const key = keyOf(object.metadata);
    // The same name with another UID is a deletion and an addition.
    if (this.#objects.get(key)?.metadata.uid !== object.metadata.uid) this.remove(key);
    const previous = this.#objects.get(key);
    if (previous?.metadata.resourceVersion === object.metadata.resourceVersion) return;
    this.#objects.set(key, object);
    this.#notify(object, previous);
  }

  protected remove(key: string): void {
    const previous = this.#objects.get(key);
    if (this.#objects.delete(key)) this.#notify(undefined, previous);
  }

  #attach(set: Set<ChangeHandler<T>>, handler: ChangeHandler<T>, signal: AbortSignal): void {
    if (signal.aborted) return;
    for (const object of this.list()) this.#call(handler, object, undefined);
    if (signal.aborted) return;
    set.add(handler);
    signal.addEventListener("abort", () => set.delete(handler), { once: true });
  }

  #notify(next: T | undefined, previous: T | undefined): void {
    for (const handler of [...this.#indexes, ...this.#handlers])
      this.#call(handler, next, previous);
  }

  #call(handler: ChangeHandler<T>, next: T | undefined, previous: T | undefined): void {
    try {
      handler(next, previous);
    } catch (error) {
      this.#onHandlerError(error);
    }
  }
}
