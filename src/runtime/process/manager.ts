// The life of a `davit run` process: start the parts, lead when elected, drain on request.

import type { KubeClient } from "../../kube/client.ts";
import { Informers } from "../../kube/informers.ts";
import type { Config } from "../config/schema.ts";
import { EventRecorder } from "../controller/events.ts";
import type { Logger } from "../log.ts";
import { blockedControllers, leaderStatus } from "../metrics.ts";
import type { Context, Part, RunningPart } from "../part.ts";
import { serveAdmin } from "./admin-server.ts";
import { Election, LEASE_NAME, type Term } from "./lease.ts";
import { awaitCluster } from "./preflight.ts";
import { Supervisor } from "./supervisor.ts";

const DRAIN_PASSES_MS = 5000;

export interface ManagerOptions {
  readonly config: Config;
  readonly parts: readonly Part[];
  readonly kube: KubeClient;
  readonly log: Logger;
  /** Write nothing: no namespace, no Lease, no reconciler. */
  readonly readOnly: boolean;
}

export class Manager {
  readonly #options: ManagerOptions;
  readonly #informers: Informers;
  readonly #ended = new AbortController();
  readonly #resigned = new AbortController();
  readonly #running = new Map<string, RunningPart>();
  readonly #supervisor = new Supervisor();
  #problem: string | undefined = "starting";
  #stopping = false;

  constructor(options: ManagerOptions) {
    this.#options = options;
    this.#informers = new Informers(options.kube, options.log);
  }

  /** Resolves once `stop` has aborted and all has drained. */
  async run(stop: AbortSignal): Promise<void> {
    const { config, parts, log } = this.#options;
    const admin = serveAdmin(config.listen.admin, () => this.#problems());
    leaderStatus.set({ name: LEASE_NAME }, 0);
    blockedControllers.read = () => this.#supervisor.problems.keys();
    const context = this.#context(this.#options.kube, this.#ended.signal);
    for (const part of parts) {
      const own = { ...context, log: log.child({ part: part.name }) };
      this.#running.set(part.name, await part.start(own, config.settings[part.name]));
    }
    const leading = this.#campaign(context);
    await new Promise((resolve) =>
      stop.aborted ? resolve(stop) : stop.addEventListener("abort", resolve),
    );

    log.info("Stopping");
    this.#stopping = true;
    const resign = async (): Promise<void> => {
      await context.clock.waitUpTo(DRAIN_PASSES_MS, this.#supervisor.drain());
      this.#resigned.abort();
      await leading;
    };
    await Promise.all([resign(), ...[...this.#running.values()].map((part) => part.stop?.())]);
    this.#ended.abort();
    await admin.stop(true);
  }

  #problems(): string[] {
    if (this.#stopping) return ["stopping"];
    const ofParts = [...this.#running].flatMap(([name, part]) => {
      const problem = part.notReady?.();
      return problem ? [`${name}: ${problem}`] : [];
    });
    const blocked = [...this.#supervisor.problems].map(
      ([name, problem]) => `the controller ${name} cannot start: ${problem}`,
    );
    return [this.#problem ?? [], ofParts, blocked].flat();
  }

  async #campaign(context: Context): Promise<void> {
    const { config, parts, kube, log, readOnly } = this.#options;
    const until = this.#resigned.signal;
    // The parts whose CRDs are there need not wait for the others, so one answer is enough.
    await new Promise<void>((checked) => {
      until.addEventListener("abort", () => checked());
      const needs = { kinds: parts.flatMap((part) => part.kinds), ownNamespace: !readOnly };
      void awaitCluster(context, needs, (problem) => {
        if (problem && problem !== this.#problem) log.warn({ problem }, "Waiting for the cluster");
        if (!problem) log.info({ server: kube.transport.server }, "Connected");
        this.#problem = problem;
        checked();
      });
    });
    if (readOnly || until.aborted) return;
    if (config.leaderElection)
      await new Election(kube, config.namespace, log).run((term) => this.#lead(term), until);
    else this.#lead({ signal: until, assertLeading: () => until.throwIfAborted() });
  }

  #lead({ signal, assertLeading }: Term): void {
    if (this.#stopping) return;
    leaderStatus.set({ name: LEASE_NAME }, 1);
    signal.addEventListener("abort", () => leaderStatus.set({ name: LEASE_NAME }, 0));
    const context = this.#context(this.#options.kube.within({ guard: assertLeading }), signal);
    for (const [name, part] of this.#running) {
      this.#supervisor
        .leaderOf({ ...context, log: context.log.child({ part: name }) }, assertLeading)
        .launch(name, (leader) => part.lead(leader));
    }
  }

  #context(client: KubeClient, signal: AbortSignal): Context {
    const { config, log } = this.#options;
    const kube = client.within({ signal });
    return {
      config,
      log,
      signal,
      kube,
      clock: kube.transport.clock,
      events: new EventRecorder(kube, log),
      watch: (resource, options = {}, until) =>
        this.#informers.watch(resource, options, until ? AbortSignal.any([signal, until]) : signal),
    };
  }
}
