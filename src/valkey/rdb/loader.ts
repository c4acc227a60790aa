// Writes the keys of RDB files to the primaries that own them, whatever shape the files came from.

import { messageOf } from "../../lib/errors.ts";
import { CommandError, type ServerAddress } from "../protocol/connection.ts";
import { Wire } from "../protocol/wire.ts";
import { batchOf, keySlots } from "../slots/key-slots.ts";
import { listSlots, SLOT_COUNT, type SlotRange, type SlotSet } from "../slots/slot-set.ts";
import { commandsFor } from "./commands.ts";
import type { Batch, Entry } from "./reader.ts";

/** What a server may have yet to answer, so that it works while the next stored part is checked. */
const IN_FLIGHT_BYTES = 4 * 1024 * 1024;

export interface Primary {
  readonly pod: string;
  readonly address: ServerAddress;
  /** Undefined outside a cluster. */
  readonly slots: readonly SlotRange[] | undefined;
}

/** The server would say the same again, until its settings or the data change. */
export class LoadRefused extends Error {
  constructor(
    readonly reason: "InsufficientMemory" | "InvalidConfig" | "DataRefused",
    message: string,
  ) {
    super(message);
  }
}

export class Loader {
  keys = 0;
  hasModuleData = false;
  readonly #lanes: Lane[] = [];
  readonly #bySlot = Array<Lane | undefined>(SLOT_COUNT);
  readonly #libraries = new Set<string>();

  static async open(primaries: readonly Primary[], signal: AbortSignal): Promise<Loader> {
    const loader = new Loader();
    try {
      for (const primary of primaries) {
        const lane = new Lane(primary, await Wire.open(primary.address, signal));
        loader.#lanes.push(lane);
        for (const slot of listSlots(primary.slots ?? [[0, SLOT_COUNT - 1]]))
          loader.#bySlot[slot] = lane;
      }
      return loader;
    } catch (error) {
      loader[Symbol.dispose]();
      throw error;
    }
  }

  /**
   * Resolves once every key is acknowledged. `owned` names the slots of the shard that wrote the
   * file: it may also hold stale keys of others, left by a move that was cut off.
   */
  async load(batches: AsyncIterable<Batch>, owned?: SlotSet): Promise<void> {
    for await (const batch of batches) {
      this.hasModuleData ||= batch.hasModuleData;
      for (const code of batch.libraries) await this.#addLibrary(code);
      for (const [lane, { entries, slots }] of this.#route(batch.entries, owned)) {
        await lane.send(batch, entries, slots);
        this.keys += entries.length;
      }
    }
    for (const lane of this.#lanes) await lane.settle(0);
  }

  [Symbol.dispose](): void {
    for (const { wire } of this.#lanes) wire[Symbol.dispose]();
  }

  /** Every shard gets every library. Of two with one name, the first stays. */
  async #addLibrary(code: Buffer): Promise<void> {
    const name = /\sname="?(\w+)/i.exec(code.toString("latin1", 0, code.indexOf("\n")))?.[1] ?? "";
    if (this.#libraries.has(name)) return;
    this.#libraries.add(name);
    for (const lane of this.#lanes) await lane.addLibrary(code);
  }

  #route(all: Entry[], owned: SlotSet | undefined) {
    const routes = new Map<Lane, { entries: Entry[]; slots?: number[] }>();
    const [first] = this.#lanes;
    if (all.length === 0) return routes;
    if (first && !first.primary.slots && !owned) return routes.set(first, { entries: all });
    const slots = keySlots(batchOf(all.map(({ key }) => key)));
    for (let i = 0; i < all.length; i++) {
      const slot = slots[i] ?? 0;
      if (owned && !owned.has(slot)) continue;
      const lane = this.#bySlot[slot];
      if (!lane) throw new Error(`no primary has the slot ${slot}`);
      if (!routes.has(lane)) routes.set(lane, { entries: [], slots: lane.primary.slots && [] });
      const route = routes.get(lane);
      route?.entries.push(all[i] as Entry);
      route?.slots?.push(slot);
    }
    return routes;
  }
}

/** The connection to one primary. */
class Lane {
  #database = 0;
  readonly #unanswered: { count: number; size: number }[] = [];
  #unansweredBytes = 0;

  constructor(
    readonly primary: Primary,
    readonly wire: Wire,
  ) {}

  async send({ bytes, database }: Batch, entries: Entry[], slots?: number[]): Promise<void> {
    if (database !== this.#database) await this.#select(database);
    const commands = commandsFor(bytes, entries, slots);
    this.wire.write(commands.bytes);
    this.#unanswered.push({ count: commands.count, size: commands.bytes.length });
    this.#unansweredBytes += commands.bytes.length;
    await this.settle(IN_FLIGHT_BYTES);
  }

  /** Takes replies until at most this many bytes of commands are unanswered. */
  async settle(bytes: number): Promise<void> {
    while (this.#unansweredBytes > bytes) {
      const { count = 0, size = 0 } = this.#unanswered.shift() ?? {};
      await this.wire.expectOk(count).catch(this.#fail);
      this.#unansweredBytes -= size;
    }
  }

  async addLibrary(code: Buffer): Promise<void> {
    await this.settle(0);
    // The reply has a length, and then the library's name.
    await this.wire.ask("FUNCTION", "LOAD", "REPLACE", code).catch(this.#fail);
    await this.wire.line().catch(this.#fail);
  }

  /** Never in a pipeline: after a refusal, the keys behind it would land in the wrong database. */
  async #select(database: number): Promise<void> {
    await this.settle(0);
    await this.wire.ask("SELECT", database).catch((error: unknown) => {
      if (!(error instanceof CommandError && error.message.startsWith("ERR"))) this.#fail(error);
      throw lacksDatabase(this.primary, database);
    });
    this.#database = database;
  }

  readonly #fail = (error: unknown): never => {
    const { pod } = this.primary;
    const words = error instanceof CommandError ? error.message : "";
    if (words.startsWith("OOM")) throw outOfMemory(pod);
    if (!words.startsWith("ERR")) throw new Error(`${pod}: ${messageOf(error)}`, { cause: error });
    const message = `${pod} refused some of the data. It needs the modules of the server that wrote it, and no older a version. It said: ${words}`;
    throw new LoadRefused("DataRefused", message);
  };
}

export function lacksDatabase(
  { pod, slots }: Omit<Primary, "address">,
  index: number,
): LoadRefused {
  const key = slots ? "cluster-databases" : "databases";
  const message = `There are keys in database ${index}, which ${pod} lacks. Set spec.config.${key} to ${index + 1} or more.`;
  return new LoadRefused("InvalidConfig", message);
}

export function outOfMemory(pod: string): LoadRefused {
  const message = `The data does not fit in the maxmemory of ${pod}. Raise resources.limits.memory, or add shards.`;
  return new LoadRefused("InsufficientMemory", message);
}
