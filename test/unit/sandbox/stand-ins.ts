// Agents and an object store in memory, for races whose order a test must choose.

import { StoreError } from "../../../src/objects/store.ts";

export class FakeAgents {
  readonly #byPod = new Map();

  /** The agent in that sandbox's Pod. */
  of({ placement }) {
    return this.#byPod.getOrInsertComputed(placement.uid, () => ({
      files: "",
      turn: 0,
      isFrozen: false,
      hasStarted: false,
    }));
  }

  /** One replica's client, whose calls a test may replace. */
  client() {
    const of = (sandbox) => this.of(sandbox);
    return {
      init: async (sandbox) => void Object.assign(of(sandbox), { hasStarted: true }),
      reset: async () => true,
      metrics: async () => ({}),
      usage: async (sandbox) => of(sandbox).usage,
      require: async () => {},
      async align(sandbox) {
        const { turn, pause } = sandbox;
        if (turn > of(sandbox).turn) Object.assign(of(sandbox), { turn, isFrozen: !!pause });
      },
      async *save(sandbox) {
        yield Buffer.from(`files:${of(sandbox).files}`);
      },
      async restore(sandbox, bytes) {
        of(sandbox).files = Buffer.concat(await Array.fromAsync(bytes))
          .toString()
          .slice(6);
      },
    };
  }
}

export class MemoryStore {
  readonly held = new Map();
  isDown = false;

  async put(key, bytes) {
    this.#reach().set(key, Uint8Array.from(bytes));
  }

  async get(key) {
    return this.#reach().get(key);
  }

  async *list(prefix) {
    for (const key of [...this.#reach().keys()])
      if (key.startsWith(prefix)) yield { key, modifiedAt: 0 };
  }

  async delete(key) {
    this.#reach().delete(key);
  }

  #reach() {
    if (this.isDown) throw new StoreError("The object store is down.");
    return this.held;
  }
}
