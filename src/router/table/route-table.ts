// Which Pod a sandbox id leads to. Each router thread has one table, and the main thread keeps
// another to refill them from.
//
// Routes come from two sides that do not wait for each other: the informer, which lags, and the
// pushes and evictions of whoever claims or releases. A push makes a request wait for the Pod that
// the informer is about to bring. An eviction is remembered, so that a late event cannot revive the
// id; only another push can, as it does when a sandbox gets a new Pod.
import { lruMap } from "../../lib/lru.ts";

import type { PushedRoute, SandboxPod } from "../protocol.ts";
import { IdIndex } from "./id-index.ts";
import { packIPv4 } from "./ipv4.ts";

const UNMATCHED_PUSH_MS = 60_000;
/** Longer than an informer may lag, so that a late event cannot bring an evicted id back. */
const REMEMBER_ENDED_MS = 10 * 60_000;
/** For pushes that match no Pod, and again for ended ids. */
export const MAX_LOOSE_IDS = 100_000;

const MAX_FAILURES = 1000;

export type TableChange =
  | { readonly kind: "pod"; readonly pod: SandboxPod }
  | { readonly kind: "podGone"; readonly namespace: string; readonly name: string }
  | { readonly kind: "push"; readonly route: PushedRoute; readonly at: number }
  | { readonly kind: "end"; readonly id: string; readonly evicted: boolean; readonly at: number };

/** A Pod as the table holds it. It is the same object for as long as the id, UID and IP last. */
export type RouteEntry = { -readonly [Field in keyof SandboxPod]: SandboxPod[Field] } & {
  evicted: boolean;
  /** From `packIPv4`. */
  ipv4: number;
};

export class RouteTable {
  readonly #pods = new Map<string, Map<string, RouteEntry>>();
  readonly #signed = new IdIndex<RouteEntry>();
  /** Further signed Pods with an id that is taken, as a retried claim can leave for a moment. */
  readonly #twins = new Set<RouteEntry>();
  readonly #pushed = new Map<string, { route: PushedRoute; at: number }>();
  readonly #ended = lruMap<{ evicted: boolean; at: number }>(MAX_LOOSE_IDS);
  readonly #failures = lruMap<string>(MAX_FAILURES);
  readonly #onUnroutable: (sandbox: RouteEntry) => void;
  #size = 0;

  constructor(onUnroutable: (sandbox: RouteEntry) => void = () => {}) {
    this.#onUnroutable = onUnroutable;
  }

  get size(): number {
    return this.#size;
  }

  get isFullOfPushes(): boolean {
    return this.#pushed.size >= this.#size + MAX_LOOSE_IDS;
  }

  find(id: string): RouteEntry | undefined {
    const sandbox = this.#signed.get(id) ?? this.#pushedPod(id);
    return sandbox?.evicted ? undefined : sandbox;
  }

  isPushed(id: string): boolean {
    return this.#pushed.has(id);
  }

  hasEnded(id: string): boolean {
    return this.#ended.has(id);
  }

  /** Why a sandbox failed, if it did lately. */
  failureOf(id: string): string | undefined {
    return this.#failures.peek(id);
  }

