// This replica's view of the sandboxes, from the Pod informer. It writes nothing.
//
// A Pod counts only if its record is signed for that very Pod. While a sandbox changes Pods, two
// carry its id, and the later one stands for it. The last to end are remembered, so that a client
// can ask why.

import { EventEmitter } from "node:events";
import type { Pod } from "../../kube/builtin.ts";
import { Pods } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf } from "../../kube/resource.ts";
import { lruMap } from "../../lib/lru.ts";
import { isSandboxId } from "../../router/table/sandbox-id.ts";
import { isOwnedBy } from "../../runtime/ownership/marks.ts";
import type { Context } from "../../runtime/part.ts";
import type { SandboxPool } from "../kinds.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import { ENDINGS } from "../model/sandbox.ts";
import { LABEL } from "./marks.ts";
import { poolKeys, trimPod } from "./pods.ts";
import type { ClaimedPod } from "./record.ts";
import { isClaimed, movesOf, readClaim, sandboxIdOf, verifyClaim } from "./record.ts";
import type { SigningKeys } from "./signing-keys.ts";

const MAX_ENDED = 1000;

/** Why a claimed Pod is served by nobody: a newer davit wrote it, or its MAC does not hold. */
export type ClaimFault = "UnreadableClaim" | "UnverifiedClaim";

export function watchSandboxPods(context: Context, watchSeconds: number): Informer<Pod> {
  return context.watch(Pods, { labelSelector: LABEL.phase, trim: trimPod, watchSeconds });
}

export class SandboxCache extends EventEmitter<{
  /** After the cache has taken the change in. A new signing key changes every Pod. */
  pod: [next: Pod | undefined, previous: Pod | undefined];
}> {
  /** A pool's Pods, by `namespace/name`. */
  readonly podsOf: (pool: string) => Pod[];
  readonly podsWithId: (id: string) => Pod[];

  readonly #context: Context;
  readonly #current = new Map<string, ClaimedPod>();
  readonly #ended = lruMap<Sandbox>(MAX_ENDED);
  readonly #faults = new Map<string, ClaimFault>();
  readonly #watchers = new Map<string, Set<() => void>>();
  #verified = new WeakMap<Pod, ClaimedPod | undefined>();

  constructor(
    context: Context,
    readonly pods: Informer<Pod>,
    readonly signing: SigningKeys,
  ) {
    super();
    const { signal } = context;
    this.#context = context;
    this.podsOf = pods.index(poolKeys, signal);
    this.podsWithId = pods.index((pod) => [sandboxIdOf(pod) ?? []].flat(), signal);
    pods.subscribe((next, previous) => this.#changed(next, previous), signal);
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
    return [...this.placed(), ...this.#ended.values()];
  }

  get(id: string): Sandbox | undefined {
    return this.#current.get(id)?.sandbox ?? this.#ended.peek(id);
  }

  /** Like `get`, but asks the API server about an id that the informer may not have reached. */
  async find(id: string, namespace: string | undefined): Promise<Sandbox | undefined> {
    if (!this.get(id) && isSandboxId(id)) await this.#fetch(`${LABEL.id}=${id}`, namespace);
    return this.get(id);
  }

  isUnreadable(id: string, namespace: string | undefined): boolean {
    return this.podsWithId(id).some(
      ({ metadata }) =>
        metadata.namespace === (namespace ?? metadata.namespace) &&
        this.#faults.get(keyOf(metadata)) === "UnreadableClaim",
    );
  }

  /** The sandbox that an earlier claim with this `requestId` made, as the API server has it now. */
  async findByRequest(requestId: string, namespace: string): Promise<PlacedSandbox | undefined> {
    const pods = await this.#fetch(`${LABEL.request}=${requestId}`, namespace);
    return pods.map((pod) => this.verified(pod)?.sandbox).find((it) => it && !it.ending);
  }

  /** A pool's Pods, as the API server has them now; with `owner`, those that this key claimed. */
  async fetchPods(pool: SandboxPool, owner?: string): Promise<Pod[]> {
    const { name, namespace } = pool.metadata;
    const selector = `${LABEL.pool}=${name}${owner ? `,${LABEL.key}=${owner}` : ""}`;
    return (await this.#fetch(selector, namespace)).filter((pod) => isOwnedBy(pod, pool));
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

  async #fetch(selector: string, namespace: string | undefined): Promise<Pod[]> {
    const labelSelector = `${LABEL.phase},${selector}`;
    const pods = await this.#context.kube.list(Pods, { namespace, labelSelector });
    for (const pod of pods) this.pods.absorb(pod);
    return pods;
  }

  #changed(next: Pod | undefined, previous: Pod | undefined): void {
    this.#noteFault(keyOf(((next ?? previous) as Pod).metadata), next);
    for (const id of new Set([sandboxIdOf(previous), sandboxIdOf(next)])) if (id) this.#settle(id);
    this.emit("pod", next, previous);
  }

  #settle(id: string): void {
    const pods = this.podsWithId(id);
    const [latest] = pods
      .flatMap((pod) => this.verified(pod) ?? [])
      .sort((a, b) => movesOf(b) - movesOf(a));
    const before = this.#current.get(id)?.sandbox;
    if (latest) {
      this.#current.set(id, latest);
      this.#ended.delete(id);
    } else if (before) {
      this.#current.delete(id);
      // If its Pod is still there, it has not ended: it can no longer be read or verified.
      const ending = { at: this.#context.clock.now(), ...(before.ending ?? ENDINGS.podDeleted) };
      if (!pods.some(({ metadata }) => metadata.uid === before.placement.uid))
        this.#ended.set(id, { ...before, state: "ended", ending, tokens: undefined });
    }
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
