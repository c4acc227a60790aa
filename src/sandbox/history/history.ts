// Keeps one entry for each sandbox that has ended, and answers questions about them.
//
// Adding an entry waits for nothing. Entries gather in memory, and go to the object store in
// batches. What the store does not take stays in memory, up to a limit, and is tried again.

import type { KeyStore } from "../../http/keys/key-store.ts";
import { durationMs } from "../../lib/duration.ts";
import { messageOf } from "../../lib/errors.ts";
import { type ObjectStore, StoreError } from "../../objects/store.ts";
import type { Context } from "../../runtime/part.ts";
import { droppedHistory } from "../metrics.ts";
import { SandboxError } from "../model/errors.ts";
import { ENDINGS, type Ending, type Sandbox, type Usage } from "../model/sandbox.ts";
import type { SandboxSettings } from "../settings.ts";
import type { SandboxCache } from "../store/cache.ts";
import {
  type BatchRef,
  batchesBetween,
  decodeBatch,
  listBatches,
  newBatchKey,
  writeBatch,
} from "./batches.ts";
import { entryOf, type HistoryEntry, type HistoryFilter, matcherOf, UsageTotals } from "./entry.ts";

const FIRST_FLUSH_MS = 1000;
const FLUSH_EVERY_MS = 10_000;
const MAX_BATCH_BYTES = 512 * 1024;
const MAX_HELD_BYTES = 16 * 1024 * 1024;
const READS_AT_ONCE = 8;

interface Batch {
  readonly namespaceUid: string;
  readonly entries: HistoryEntry[];
  bytes: number;
  /** Set once it is closed. A second try writes the same object. */
  key?: string;
}

export class History {
  /** Oldest first. */
  readonly #held = new Set<Batch>();
  readonly #open = new Map<string, Batch>();
  #heldBytes = 0;
  #flushing: Promise<void> | undefined;
  #problem: string | undefined;

  constructor(
    readonly context: Pick<Context, "clock" | "log" | "signal">,
    readonly settings: SandboxSettings["history"],
    readonly objects: ObjectStore | undefined,
    readonly cache: SandboxCache,
    readonly keys: KeyStore,
  ) {
    cache.on("endedInStorage", (sandbox, ending) => this.add(sandbox, ending, undefined));
  }

