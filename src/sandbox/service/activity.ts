// Writes each sandbox's last use to its record, so that it outlives this process and reaches the leader.

import { inParallel } from "../../lib/parallel.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Sandbox } from "../model/sandbox.ts";
import { idleTimeoutMs } from "../model/sandbox.ts";
import type { SandboxStore } from "../store/store.ts";

export const ACTIVITY_TICK_MS = 1000;
const LONGEST_UNRECORDED_MS = 60_000;
const WRITES_AT_ONCE = 16;

/**
 * A use is written once the record is a third of the timeout old. So by the time the record alone
 * would have the sandbox expire, every use but the last tick's is in it.
 */
export function isDueForRecord(sandbox: Sandbox, usedAt: number, now: number): boolean {
  const lagMs = Math.min(
    LONGEST_UNRECORDED_MS,
    (idleTimeoutMs(sandbox) ?? Number.POSITIVE_INFINITY) / 3,
  );
  return usedAt > sandbox.lastActive && now - sandbox.lastActive >= lagMs;
}

export async function recordActivity(
  store: SandboxStore,
  uses: ReadonlyMap<string, number>,
  isDue = isDueForRecord,
): Promise<void> {
  const now = store.clock.now();
  const due = [...uses].flatMap(([id, at]) => {
    const sandbox = store.cache.get(id);
    return sandbox?.state === "running" && isDue(sandbox, at, now) ? [{ sandbox, at }] : [];
  });
  await inParallel(due, WRITES_AT_ONCE, ({ sandbox, at }) =>
    store.changeLifetime(sandbox, () => ({ lastActive: at })),
  );
}

/** The uses that this replica sees: its router's, and those of the REST API. */
export class LocalActivity {
  readonly #open = new Set<{ id: string }>();
  readonly #closedAt = new Map<string, number>();

  constructor(
    readonly store: SandboxStore,
    readonly log: Logger,
  ) {}

  /** The sandbox counts as busy until `signal` aborts. */
  hold(id: string, signal: AbortSignal): void {
    const use = { id };
    this.#open.add(use);
    signal.addEventListener("abort", () => {
      this.#open.delete(use);
      this.#closedAt.set(id, this.store.clock.now());
    });
  }

  /** It counts as busy until the reply's body has been read, or `signal` aborts. */
  async during(id: string, signal: AbortSignal, call: () => Promise<Response>): Promise<Response> {
    const over = new AbortController();
    const end = (): void => over.abort();
    this.hold(id, over.signal);
    signal.addEventListener("abort", end, { signal: over.signal });
    const { status, body } = await call().catch((error: unknown) => {
      end();
      throw error;
    });
    const { readable, writable } = new TransformStream<Uint8Array>();
    void (body?.pipeTo(writable) ?? writable.close()).then(end, end);
    return new Response(status === 204 ? null : readable, { status });
  }

  async lastActive(): Promise<Map<string, number>> {
    const { cache, clock, routes } = this.store;
    const uses = await routes.local.lastActive();
    for (const [id, at] of this.#closedAt) {
      if (cache.get(id)?.state === "running") uses.set(id, Math.max(at, uses.get(id) ?? 0));
      else this.#closedAt.delete(id);
    }
    for (const { id } of this.#open) uses.set(id, clock.now());
    return uses;
  }

  start(signal: AbortSignal): void {
    const { cache, clock } = this.store;
    clock.every(
      ACTIVITY_TICK_MS,
      signal,
      () => cache.pods.size > 0 && this.#record(isDueForRecord),
    );
  }

  /** Writes all that is not recorded yet. */
  flush(): Promise<void> {
    return this.#record((sandbox, usedAt) => usedAt > sandbox.lastActive);
  }

  async #record(isDue: typeof isDueForRecord): Promise<void> {
    try {
      await recordActivity(this.store, await this.lastActive(), isDue);
    } catch (err) {
      this.log.debug({ err }, "Activity was not recorded");
    }
  }
}
