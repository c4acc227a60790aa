// A backup's or a restore's time with an instance. It has connections of its own, so that hours of
// work keep no failover waiting, and it holds the slots where they are until it is disposed of.

import type { Pass } from "../../runtime/controller/controller.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import type { ValkeyCluster } from "../cluster/kind.ts";
import { storedPasswords } from "../config/credentials.ts";
import type { ValkeyContext } from "../context.ts";
import type { ValkeyFailover } from "../failover/kind.ts";
import { Instance } from "../instance/instance.ts";
import { parseInfo } from "../protocol/info.ts";
import { ServerLinks } from "../servers/links.ts";
import { type LiveMember, readObservation } from "../servers/member.ts";
import { observe } from "../servers/observe.ts";
import type { Servers } from "../servers/servers.ts";
import { presentSizes } from "../workloads/stateful-sets.ts";
import { type DataShard, shardsOfCluster, shardsOfFailover } from "./shards.ts";

export type DataInstance = ValkeyCluster | ValkeyFailover;

const PATIENCE_MS = 30_000;
const REPORT_EVERY_MS = 1000;
const LOOK_EVERY_MS = 250;
const CATCH_UP_EVERY_MS = 20;

export interface Sight {
  readonly servers: Servers;
  readonly shards: readonly DataShard[];
}

/** The instance is in no state for it now. That passes by itself, and has cost the servers nothing. */
export class NotNow extends Error {}

export class Visit {
  /** Aborts with the pass, with `end`, and on disposal. */
  readonly signal: AbortSignal;
  readonly instance: Instance<DataInstance>;
  readonly #over = new AbortController();
  readonly #links: ServerLinks;
  #reporting: Promise<unknown> | undefined;

  constructor(
    readonly context: ValkeyContext,
    object: DataInstance,
    pass: Pass,
  ) {
    this.signal = AbortSignal.any([pass.signal, this.#over.signal]);
    this.instance = new Instance(context, object, { ...pass, signal: this.signal });
    this.#links = new ServerLinks(this.signal);
    context.slotHolds.set(this, object.metadata.uid);
  }

  /** As the cache has it now. Undefined once it has gone. */
  get current(): DataInstance | undefined {
    const { kind, metadata } = this.instance.object;
    const found = this.context.caches.dataInstance(kind, metadata);
    return found?.metadata.uid === metadata.uid ? found : undefined;
  }

  async look(): Promise<Checked<Sight>> {
    const { instance } = this;
    // With no files, observing would make up passwords, at the same time as the instance's own pass.
    if (!storedPasswords(await instance.readSecret("files")))
      throw new NotNow(`${instance.name} has no servers yet.`);
    const { servers, observations } = await observe(instance, this.#links, presentSizes(instance));
    const members = observations.map(readObservation);
    const { value: shards, problem } =
      instance.mode === "cluster"
        ? shardsOfCluster(members)
        : shardsOfFailover(members, (this.current as ValkeyFailover | undefined)?.status?.primary);
    return shards ? { value: { servers, shards } } : { problem };
  }

  /** Waits a while for a move or a failover that is under way, and for `objection` to have none. */
  async settled(
    objection?: (sight: Sight) => string | undefined,
    patienceMs = PATIENCE_MS,
  ): Promise<Sight> {
    const { clock } = this.context.leader;
    for (const until = clock.monotonic() + patienceMs; ; await clock.sleep(LOOK_EVERY_MS)) {
      this.signal.throwIfAborted();
      const { value: sight, problem } = await this.look();
      const why = sight ? objection?.(sight) : problem.message;
      if (sight && !why) return sight;
      if (clock.monotonic() > until) throw new NotNow(why);
    }
  }

  /** Waits until the replica has all that its primary had when it was seen. */
  async caughtUp(servers: Servers, { pod }: LiveMember, primary: LiveMember): Promise<void> {
    const { clock } = this.context.leader;
    for (const until = clock.monotonic() + PATIENCE_MS; ; await clock.sleep(CATCH_UP_EVERY_MS)) {
      const { offset, upstream } = parseInfo(String(await servers.connection(pod).call(["INFO"])));
      if (upstream?.up && offset >= primary.server.offset) return;
      if (clock.monotonic() > until) throw new NotNow(`${pod} is behind ${primary.pod}.`);
    }
  }

  /** Runs `report` every second. Disposal waits for it, so that it never follows the last word. */
  keepReporting(report: () => Promise<unknown>): void {
    this.context.leader.clock.every(REPORT_EVERY_MS, this.signal, () => {
      this.#reporting = report().catch(() => undefined);
      return this.#reporting;
    });
  }

  end(why: Error): void {
    this.#over.abort(why);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.context.slotHolds.delete(this);
    this.#over.abort();
    await this.#reporting;
  }
}
