// The replicas that serve sandboxes, each of which keeps a Lease that names it.
//
// Only a replica knows which sandboxes were just used through it, and under load it may be far
// behind in writing that to their Pods. So before the leader ends any as idle it asks: a question on
// its own Lease, and an answer on each other's. That is one write a replica, for any number of
// sandboxes, and needs no network between them. Nothing is written while nothing is asked.

import { hostname } from "node:os";
import { z } from "zod";
import { type Lease, Leases, Pods } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { isPodReady } from "../../kube/pod-status.ts";
import { isNewer } from "../../kube/resource.ts";
import { hashOf, randomHex } from "../../lib/digest.ts";
import { mapOf } from "../../lib/validation.ts";
import { mergeActivity } from "../../router/threads/activity.ts";
import type { Context } from "../../runtime/part.ts";
import { leaseHolder } from "../../runtime/process/lease.ts";
import { REPLICA } from "./marks.ts";
import { readJson } from "./pods.ts";

/** So that a question and an answer fit into an object's annotations. */
export const MAX_ASKED = 2000;
const ANSWER_WITHIN_MS = 5000;
const RECHECK_MS = 2000;

const question = z.object({ id: z.string(), sandboxes: z.array(z.string()) });
const answer = z.object({ to: z.string(), lastActive: mapOf(z.string(), z.number()) });

type Uses = Map<string, number>;

export class Replicas {
  readonly #context: Context;
  readonly #own: { readonly namespace: string; readonly name: string };
  /** Undefined with no leader election, which means a single process. */
  readonly #leases: Informer<Lease> | undefined;
  readonly #silentSince = new Map<string, number>();
  readonly #left = new AbortController();
  #writing: Promise<unknown> = Promise.resolve();

  constructor(
    context: Context,
    /** After this long with no answer, a replica is dead or has stopped routing. */
    readonly patienceMs: number,
    readonly lastActive: () => Promise<Uses>,
  ) {
    const { namespace, leaderElection, listen } = context.config;
    this.#context = context;
    // The same after a restart, which then leaves no silent Lease behind.
    this.#own = { namespace, name: `davit-replica-${hashOf([hostname(), listen.api], 10)}` };
    if (!leaderElection) return;
    this.#leases = context.watch(Leases, { namespace, labelSelector: REPLICA.label });
    const until = AbortSignal.any([context.signal, this.#left.signal]);
    this.#leases.subscribe(() => this.#attend(), until);
    void this.#leases.whenSynced().then(() => this.#attend());
    context.clock.every(RECHECK_MS, until, () => this.#attend());
  }

  /** When each of these was last used through another replica. Rejects unless all have answered. */
  async ask(sandboxes: readonly string[]): Promise<Uses> {
    const leases = this.#leases;
    if (!leases) return new Map();
    if (!leases.synced || leases.problem)
      throw new Error(leases.problem ?? "the replicas are not known yet");
    if (this.#others().length === 0) return new Map();
    const id = randomHex(8);
    const answerOf = ({ metadata }: Lease) =>
      readJson(answer, metadata.annotations?.[REPLICA.answer]);
    const silent = () => this.#others().filter((lease) => answerOf(lease)?.to !== id);
    await this.#write({ [REPLICA.question]: JSON.stringify({ id, sandboxes }) });
    const over = new AbortController();
    leases.subscribe(() => silent().length === 0 && over.abort(), over.signal);
    await this.#context.clock.sleep(ANSWER_WITHIN_MS, over.signal);
    over.abort();
    await this.#giveUpOn(silent());
    return mergeActivity(
      this.#others().map((it) => new Map(Object.entries(answerOf(it)?.lastActive ?? {}))),
    );
  }

  /** The host of a replica that keeps no Lease, as those of the first release do not. */
  async findFirstRelease(): Promise<string | undefined> {
    if (!this.#leases) return undefined;
    const { kube } = this.#context;
    const { namespace } = this.#own;
    await this.#writing;
    const [leader, pods, leases] = await Promise.all([
      leaseHolder(kube, namespace),
      kube.list(Pods, { namespace, labelSelector: "davit.dev/component=davit" }),
      kube.list(Leases, { namespace, labelSelector: REPLICA.label }),
    ]);
    const serving = pods.filter((pod) => isPodReady(pod) && !pod.metadata.deletionTimestamp);
    const known = [hostname(), ...leases.map(({ spec }) => spec?.holderIdentity)];
    return [leader, ...serving.map(({ metadata }) => metadata.name)].find(
      (host) => host && !known.includes(host),
    );
  }

  /** Call it once every use is recorded. */
  async leave(): Promise<void> {
    this.#left.abort();
    await this.#writing;
    const own = this.#leases?.get(this.#own);
    if (own) await this.#context.kube.delete(Leases, own).catch(() => undefined);
  }

  #others(): Lease[] {
    return this.#leases?.list().filter(({ metadata }) => metadata.name !== this.#own.name) ?? [];
  }

  /** Makes this replica's Lease if it is missing, and answers the latest question. */
  #attend(): void {
    this.#writing = this.#writing
      .then(async () => {
        if (!this.#leases?.synced || this.#left.signal.aborted) return;
        const own = this.#leases.get(this.#own);
        const latest = this.#leases
          .list()
          .filter(({ metadata }) => metadata.annotations?.[REPLICA.question])
          .sort((a, b) =>
            isNewer(a.metadata.resourceVersion, b.metadata.resourceVersion) ? -1 : 1,
          )[0];
        const asked =
          latest === own
            ? undefined
            : readJson(question, latest?.metadata.annotations?.[REPLICA.question]);
        const answered = readJson(answer, own?.metadata.annotations?.[REPLICA.answer])?.to;
        if (!asked || asked.id === answered) return own ? undefined : this.#write({});
        const uses = await this.lastActive();
        const lastActive = Object.fromEntries(asked.sandboxes.map((id) => [id, uses.get(id)]));
        return this.#write({ [REPLICA.answer]: JSON.stringify({ to: asked.id, lastActive }) });
      })
      .catch((err: unknown) =>
        this.#context.log.debug({ err }, "Cannot write this replica's Lease"),
      );
  }

  /** An answer takes the place of a question, so a former leader's does not linger. */
  async #write(annotations: Record<string, string>): Promise<void> {
    const metadata = { ...this.#own, labels: { [REPLICA.label]: "true" }, annotations };
    this.#leases?.absorb(
      await this.#context.kube.apply(Leases, { metadata, spec: { holderIdentity: hostname() } }),
    );
  }

  /** One that is alive after all sees its Lease go, and makes it again. */
  async #giveUpOn(silent: readonly Lease[]): Promise<void> {
    const { clock, kube } = this.#context;
    const uids = silent.map(({ metadata }) => metadata.uid);
    for (const uid of this.#silentSince.keys())
      if (!uids.includes(uid)) this.#silentSince.delete(uid);
    for (const lease of silent) {
      const since = this.#silentSince.getOrInsert(lease.metadata.uid, clock.monotonic());
      if (clock.monotonic() - since >= this.patienceMs) await kube.delete(Leases, lease);
    }
    if (silent[0])
      throw new Error(`the replica on ${silent[0].spec?.holderIdentity} does not answer`);
  }
}