  *sandboxes(): Generator<RouteEntry> {
    for (const pods of this.#pods.values()) yield* pods.values();
  }

  apply(change: TableChange, now: number): void {
    if (change.kind === "pod") this.#setPod(change.pod, now);
    else if (change.kind === "podGone") this.#removePod(change.namespace, change.name, now);
    else if (change.kind === "push") this.#push(change.route, change.at);
    else this.#end(change.id, change.evicted, change.at);
  }

  /** The changes that rebuild this table. */
  *snapshot(): Generator<TableChange> {
    for (const [id, ended] of [...this.#ended].reverse()) yield { kind: "end", id, ...ended };
    for (const pod of this.sandboxes()) yield { kind: "pod", pod };
    for (const pushed of this.#pushed.values()) yield { kind: "push", ...pushed };
  }

  expire(now: number): void {
    for (const [id, { at }] of this.#pushed) {
      if (now - at >= UNMATCHED_PUSH_MS && !this.#pushedPod(id)) this.#pushed.delete(id);
    }
    for (const [id, { at }] of [...this.#ended]) {
      if (now - at >= REMEMBER_ENDED_MS && !this.#signed.get(id)) this.#ended.delete(id);
    }
  }

  #pushedPod(id: string): RouteEntry | undefined {
    const route = this.#pushed.get(id)?.route;
    const sandbox = route && this.#pods.get(route.namespace)?.get(route.podName);
    return sandbox?.id === id ? sandbox : undefined;
  }

  #setPod(pod: SandboxPod, now: number): void {
    if (pod.failure) this.#failures.set(pod.id, pod.failure);
    let old = this.#pods.get(pod.namespace)?.get(pod.name);
    if (old && (old.id !== pod.id || old.uid !== pod.uid)) {
      this.#removePod(pod.namespace, pod.name, now);
      old = undefined;
    }
    if (old) this.#unindex(old);
    else this.#size++;
    const lastActive = Math.max(pod.lastActive, old?.lastActive ?? 0);
    const evicted = this.#ended.peek(pod.id)?.evicted ?? false;
    const pods = this.#pods.get(pod.namespace) ?? new Map<string, RouteEntry>();
    const namespace = pods.values().next().value?.namespace ?? pod.namespace;
    const fresh = toEntry({ ...pod, namespace, lastActive }, evicted);
    if (old && pod.isNodeLost && !old.isNodeLost) this.#onUnroutable(old);
    const sandbox = old?.ip === pod.ip ? Object.assign(old, fresh) : fresh;

    this.#pods.set(pod.namespace, pods.set(pod.name, sandbox));
    this.#index(sandbox);
    if (old && (old !== sandbox || pod.phase !== "running" || this.find(pod.id) !== old)) {
      this.#onUnroutable(old);
    }
  }

  #removePod(namespace: string, name: string, now: number): void {
    const pods = this.#pods.get(namespace);
    const sandbox = pods?.get(name);
    if (!pods || !sandbox) return;
    const { id } = sandbox;
    const wasRoute = this.find(id) === sandbox;
    if (this.#pushedPod(id) === sandbox) this.#pushed.delete(id);
    this.#unindex(sandbox);
    pods.delete(name);
    if (pods.size === 0) this.#pods.delete(namespace);
    this.#size--;
    if (wasRoute && !this.find(id)) this.#end(id, false, now);
    this.#onUnroutable(sandbox);
  }

  #index(sandbox: RouteEntry): void {
    if (!sandbox.signed) return;
    const holder = this.#signed.get(sandbox.id);
    if (holder && (holder.phase === "running" || sandbox.phase === "stopping")) {
      this.#twins.add(sandbox);
      return;
    }
    if (holder) this.#twins.add(holder);
    this.#signed.add(sandbox);
  }

  #unindex(sandbox: RouteEntry): void {
    if (this.#twins.delete(sandbox) || this.#signed.get(sandbox.id) !== sandbox) return;
    this.#signed.delete(sandbox.id);
    for (const twin of [...this.#twins]) {
      if (twin.id === sandbox.id && this.#twins.delete(twin)) this.#index(twin);
    }
  }

  #push(route: PushedRoute, at: number): void {
    const before = this.find(route.id);
    this.#pushed.set(route.id, { route, at });
    this.#ended.delete(route.id);
    for (const sandbox of [this.#signed.get(route.id), this.#pushedPod(route.id)]) {
      if (sandbox) sandbox.evicted = false;
    }
    if (before && before !== this.find(route.id)) this.#onUnroutable(before);
  }

  #end(id: string, evicted: boolean, at: number): void {
    const sandbox = this.find(id);
    this.#ended.set(id, { evicted, at });
    if (!evicted) return;
    this.#pushed.delete(id);
    if (!sandbox) return;
    for (const twin of this.#twins) if (twin.id === id) twin.evicted = true;
    sandbox.evicted = true;
    this.#onUnroutable(sandbox);
  }
}

/**
 * In a large table every object that a request touches is a cache miss. So entries have one shape,
 * with the fields in use close together, and share their phase and namespace strings.
 */
function toEntry(pod: SandboxPod, evicted: boolean): RouteEntry {
  return {
    evicted,
    phase: pod.phase === "running" ? "running" : pod.phase,
    ipv4: packIPv4(pod.ip),
    lastActive: pod.lastActive,
    namespace: pod.namespace,
    token: pod.token,
    trafficToken: pod.trafficToken,
    // Only the MAC vouches for the access mode.
    access: pod.signed ? pod.access : "private",
    ingress: pod.ingress,
    ip: pod.ip,
    id: pod.id,
    name: pod.name,
    uid: pod.uid,
    signed: pod.signed,
    isNodeLost: pod.isNodeLost,
  };
}
