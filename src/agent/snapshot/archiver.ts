// Saves and restores this container's files. It is loaded on first use.

import type { SaveResult } from "../contract.ts";
import type { Children } from "../processes/children.ts";
import { Failure, toFailure } from "../protocol/failure.ts";
import type { SavedSettings } from "./format.ts";
import { Helper } from "./helper.ts";
import { readLayout } from "./layout.ts";
import type { SaveJob } from "./save.ts";

/** How long the result of a save waits to be asked for. */
const RESULT_KEPT_MS = 120_000;

export interface Save {
  readonly bytes: AsyncIterable<Uint8Array>;
  /** Resolves when no file is being read any more. */
  readonly over: Promise<unknown>;
  cancel(): void;
}

export class Archiver {
  /** A helper must not be frozen or killed with the sandbox's processes, so those wait for this. */
  indexed: Promise<readonly number[]> = Promise.resolve([]);
  readonly #results = new Map<string, () => Promise<SaveResult>>();

  constructor(readonly children: Children) {}

  /** See changes.ts. Without an index, snapshots are only larger. */
  startIndex(): void {
    const layout = readLayout([]);
    if (layout.marksAncestors) return;
    const helper = new Helper(this.children, ["index", JSON.stringify(layout)]);
    void helper.feed([]);
    this.indexed = helper.result<number[]>().catch(() => []);
  }

  async save(
    transfer: string,
    scratch: readonly string[],
    options: Pick<SaveJob, "settings" | "maxEntries">,
  ): Promise<Save> {
    const job: SaveJob = { ...options, layout: readLayout(scratch), index: await this.indexed };
    const helper = new Helper(this.children, ["save"]);
    void helper.feed([Buffer.from(JSON.stringify(job))]);
    let checksum = 0;
    async function* bytes(): AsyncGenerator<Uint8Array> {
      for await (const chunk of helper.output()) {
        checksum = Bun.hash.crc32(chunk, checksum);
        yield chunk;
      }
    }
    this.#results.set(transfer, async () => {
      if (helper.isCut) throw new Failure("aborted", "the save was canceled");
      await helper.ended;
      return { crc32: checksum };
    });
    const over = helper.ended.catch(toFailure);
    void over.then(() => setTimeout(() => this.#results.delete(transfer), RESULT_KEPT_MS));
    return { bytes: bytes(), over, cancel: () => helper.cancel() };
  }

  /** Once, after its bytes have been read. */
  async resultOf(transfer: string): Promise<SaveResult> {
    const result = this.#results.get(transfer);
    if (!result) throw new Failure("not_found", "the agent knows of no such save");
    this.#results.delete(transfer);
    return result();
  }

  async restore(
    scratch: readonly string[],
    bytes: AsyncIterable<Uint8Array>,
  ): Promise<SavedSettings> {
    const helper = new Helper(this.children, ["restore", JSON.stringify(readLayout(scratch))]);
    const [settings] = await Promise.all([helper.result<SavedSettings>(), helper.feed(bytes)]);
    return settings;
  }
}
