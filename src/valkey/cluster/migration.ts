// Moves slots from one primary to another.
//
// Key by key, the order is what keeps data: the target is marked as importing before the source as
// migrating, so a redirected client is always served, and the owner changes only once the source
// holds no key of the slot. The marks live on the servers, so the next pass finds a move that was
// cut off and finishes it.

import type { Address } from "../../lib/address.ts";
import { CommandError, type Connection, type ValkeyCommand } from "../protocol/connection.ts";
import { parseInfo } from "../protocol/info.ts";
import { parseRecords } from "../protocol/replies.ts";
import { listSlots, type SlotRange } from "../slots/slot-set.ts";
import { LEGACY_SLOTS_PER_STEP, oneStepByKey } from "./reshard.ts";
import { askIn, slotsWithStreamGroups } from "./survey.ts";

const SLOTS_PER_BATCH = 256;
const KEYS_PER_MIGRATE = 100;
const MIGRATE_MS = 60_000;
const WATCH_MS = 3000;

export interface Migration {
  readonly source: Connection;
  readonly target: Connection;
  readonly sourceId: string;
  readonly targetId: string;
  /** How the source reaches the target. */
  readonly login: Address & { readonly username: string; readonly password: string };
  /**
   * From Valkey 8 on, SETSLOT blocks until the node's replicas have it. A pipeline then gains
   * nothing, and Valkey 9.0 can leave the rest of one unread.
   */
  readonly marksBlock: boolean;
  /** Throws if the work has to stop. It is called before each change. */
  guard(): void;
}

/** Functions belong to no slot, so no move brings them. A library that the target has is left as it is. */
async function copyFunctions({ source, target, guard }: Migration): Promise<void> {
  const libraries = async (server: Connection) => {
    const reply = await server.call(["FUNCTION", "LIST", "WITHCODE"], { binary: true });
    const field = (flat: Buffer[], name: string) =>
      flat[flat.findIndex((key, i) => i % 2 === 0 && String(key) === name) + 1] as Buffer;
    return new Map(
      (reply as Buffer[][]).map((it) => [
        String(field(it, "library_name")),
        field(it, "library_code"),
      ]),
    );
  };
  const present = await libraries(target);
  for (const [name, code] of await libraries(source)) {
    guard();
    if (!present.has(name)) await target.call(["FUNCTION", "LOAD", code]);
  }
}

/** One step of a move, by the fastest method that carries all that the slots hold. */
export async function migrate(
  migration: Migration,
  ranges: readonly SlotRange[],
  mayBeAtomic: boolean,
): Promise<"moved" | "started" | "failed"> {
  await copyFunctions(migration);
  // An atomic move drops a group's pending entries whose messages were deleted or trimmed away.
  const byKey = mayBeAtomic
    ? await slotsWithStreamGroups(migration.source, ranges, LEGACY_SLOTS_PER_STEP)
    : ranges;
  const outcome = byKey.length > 0 ? "unsupported" : await migrateAtomically(migration, ranges);
  if (outcome !== "unsupported") return outcome;
  await migrateByKey(migration, oneStepByKey(byKey.length > 0 ? byKey : ranges));
  return "moved";
}

/** The servers do the work, and undo it if it fails. A module that predates it can rule it out. */
export async function migrateAtomically(
  migration: Migration,
  ranges: readonly SlotRange[],
): Promise<"started" | "failed" | "unsupported"> {
  const { source, targetId, guard } = migration;
  guard();
  const [reply] = await source.send([
    ["CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", ...ranges.flat(), "NODE", targetId],
  ]);
  if (reply instanceof CommandError && reply.message.includes("does not support atomic"))
    return "unsupported";
  throwRefusal([reply]);
  for (const until = performance.now() + WATCH_MS; performance.now() < until; await Bun.sleep(20)) {
    const [job] = parseRecords(await source.call(["CLUSTER", "GETSLOTMIGRATIONS"]));
    if (job?.state === "success") break;
    if (job?.state === "failed" || job?.state === "cancelled") return "failed";
  }
  return "started";
}

/** For servers that cannot move slots atomically. It can be cut off anywhere and run again. */
export async function migrateByKey(
  migration: Migration,
  ranges: readonly SlotRange[],
): Promise<void> {
  const { source, target, sourceId, targetId, marksBlock, guard } = migration;
  const mark = (node: Connection, slots: readonly number[], state: string, id: string) => {
    guard();
    const commands = slots.map((slot): ValkeyCommand => ["CLUSTER", "SETSLOT", slot, state, id]);
    return node.send(commands, { timeoutMs: MIGRATE_MS });
  };
  const all = listSlots(ranges);
  for (let start = 0; start < all.length; start += SLOTS_PER_BATCH) {
    const slots = all.slice(start, start + SLOTS_PER_BATCH);
    const groups = marksBlock ? slots.map((slot) => [slot]) : [slots];
    await staggered(
      groups,
      async (group) => throwRefusal(await mark(target, group, "IMPORTING", sourceId)),
      async (group) => throwRefusal(await mark(source, group, "MIGRATING", targetId)),
    );
    // Asked only now: from here on, a new key of these slots is made on the target.
    const { databases } = parseInfo(String(await source.call(["INFO"])));
    for (const database of databases) await drain(migration, slots, database);
    if (!(await source.isPrimary())) throw new CommandError("the source is no longer a primary");
    // Only now: on hearing of the new owner, the source deletes whatever it still holds.
    await staggered(
      groups,
      async (group) => throwRefusal(await mark(target, group, "NODE", targetId)),
      // The source may have heard already, and on losing its last slot have become a replica.
      async (group) => mark(source, group, "NODE", targetId),
    );
  }
}

/** Each item gets `first` and then `second`, which runs beside the next item's `first`. */
async function staggered<T>(
  items: readonly T[],
  first: (item: T) => Promise<unknown>,
  second: (item: T) => Promise<unknown>,
): Promise<void> {
  let behind: Promise<unknown> | undefined;
  for (const item of items) {
    await Promise.all([first(item), behind]);
    behind = second(item);
  }
  await behind;
}

async function drain(
  { source, login, guard }: Migration,
  all: readonly number[],
  database: number,
) {
  const { host, port, username, password } = login;
  const send = (commands: ValkeyCommand[]) => askIn(source, database, commands, MIGRATE_MS);
  for (let slots = all; slots.length > 0; ) {
    const lists = slots.map(
      (slot): ValkeyCommand => ["CLUSTER", "GETKEYSINSLOT", slot, KEYS_PER_MIGRATE],
    );
    const keys = (await send(lists)) as Buffer[][];
    slots = slots.filter((_, i) => keys[i]?.length !== 0);
    guard();
    // REPLACE, because a key that an earlier attempt left on both sides is newest on the source.
    const options = [database, MIGRATE_MS, "REPLACE", "AUTH2", username, password];
    await send(
      keys
        .filter((names) => names.length > 0)
        .map((names): ValkeyCommand => ["MIGRATE", host, port, "", ...options, "KEYS", ...names]),
    );
  }
}

function throwRefusal(replies: readonly unknown[]): void {
  for (const reply of replies) if (reply instanceof CommandError) throw reply;
}
