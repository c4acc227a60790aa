// Runs the builds that this replica is sent, and records how they end.
//
// A build's steps are in this replica's memory alone, since they may hold secrets. If it dies, the
// leader misses the build's heartbeat and fails it; the cache then spares a second try its slow steps.

import pLimit, { type LimitFunction } from "p-limit";
import { logFault } from "../../http/errors.ts";
import type { Caller } from "../../http/keys/key-store.ts";
import { hasStatus } from "../../kube/transport.ts";
import { instant } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import { StoreError } from "../../objects/store.ts";
import type { Logger } from "../../runtime/log.ts";
import { SandboxError } from "../model/errors.ts";
import { AgentRefusal } from "../service/agent-client.ts";
import { nearestSize } from "../service/sizes.ts";
import { type BuildRequest, BuildRun } from "./build.ts";
import { type SandboxBuild, SandboxBuilds } from "./kind.ts";
import { BuildLog } from "./log.ts";
import type { Templates } from "./templates.ts";

export const HEARTBEAT_MS = 5000;
const FLUSH_LOG_MS = 300;
export const INTERRUPTED = "davit stopped while it ran this build. Build it again.";

export class Builder {
  readonly #turns = new Map<string, LimitFunction>();
  readonly #running = new Map<Promise<void>, AbortController>();

  constructor(
    readonly templates: Templates,
    readonly log: Logger,
  ) {}

  /** Resolves once the build is under way. A second call for one build does nothing. */
  async start(caller: Caller, build: SandboxBuild, request: BuildRequest): Promise<void> {
    if (
      !(await this.templates.change(build, ({ state }) =>
        state === "waiting" ? { state: "building" } : undefined,
      ))
    )
      return;
    const over = new AbortController();
    const work: Promise<void> = this.#see(caller, build, request, over)
      .catch((err: unknown) =>
        this.log.warn({ err, build: build.metadata.name }, "Cannot record a build's end"),
      )
      .finally(() => {
        over.abort();
        this.#running.delete(work);
      });
    this.#running.set(work, over);
  }

  async stop(): Promise<void> {
    for (const over of this.#running.values()) over.abort(new AgentRefusal(INTERRUPTED));
    await Promise.all(this.#running.keys());
  }

  async #see(
    caller: Caller,
    build: SandboxBuild,
    request: BuildRequest,
    over: AbortController,
  ): Promise<void> {
    const { templates } = this;
    const {
      limits,
      store: { clock },
    } = templates;
    const { signal } = over;
    const log = new BuildLog(clock, (stored) => templates.files.writeLog(build, stored));
    clock.every(FLUSH_LOG_MS, signal, () => log.flush().catch(() => undefined));
    clock.every(HEARTBEAT_MS, signal, () => this.#beat(build, over));
    const turns = this.#turns.getOrInsertComputed(build.metadata.namespace, () =>
      pLimit(limits.maxRunning),
    );
    if (turns.activeCount >= limits.maxRunning)
      log.add("Waiting for the namespace's other builds.");

    let ending: Partial<SandboxBuild["spec"]>;
    try {
      const snapshot = await turns(async () => {
        signal.throwIfAborted();
        const late = new AgentRefusal(
          `the build ran for the limit of ${limits.timeout} (sandbox.builds.timeout)`,
        );
        const cancel = clock.after(durationMs(limits.timeout), () => over.abort(late));
        return new BuildRun(templates, caller, build, log, signal).run(request).finally(cancel);
      });
      log.add(`The template is ready. ${this.#describeSize(build, snapshot.spec.pool)}`);
      ending = { state: "ready", snapshot: snapshot.metadata.name, pool: snapshot.spec.pool };
    } catch (error) {
      const where = /^\d/.test(log.step) ? `Step ${log.step}` : "The build";
      log.fail(`${where} failed: ${this.#explain(signal.reason ?? error)}`);
      ending = {
        state: "error",
        failedStep: log.step,
        problem: `${where} failed. Its log says why, for a day.`,
      };
    }
    // A client reads the log once more after the end, and then no more.
    await log.flush().catch(() => undefined);
    const finishedAt = instant(clock.now());
    await templates.change(build, ({ state }) =>
      state === "building" ? { ...ending, finishedAt } : undefined,
    );
  }

  async #beat({ metadata }: SandboxBuild, over: AbortController): Promise<void> {
    const { kube, clock } = this.templates.store;
    const status = { aliveAt: instant(clock.now()) };
    try {
      const { spec } = await kube.patch(
        SandboxBuilds,
        metadata,
        { status },
        { subresource: "status" },
      );
      if (spec.state === "error") over.abort(new AgentRefusal(INTERRUPTED));
    } catch (error) {
      if (hasStatus(error, 404)) over.abort(new AgentRefusal("the template was deleted"));
    }
  }

  #describeSize({ metadata: { namespace }, spec }: SandboxBuild, name: string): string {
    const { catalog } = this.templates.snapshots.sandboxes;
    const pool = catalog.pools.get({ namespace, name });
    const { cpus, memory } = (pool && nearestSize(spec.size, pool, catalog.templateOf(pool))) ?? {};
    const amounts = [
      cpus ? `${cpus} CPUs` : "its CPUs",
      memory ? `${memory / 2 ** 20} MiB` : "its memory",
    ];
    return `Its sandboxes run in the pool ${name}, with ${amounts.join(" and ")}; spec.maxSize there bounds what a build may ask for.`;
  }

  #explain(error: unknown): string {
    if (
      error instanceof AgentRefusal ||
      error instanceof SandboxError ||
      error instanceof StoreError
    )
      return error.message;
    return `the connection to its sandbox or the cluster broke. ${logFault(this.log, error)}`;
  }
}