  add(sandbox: Sandbox, ending: Ending, usage: Usage | undefined): void {
    const entry = this.#entryOf(sandbox, ending, usage);
    this.context.log.info({ sandbox: entry }, "A sandbox ended");
    const namespaceUid = this.keys.namespaces.get(entry.namespace)?.metadata.uid;
    if (!namespaceUid) return;
    const batch = this.#open.getOrInsert(namespaceUid, { namespaceUid, entries: [], bytes: 0 });
    const bytes = JSON.stringify(entry).length;
    batch.entries.push(entry);
    batch.bytes += bytes;
    this.#held.add(batch);
    this.#heldBytes += bytes;
    if (batch.bytes >= MAX_BATCH_BYTES) this.#open.delete(namespaceUid);
    for (const oldest of this.#held) {
      if (this.#heldBytes <= MAX_HELD_BYTES) break;
      if (this.objects) droppedHistory.inc(oldest.entries.length);
      this.#forget(oldest);
    }
    if (this.objects) this.#flushing ??= this.#flushWhileBusy();
  }

  /** The newest that match. */
  async list(filter: HistoryFilter, limit: number) {
    let items: HistoryEntry[] = [];
    const take = (entries: readonly HistoryEntry[]): void => {
      items = [...items, ...entries].sort(newestFirst).slice(0, limit + 1);
    };
    const hasEnough = (lastEnd: number) => Date.parse(items[limit]?.endedAt ?? "") > lastEnd;
    const unreadable = await this.#read(filter, take, hasEnough);
    return { items: items.slice(0, limit), more: items.length > limit, unreadable };
  }

  async usage(filter: HistoryFilter, by: readonly string[]) {
    const totals = new UsageTotals(by);
    const unreadable = await this.#read(filter, (entries) => {
      for (const entry of entries) totals.add(entry);
    });
    return { items: totals.list(), unreadable };
  }

  async flush(): Promise<void> {
    const { objects } = this;
    if (!objects) return;
    this.#open.clear();
    try {
      for (const batch of [...this.#held]) {
        const lastEnd = Math.max(...batch.entries.map(({ endedAt }) => Date.parse(endedAt)));
        batch.key ??= newBatchKey(batch.namespaceUid, lastEnd);
        await writeBatch(objects, batch.key, batch.entries);
        this.#forget(batch);
      }
      this.#problem = undefined;
    } catch (err) {
      if (messageOf(err) !== this.#problem)
        this.context.log.warn({ err }, "History is not being stored; will retry");
      this.#problem = messageOf(err);
    }
  }

  /** Deletes the batches whose retention has passed. */
  async prune(assertLeading: () => void): Promise<void> {
    const { objects } = this;
    if (!objects) return;
    for await (const { key, lastEnd } of listBatches(objects, undefined, this.#uidsOf(undefined))) {
      assertLeading();
      if (lastEnd < this.#keptSince()) await objects.delete(key);
    }
  }

  /** Gives the number of batches that are damaged. */
  async #read(
    asked: HistoryFilter,
    take: (entries: readonly HistoryEntry[]) => void,
    hasEnough = (_lastEnd: number): boolean => false,
  ): Promise<number> {
    const { objects } = this;
    const since = Math.max(asked.since, this.#keptSince());
    const until = Math.min(asked.until, this.context.clock.now() + FLUSH_EVERY_MS);
    const matches = matcherOf({ ...asked, since, until });
    const uids = this.#uidsOf(asked.namespace);
    const held = [...this.#held].filter(({ namespaceUid }) => uids.has(namespaceUid));
    const own = held.flatMap(({ entries }) => entries);
    take([...own, ...(objects ? [] : this.#seenEnding(own))].filter(matches));
    if (!objects) return 0;

    let unreadable = 0;
    try {
      for await (const day of batchesBetween(objects, uids, since, until)) {
        const stored = day.filter(({ key }) => !held.some((batch) => batch.key === key));
        for (let at = 0; at < stored.length; at += READS_AT_ONCE) {
          if (hasEnough(stored[at]?.lastEnd ?? 0)) return unreadable;
          const some = stored.slice(at, at + READS_AT_ONCE);
          unreadable += await readEach(objects, some, (entries) => take(entries.filter(matches)));
        }
      }
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      throw new SandboxError("UNAVAILABLE", `History cannot be read. ${error.message}`);
    }
    return unreadable;
  }

  /** With no store, a replica that does not lead knows only what its watch has shown it. */
  #seenEnding(known: readonly HistoryEntry[]): HistoryEntry[] {
    const ids = new Set(known.map(({ sandboxId }) => sandboxId));
    return this.cache
      .list()
      .flatMap((it) =>
        it.ending && isFinal(it.ending) && !ids.has(it.id)
          ? [this.#entryOf(it, it.ending, undefined)]
          : [],
      );
  }

  #entryOf(sandbox: Sandbox, ending: Ending, usage: Usage | undefined): HistoryEntry {
    const at = ending.at ?? this.context.clock.now();
    return entryOf(sandbox, { ...ending, at }, usage, this.keys.nameOf(sandbox.owner));
  }

  async #flushWhileBusy(): Promise<void> {
    const { clock, signal } = this.context;
    await clock.sleep(FIRST_FLUSH_MS, signal);
    while (this.#held.size > 0 && !signal.aborted) {
      await this.flush();
      await clock.sleep(FLUSH_EVERY_MS, signal);
    }
    this.#flushing = undefined;
  }

  #forget(batch: Batch): void {
    if (this.#held.delete(batch)) this.#heldBytes -= batch.bytes;
    if (this.#open.get(batch.namespaceUid) === batch) this.#open.delete(batch.namespaceUid);
  }

  #keptSince(): number {
    return Math.max(0, this.context.clock.now() - durationMs(this.settings.retention));
  }

  #uidsOf(only: string | undefined): Set<string> {
    const all = this.keys.namespaces.list().map(({ metadata }) => metadata);
    return new Set(all.filter(({ name }) => name === (only ?? name)).map(({ uid }) => uid));
  }
}

/** They are fetched at once, and unpacked in turn. Gives the number that are damaged. */
async function readEach(
  objects: ObjectStore,
  batches: readonly BatchRef[],
  take: (entries: HistoryEntry[]) => void,
): Promise<number> {
  let damaged = 0;
  for (const bytes of await Promise.all(batches.map(({ key }) => objects.get(key)))) {
    const entries = bytes ? decodeBatch(bytes) : [];
    if (entries) take(entries);
    else damaged++;
  }
  return damaged;
}

/** False where only a Pod's part has ended, and the sandbox goes on elsewhere. */
export function isFinal({ reason }: Ending): boolean {
  return reason !== ENDINGS.stored.reason && reason !== ENDINGS.moved.reason;
}

function newestFirst(a: HistoryEntry, b: HistoryEntry): number {
  return a.endedAt + a.sandboxId < b.endedAt + b.sandboxId ? 1 : -1;
}
