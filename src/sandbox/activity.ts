// Writes each sandbox's last use to its Pod, so that it outlives this process and reaches the leader.
import { sleep } from "../lib/backoff.ts";
import { inParallel } from "../lib/parallel.ts";
import type { Routers } from "../router/protocol.ts";
import type { Logger } from "../runtime/log.ts";
import { activityChange } from "./pod-changes.ts";
import type { PodWriter } from "./pod-writer.ts";
import type { Sandbox } from "./sandbox.ts";

export const ACTIVITY_TICK_MS = 1000;
const LONGEST_UNRECORDED_MS = 60_000;
const WRITES_AT_ONCE = 16;

/**
 * A use is written once the Pod's record is a third of the timeout old. So by the time the record
 * alone would have the sandbox expire, every use but the last tick's is in it.
 */
export function isDueForRecord(
  { lastActive, idleTimeoutMs, deadline }: Sandbox,
  usedAt: number,
  now: number,
): boolean {
  const lagMs = Math.min(
    LONGEST_UNRECORDED_MS,
    (deadline ? undefined : idleTimeoutMs && idleTimeoutMs / 3) ?? LONGEST_UNRECORDED_MS,
  );
  return usedAt > lastActive && now - lastActive >= lagMs;
}

export async function recordActivity(
  writer: PodWriter,
  uses: ReadonlyMap<string, number>,
  isDue = isDueForRecord,
): Promise<void> {
  const now = Date.now();
  const due = [...uses].flatMap(([id, at]) => {
    const sandbox = writer.registry.get(id);
    return sandbox?.phase === "running" && isDue(sandbox, at, now) ? [{ sandbox, at }] : [];
  });
  await inParallel(due, WRITES_AT_ONCE, ({ sandbox, at }) =>
    writer.update(sandbox, (current) => activityChange(current, at)),
  );
}

/** The uses that this replica sees: its router's, and those of the REST API. */
export class LocalActivity {
  readonly #router: Routers;
  readonly #writer: PodWriter;
  readonly #log: Logger;
  readonly #open = new Map<string, number>();
  readonly #closedAt = new Map<string, number>();

  constructor(router: Routers, writer: PodWriter, log: Logger) {
    this.#router = router;
    this.#writer = writer;
    this.#log = log;
  }

  /** The sandbox counts as busy until the result is disposed of. */
  hold(id: string): Disposable {
    this.#open.set(id, (this.#open.get(id) ?? 0) + 1);
    return {
      [Symbol.dispose]: () => {
        const open = (this.#open.get(id) ?? 1) - 1;
        if (open > 0) this.#open.set(id, open);
        else this.#open.delete(id);
        this.#closedAt.set(id, Date.now());
      },
    };
  }

  async lastActive(): Promise<Map<string, number>> {
    const uses = await this.#router.lastActive();
    for (const [id, at] of this.#closedAt) {
      if (this.#writer.registry.get(id)) uses.set(id, Math.max(at, uses.get(id) ?? 0));
      else this.#closedAt.delete(id);
    }
    for (const id of this.#open.keys()) uses.set(id, Date.now());
    return uses;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await sleep(ACTIVITY_TICK_MS, signal);
      if (!signal.aborted && this.#writer.registry.pods.size > 0)
        await this.#record(isDueForRecord);
    }
  }

  /** Writes all that is not on the Pods yet. */
  flush(): Promise<void> {
    return this.#record((sandbox, usedAt) => usedAt > sandbox.lastActive);
  }

  async #record(isDue: typeof isDueForRecord): Promise<void> {
    try {
      await recordActivity(this.#writer, await this.lastActive(), isDue);
    } catch (err) {
      this.#log.debug({ err }, "Activity was not recorded");
    }
  }
}
