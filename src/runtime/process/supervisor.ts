// Starts the controllers of one term as leader, and knows which of them are not running.
//
// A controller that throws as it starts is started again, and one whose informer cannot list waits
// for it. Either way this replica holds the Lease and does only part of the work, so `/readyz` and
// a metric name the controller until it runs.

import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Context, Leader } from "../part.ts";

export class Supervisor {
  /** For each controller that is not running yet, why not; undefined while nothing is wrong. */
  readonly #blocked = new Set<{ name: string; problem(): string | undefined }>();
  readonly #drains = new Set<() => Promise<void>>();

  /** By the name of the controller. */
  get problems(): Map<string, string> {
    const all = [...this.#blocked].map(({ name, problem }) => [name, problem()] as const);
    return new Map(all.filter((entry): entry is [string, string] => entry[1] !== undefined));
  }

  /** Lets the reconciles that are under way finish, and starts no more. */
  async drain(): Promise<void> {
    await Promise.all([...this.#drains].map((drain) => drain()));
  }

  leaderOf(context: Context, assertLeading: () => void): Leader {
    return {
      ...context,
      assertLeading,
      onDrain: (drain) => {
        this.#drains.add(drain);
        context.signal.addEventListener("abort", () => this.#drains.delete(drain));
      },
      launch: (name, start) => void this.#launch(context, assertLeading, name, start),
      awaitSync: async (name, informers, until = context.signal) => {
        const problem = () => informers.find((it) => !it.synced && it.problem)?.problem;
        const unblock = this.#block(name, problem, until);
        await Promise.all(informers.map((informer) => informer.whenSynced()));
        unblock();
      },
    };
  }

  async #launch(
    context: Context,
    assertLeading: () => void,
    name: string,
    start: (leader: Leader) => unknown,
  ): Promise<void> {
    const { signal, clock, log } = context;
    for (let failures = 1; !signal.aborted; failures++) {
      // What a failed start leaves behind, such as a watch or another controller, ends with it.
      const failed = new AbortController();
      try {
        await start(this.leaderOf(narrowed(context, failed.signal), assertLeading));
        return;
      } catch (err) {
        failed.abort();
        if (signal.aborted) return;
        log.error({ err, controller: name }, "A controller could not start; will retry");
        const unblock = this.#block(name, () => messageOf(err), signal);
        await clock.sleep(backoffMs(failures, 1000, 30_000), signal);
        unblock();
      }
    }
  }

  #block(name: string, problem: () => string | undefined, until: AbortSignal): () => void {
    const entry = { name, problem };
    const unblock = (): void => {
      this.#blocked.delete(entry);
      until.removeEventListener("abort", unblock);
    };
    if (!until.aborted) this.#blocked.add(entry);
    until.addEventListener("abort", unblock);
    return unblock;
  }
}

/** The same context, whose requests and watches also end with `until`. */
export function narrowed(context: Context, until: AbortSignal): Context {
  const signal = AbortSignal.any([context.signal, until]);
  return {
    ...context,
    signal,
    kube: context.kube.within({ signal }),
    watch: (resource, options, sooner) =>
      context.watch(resource, options, sooner ? AbortSignal.any([signal, sooner]) : signal),
  };
}
