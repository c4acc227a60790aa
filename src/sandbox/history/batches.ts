// History in the object store: `history/<day>/<namespace's UID>/<last end>-<random>.jsonl.gz`.
//
// A batch is written once and never changed, so replicas need no lock. A UID keeps a namespace from
// seeing an earlier one's of the same name, and a cluster from seeing another's in a shared store.

import { instant } from "../../lib/clock.ts";
import { randomHex } from "../../lib/digest.ts";
import type { ObjectStore } from "../../objects/store.ts";
import type { HistoryEntry } from "./entry.ts";

const PREFIX = "history/";
const DAY_MS = 86_400_000;
const KEY = /^history\/[-0-9]{10}\/([^/]+)\/(\d+)-[0-9a-f]+\.jsonl\.gz$/;

export interface BatchRef {
  readonly key: string;
  /** None of its entries ended later. */
  readonly lastEnd: number;
}

export function newBatchKey(namespaceUid: string, lastEnd: number): string {
  return `${folderOf(lastEnd)}${namespaceUid}/${lastEnd}-${randomHex(6)}.jsonl.gz`;
}

export async function writeBatch(
  objects: ObjectStore,
  key: string,
  entries: readonly HistoryEntry[],
): Promise<void> {
  const text = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
  await objects.put(key, Bun.gzipSync(text));
}

/** Undefined if it is damaged. */
export function decodeBatch(bytes: Uint8Array): HistoryEntry[] | undefined {
  try {
    return Bun.JSONL.parse(Bun.gunzipSync(bytes as Uint8Array<ArrayBuffer>)) as HistoryEntry[];
  } catch {
    return undefined;
  }
}

/** Newest first, and one day's list at a time. */
export async function* batchesBetween(
  objects: ObjectStore,
  namespaceUids: ReadonlySet<string>,
  since: number,
  until: number,
): AsyncGenerator<BatchRef[]> {
  const only = namespaceUids.size === 1 ? `${[...namespaceUids][0]}/` : "";
  // A batch that was closed after midnight holds entries from before it.
  for (let day = until + DAY_MS; folderOf(day) >= folderOf(since); day -= DAY_MS) {
    const batches = await Array.fromAsync(
      listBatches(objects, folderOf(day) + only, namespaceUids),
    );
    yield batches.filter(({ lastEnd }) => lastEnd >= since).sort((a, b) => b.lastEnd - a.lastEnd);
  }
}

export async function* listBatches(
  objects: ObjectStore,
  prefix: string | undefined,
  namespaceUids: ReadonlySet<string>,
): AsyncGenerator<BatchRef> {
  for await (const { key } of objects.list(prefix ?? PREFIX)) {
    const [, uid = "", lastEnd] = KEY.exec(key) ?? [];
    if (namespaceUids.has(uid)) yield { key, lastEnd: Number(lastEnd) };
  }
}

function folderOf(time: number): string {
  return `${PREFIX}${instant(time).slice(0, 10)}/`;
}
