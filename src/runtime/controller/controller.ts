// A queue, its workers and the one retry policy. A pass is one call of `reconcile` for one key.

import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Logger } from "../log.ts";
import { queueMetrics, queueReaders, reconcileMetrics } from "../metrics.ts";
import type { Leader, Syncing } from "../part.ts";
import { WorkQueue } from "./queue.ts";

/** What one pass works with. Its client and signal end at the pass's deadline. */
export interface Pass {
  readonly kube: KubeClient;
  readonly signal: AbortSignal;
  readonly log: Logger;
}

export interface Requeue {
  readonly requeueAfterMs?: number | undefined;
}

export interface ControllerOptions {
  /** Its label in metrics and logs. */
  readonly name: string;
  /** For each group of keys. Default 4. */
  readonly workers?: number;
  groupOf?(key: string): string;
  /** Default two minutes. */
  readonly timeoutMs?: number;
  /** No pass starts before these have synced. */
  readonly needs?: readonly Syncing[];
  /** Ends the controller before the term does. */
  readonly until?: AbortSignal;
}

/** A pass that throws is repeated, later each time. */
export type Reconcile = (key: string, pass: Pass) => Promise<Requeue | undefined>;

export class Controller {
  /** Aborts when the controller ends. */
  readonly signal: AbortSignal;
  readonly #leader: Leader;
  readonly #options: ControllerOptions;
  readonly #reconcile: Reconcile;
  readonly #queue: WorkQueue;
  readonly #queueLabels: { name: string; controller: string };

  constructor(leader: Leader, options: ControllerOptions, reconcile: Reconcile) {
    const { name, workers = 4, needs = [], until, groupOf } = options;
    const queue = new WorkQueue({
      clock: leader.clock,
      workers,
      groupOf,
      run: (key, waitedMs) => this.#run(key, waitedMs),
    });
    this.signal = until ? AbortSignal.any([leader.signal, until]) : leader.signal;
    this.#leader = leader;
    this.#options = options;
    this.#reconcile = reconcile;
    this.#queue = queue;
    this.#queueLabels = { name, controller: name };
    if (this.signal.aborted) return;

    const read = () => ({ name, depth: queue.depth, running: queue.runningSeconds });
    queueReaders.add(read);
    reconcileMetrics.maxWorkers.set({ controller: name }, workers);
    reconcileMetrics.errors.inc({ controller: name }, 0);
    leader.onDrain(() => queue.stop());
    this.signal.addEventListener("abort", () => {
      queueReaders.delete(read);
      void queue.stop();
    });
    void leader.awaitSync(name, needs, this.signal).then(() => queue.start());
  }

  enqueue(key: string, afterMs = 0): void {
    queueMetrics.adds.inc(this.#queueLabels);
    if (afterMs > 0) this.#queue.addAfter(key, afterMs);
    else this.#queue.add(key);
  }

  /** Enqueues the keys that an object leads to, before and after each of its changes. */
  follow<T extends KubeObject>(
    informer: Informer<T>,
    keysOf: (object: T) => Iterable<string>,
  ): void {
    informer.subscribe((next, previous) => {
      const keys = new Set([...(previous ? keysOf(previous) : []), ...(next ? keysOf(next) : [])]);
      for (const key of keys) this.enqueue(key);
    }, this.signal);
  }

  async #run(key: string, waitedMs: number): Promise<void> {
    const { name: controller, timeoutMs = 120_000 } = this.#options;
    const log = this.#leader.log.child({ controller, object: key });
    const deadline = new AbortController();
    const { clock } = this.#leader;
    const cancelDeadline = clock.after(timeoutMs, () =>
      deadline.abort(new Error("the pass ran out of time")),
    );
    const signal = AbortSignal.any([this.signal, deadline.signal]);
    const startedAt = clock.monotonic();
    queueMetrics.waitSeconds.observe(this.#queueLabels, waitedMs / 1000);
    reconcileMetrics.activeWorkers.inc({ controller });
    try {
      const outcome = await this.#reconcile(key, {
        kube: this.#leader.kube.within({ signal }),
        signal,
        log,
      });
      const afterMs = outcome?.requeueAfterMs;
      this.#queue.succeeded(key);
      if (afterMs !== undefined) this.#queue.addAfter(key, afterMs);
      reconcileMetrics.total.inc({
        controller,
        result: afterMs === undefined ? "success" : "requeue_after",
      });
    } catch (error) {
      if (deadline.signal.aborted) reconcileMetrics.timeouts.inc({ controller });
      if (!this.signal.aborted) this.#failed(key, error, log);
    } finally {
      cancelDeadline();
      const seconds = (clock.monotonic() - startedAt) / 1000;
      reconcileMetrics.activeWorkers.dec({ controller });
      reconcileMetrics.seconds.observe({ controller }, seconds);
      queueMetrics.workSeconds.observe(this.#queueLabels, seconds);
    }
  }

  #failed(key: string, error: unknown, log: Logger): void {
    const controller = this.#options.name;
    const failures = this.#queue.retry(key);
    queueMetrics.retries.inc(this.#queueLabels);
    // A lost race is routine: the next pass sees the winner's write.
    if (hasStatus(error, 409) && failures < 8) {
      reconcileMetrics.total.inc({ controller, result: "requeue" });
      return;
    }
    const isBug = error instanceof TypeError || error instanceof RangeError;
    if (isBug) reconcileMetrics.panics.inc({ controller });
    reconcileMetrics.total.inc({ controller, result: "error" });
    reconcileMetrics.errors.inc({ controller });
    log.warn({ err: error, failures }, "A pass failed; will retry");
  }
}
