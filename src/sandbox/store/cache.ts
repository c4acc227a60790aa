// This replica's view of the sandboxes, from the informers of Pods and snapshots. It writes nothing.
//
// A Pod counts only if its record is signed for that very Pod. While a sandbox changes places,
// several objects carry its id, and whereabouts.ts picks the one that stands for it. The last to end
// are remembered, so that a client can ask why.

import { EventEmitter } from "node:events";
import type { KeyStore } from "../../http/keys/key-store.ts";
import type { Pod } from "../../kube/builtin.ts";
import { Pods } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf } from "../../kube/resource.ts";
import { lruMap } from "../../lib/lru.ts";
import { isSandboxId } from "../../router/table/sandbox-id.ts";
import { isOwnedBy } from "../../runtime/ownership/marks.ts";
import type { Context } from "../../runtime/part.ts";
import type { SandboxPool } from "../kinds.ts";
import { SandboxSnapshots } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import type { Ending, PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import { ENDINGS } from "../model/sandbox.ts";
import { Census } from "./census.ts";
import { ClaimOrder } from "./claim-order.ts";
import { LABEL } from "./marks.ts";
import { poolKeys, trimPod } from "./pods.ts";
import type { ClaimedPod } from "./record.ts";
import { isClaimed, readClaim, sandboxIdOf, verifyClaim } from "./record.ts";
import { SigningKeys } from "./signing-keys.ts";
import { SnapshotRecords } from "./snapshots.ts";
import type { StoredSandbox } from "./stored.ts";
import { isBetweenWatches, isStored, whereabouts } from "./whereabouts.ts";

const MAX_ENDED = 1000;
const CATCH_UP_MS = 5000;

/** Why a claimed Pod is served by nobody: a newer davit wrote it, or its MAC does not hold. */
export type ClaimFault = "UnreadableClaim" | "UnverifiedClaim";

export function watchSandboxPods(context: Context, watchSeconds: number): Informer<Pod> {
  return context.watch(Pods, { labelSelector: LABEL.phase, trim: trimPod, watchSeconds });
}

export function openCache(context: Context, keys: KeyStore, pods: Informer<Pod>): SandboxCache {
  const snapshots = context.watch(SandboxSnapshots);
  const signing = new SigningKeys(keys, pods, snapshots, context.log);
  return new SandboxCache(
    context,
    pods,
    signing,
    new SnapshotRecords(snapshots, signing, context.signal),
  );
}

export class SandboxCache extends EventEmitter<{
  /** After the cache has taken the change in. A new signing key changes every Pod. */
  pod: [next: Pod | undefined, previous: Pod | undefined];
  /** Likewise, when a sandbox has gone to storage, has changed there, or has left it. */
  stored: [next: StoredSandbox | undefined, previous: StoredSandbox | undefined];
  /** On the one replica that ended it. */
  endedInStorage: [sandbox: Sandbox, ending: Ending];
}> {
  /** A pool's Pods, by `namespace/name`. */
  readonly podsOf: (pool: string) => Pod[];
  readonly podsWithId: (id: string) => Pod[];
  readonly order: ClaimOrder;

  readonly #context: Context;
  readonly #censuses = new Map<string, Census>();
  readonly #current = new Map<string, ClaimedPod>();
  readonly #stored = new Map<string, StoredSandbox>();
  readonly #ended = lruMap<Sandbox>(MAX_ENDED);
  readonly #faults = new Map<string, ClaimFault>();
  readonly #watchers = new Map<string, Set<() => void>>();
  #verified = new WeakMap<Pod, ClaimedPod | undefined>();

  constructor(
    context: Context,
    readonly pods: Informer<Pod>,
    readonly signing: SigningKeys,
    readonly snapshots: SnapshotRecords,
  ) {
    super();
    const { signal } = context;
    this.#context = context;
    this.podsOf = pods.index(poolKeys, signal);
    this.podsWithId = pods.index((pod) => [sandboxIdOf(pod) ?? []].flat(), signal);
    this.order = new ClaimOrder(pods, signal);
    pods.subscribe((next, previous) => this.#recount(next, previous), signal);
    pods.subscribe((next, previous) => this.#changed(next, previous), signal);
    snapshots.on("change", (id) => this.#settle(id));
    for (const { spec } of snapshots.informer.list()) this.#settle(spec.sandbox);
    signing.on("change", () => {
      this.#verified = new WeakMap();
      for (const pod of pods.list()) this.#changed(pod, pod);
    });
  }

  get faults(): ClaimFault[] {
    return [...this.#faults.values()];
  }

  /** Those that have a Pod, also if they have ended. */
  placed(): PlacedSandbox[] {
    return [...this.#current.values()].map(({ sandbox }) => sandbox);
  }

  list(): Sandbox[] {
    const stored = [...this.#stored.values()].map(({ sandbox }) => sandbox);
    return [...this.placed(), ...stored, ...this.#ended.values()];
  }

  get(id: string): Sandbox | undefined {
    return (this.#current.get(id) ?? this.#stored.get(id))?.sandbox ?? this.#ended.peek(id);
  }

  /** Every Pod with that id and a signed record, whether it has the sandbox or not. */
  claimsOf(id: string): ClaimedPod[] {
    return this.podsWithId(id).flatMap((pod) => this.verified(pod) ?? []);
  }

  /** The sandbox as that very Pod shows it now. */
  inSamePod({ id, placement }: PlacedSandbox): PlacedSandbox | undefined {
    return this.claimsOf(id).find(({ pod }) => pod.metadata.uid === placement.uid)?.sandbox;
  }

  /** A stored sandbox leaves no Pod that could say why it ended. */
  noteEndedInStorage(sandbox: Sandbox, ending: Ending): void {
    this.#noteEnded(sandbox, ending);
    this.emit("endedInStorage", sandbox, ending);
  }

  #noteEnded(sandbox: Sandbox, ending: Ending): void {
    const at = this.#context.clock.now();
    if (!this.get(sandbox.id))
      this.#ended.set(sandbox.id, {
        ...sandbox,
        state: "ended",
        ending: { at, ...ending },
        tokens: undefined,
      });
  }

  /** Like `get`, but asks the API server about an id that the informer may not have reached. */
  async find(id: string, namespace: string | undefined): Promise<Sandbox | undefined> {
    return this.get(id) ?? (isSandboxId(id) ? this.reread(id, namespace) : undefined);
  }

  /** As the API server has it now. */
  async reread(id: string, namespace: string | undefined): Promise<Sandbox | undefined> {
    const hasPod = async (): Promise<boolean> => {
      const known = this.podsWithId(id).filter(({ metadata }) => metadata.namespace === namespace);
      const pods = await this.#fetch(`${LABEL.id}=${id}`, namespace);
      const gone = known
        .map(({ metadata }) => metadata.uid)
        .filter((uid) => !pods.some(({ metadata }) => metadata.uid === uid));
      if (gone.length > 0) await this.#untilDropped(id, gone);
      return (
        pods.some((pod) => this.isCurrent(pod)) && this.claimsOf(id).every((it) => !isStored(it))
      );
    };
    if (await hasPod()) return this.get(id);
    await this.snapshots.refresh(this.#context.kube, namespace, id);
    // A resume may have ended between the two lists.
    if (!this.#stored.has(id) || this.#stored.get(id)?.snapshot.spec.resumedIn) await hasPod();
    return this.get(id);
  }

  isUnreadable(id: string, namespace: string | undefined): boolean {
    if (this.snapshots.isUnreadable(id, namespace)) return true;
    return this.podsWithId(id).some(
      ({ metadata }) =>
        metadata.namespace === (namespace ?? metadata.namespace) &&
        this.#faults.get(keyOf(metadata)) === "UnreadableClaim",
    );
  }

  /** A pool's Pods, as the API server has them now. */
  async fetchPods(pool: SandboxPool): Promise<Pod[]> {
    const { name, namespace } = pool.metadata;
    const pods = await this.#fetch(`${LABEL.pool}=${name}`, namespace);
    return pods.filter((pod) => isOwnedBy(pod, pool));
  }

  censusOf(pool: string): Census {
    return this.#censuses.get(pool) ?? new Census();
  }

  verified(pod: Pod): ClaimedPod | undefined {
    if (!this.#verified.has(pod)) this.#verified.set(pod, verifyClaim(pod, this.signing.signer));
    return this.#verified.get(pod);
  }

  /** Whether this Pod is the one that its sandbox is in. One that copied an id never is. */
  isCurrent(pod: Pod): boolean {
    return this.#current.get(sandboxIdOf(pod) ?? "")?.pod.metadata.uid === pod.metadata.uid;
  }

  /** Calls `onChange` whenever that sandbox may have changed, until `signal` aborts. */
  watch(id: string, onChange: () => void, signal: AbortSignal): void {
    const watchers = this.#watchers.get(id) ?? new Set();
    this.#watchers.set(id, watchers.add(onChange));
    signal.addEventListener("abort", () => {
      if (watchers.delete(onChange) && watchers.size === 0) this.#watchers.delete(id);
    });
  }

  /** Resolves with the sandbox as soon as `holds`, and rejects if `signal` aborts first. */
  until(
    id: string,
    holds: (sandbox: Sandbox | undefined) => boolean,
    signal: AbortSignal,
  ): Promise<Sandbox | undefined> {
    const { promise, resolve, reject } = Promise.withResolvers<Sandbox | undefined>();
    const over = new AbortController();
    const check = (): void => {
      if (signal.aborted) reject(signal.reason);
      else if (holds(this.get(id))) resolve(this.get(id));
    };
    signal.addEventListener("abort", check, { signal: over.signal });
    this.watch(id, check, over.signal);
    check();
    return promise.finally(() => over.abort());
  }

  /** Only the watch can take a Pod out of the cache. */
  async #untilDropped(id: string, uids: readonly string[]): Promise<void> {
    const late = new AbortController();
    const cancel = this.#context.clock.after(CATCH_UP_MS, () =>
      late.abort(
        new SandboxError("UNAVAILABLE", "This replica's view of the cluster is behind. Try again."),
      ),
    );
    const isDropped = () =>
      !this.podsWithId(id).some(({ metadata }) => uids.includes(metadata.uid));
    await this.until(id, isDropped, late.signal).finally(cancel);
  }

  async #fetch(selector: string, namespace: string | undefined): Promise<Pod[]> {
    const labelSelector = `${LABEL.phase},${selector}`;
    const pods = await this.#context.kube.list(Pods, { namespace, labelSelector });
    for (const pod of pods) this.pods.absorb(pod);
    return pods;
  }

  #recount(next: Pod | undefined, previous: Pod | undefined): void {
    for (const pool of previous ? poolKeys(previous) : []) {
      const census = this.censusOf(pool);
      census.remove(previous as Pod);
      if (census.counts.replicas === 0) this.#censuses.delete(pool);
    }
    for (const pool of next ? poolKeys(next) : [])
      this.#censuses.getOrInsertComputed(pool, () => new Census()).add(next as Pod);
  }

  #changed(next: Pod | undefined, previous: Pod | undefined): void {
    this.#noteFault(keyOf(((next ?? previous) as Pod).metadata), next);
    for (const id of new Set([sandboxIdOf(previous), sandboxIdOf(next)])) if (id) this.#settle(id);
    this.emit("pod", next, previous);
  }

  #settle(id: string): void {
    const { snapshots } = this;
    const pods = this.claimsOf(id);
    const stored = snapshots
      .pausesOf(id)
      .filter(({ snapshot }) => !snapshots.isDiscarded(snapshot));
    const [podBefore, storedBefore] = [this.#current.get(id), this.#stored.get(id)];
    const before = podBefore ?? storedBefore;
    const place =
      whereabouts(pods, stored) ??
      (before && isBetweenWatches(before, pods, stored) ? before : undefined);
    if (place && "pod" in place) this.#current.set(id, place);
    else this.#current.delete(id);
    if (place && "snapshot" in place) this.#stored.set(id, place);
    else this.#stored.delete(id);
    if (place) this.#ended.delete(id);
    // If its Pod is still there, it has not ended: it is stored, or can no longer be read or verified.
    else if (
      podBefore &&
      !this.podsWithId(id).some(({ metadata }) => metadata.uid === podBefore.pod.metadata.uid)
    )
      this.#noteEnded(podBefore.sandbox, podBefore.sandbox.ending ?? ENDINGS.podDeleted);
    if (this.#stored.get(id) !== storedBefore)
      this.emit("stored", this.#stored.get(id), storedBefore);
    for (const watcher of [...(this.#watchers.get(id) ?? [])]) watcher();
  }

  #noteFault(key: string, pod: Pod | undefined): void {
    const isFaulty = pod && isClaimed(pod) && !this.verified(pod);
    if (!isFaulty) return void this.#faults.delete(key);
    const fault = readClaim(pod) ? "UnverifiedClaim" : "UnreadableClaim";
    // Until the key has been read, every claim is unverified.
    if (this.signing.signer && this.#faults.get(key) !== fault)
      this.#context.log.warn(
        { pod: key, fault },
        "A claimed Pod cannot be served; see davit status",
      );
    this.#faults.set(key, fault);
  }
}
