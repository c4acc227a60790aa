// This replica's view of the sandboxes: the Pod informer, less every claim that is not signed.
import { type Pod, Pods } from "../kube/builtin.ts";
import type { Informer } from "../kube/informer.ts";
import { type NamespacedObject, refOf } from "../kube/resource.ts";
import type { LocalRouters, SandboxPod } from "../router/protocol.ts";
import { sandboxIdAge } from "../router/table/sandbox-id.ts";
import { isOwnedBy, ownerKeys } from "../runtime/ownership/marks.ts";
import type { Context } from "../runtime/part.ts";
import type { KeyStore } from "./keys/key-store.ts";
import type { Signer, Tokens } from "./keys/signer.ts";
import type { SandboxPool } from "./kinds.ts";
import { ANNOTATION, LABEL } from "./marks.ts";
import { POD_DELETED, phaseOf, type Sandbox, sandboxOf, trimPod } from "./sandbox.ts";

const MAX_ENDED = 1000;
/** How long the informer may be behind another replica's claim. */
const YOUNG_MS = 120_000;

export type SignedSandbox = Sandbox & Tokens;

const ownerPools = ownerKeys("SandboxPool");

/** Anyone can write another namespace's pool on a Pod, and must not get that pool's claims. */
export function poolKeys(object: NamespacedObject): string[] {
  return ownerPools(object).filter((key) => refOf(key).namespace === object.metadata.namespace);
}

export class Registry {
  readonly pods: Informer<Pod>;
  /** A pool's Pods, by `namespace/name`. */
  readonly podsOf: (pool: string) => Pod[];

  readonly #context: Context;
  readonly #keys: KeyStore;
  readonly #router: LocalRouters;
  readonly #live = new Map<string, SignedSandbox>();
  /** The latest to end, so that a client can ask why. */
  readonly #ended = new Map<string, Sandbox>();

  constructor(context: Context, keys: KeyStore, router: LocalRouters, watchSeconds: number) {
    this.#context = context;
    this.#keys = keys;
    this.#router = router;
    this.pods = context.watch(Pods, { labelSelector: LABEL.phase, trim: trimPod, watchSeconds });
    this.podsOf = this.pods.index(poolKeys, context.signal);
    this.pods.subscribe((next, previous) => this.#changed(next, previous), context.signal);
    let signer: Signer | undefined;
    keys.onChange(() => {
      if (keys.signer === signer) return;
      signer = keys.signer;
      for (const pod of this.pods.list()) this.#changed(pod, pod);
    });
  }

  /** Includes those that are stopping. */
  list(): SignedSandbox[] {
    return [...this.#live.values()];
  }

  get(id: string): SignedSandbox | undefined {
    return this.#live.get(id);
  }

  listEnded(): Sandbox[] {
    return [...this.#ended.values()];
  }

  ended(id: string): Sandbox | undefined {
    return this.#ended.get(id);
  }

  /** Like `get`, but asks the API server about an id so new that the informer may have missed it. */
  async find(id: string): Promise<SignedSandbox | undefined> {
    const isYoung = Math.abs(sandboxIdAge(id, Date.now()) ?? YOUNG_MS) < YOUNG_MS;
    if (isYoung && !this.#live.has(id) && !this.#ended.has(id))
      await this.fetch(`${LABEL.id}=${id}`);
    return this.#live.get(id);
  }

  /** The sandbox as the API server has it now. */
  async refresh(id: string): Promise<SignedSandbox | undefined> {
    const known = this.#live.get(id);
    const pod = known && (await this.#context.kube.get(Pods, known.pod.metadata));
    const sandbox = pod && this.signed(pod);
    return sandbox?.id === id ? sandbox : undefined;
  }

  /** The sandboxes that match, as the API server has them now. */
  async fetch(labelSelector: string, namespace?: string): Promise<SignedSandbox[]> {
    return (await this.#fetchPods(labelSelector, namespace)).flatMap(
      (pod) => this.signed(pod) ?? [],
    );
  }

  /** A pool's Pods, as the API server has them now. */
  async fetchPods(pool: SandboxPool): Promise<Pod[]> {
    const pods = await this.#fetchPods(
      `${LABEL.pool}=${pool.metadata.name}`,
      pool.metadata.namespace,
    );
    return pods.filter((pod) => isOwnedBy(pod, pool));
  }

  signed(pod: Pod): SignedSandbox | undefined {
    const sandbox = sandboxOf(pod);
    if (!sandbox) return undefined;
    const { id, namespace, claim } = sandbox;
    const { uid, annotations } = pod.metadata;
    const tokens = this.#keys.signer?.verify(
      { id, namespace, uid, access: claim.access },
      annotations?.[ANNOTATION.mac],
    );
    return tokens && { ...sandbox, ...tokens };
  }

  async #fetchPods(labelSelector: string, namespace: string | undefined): Promise<Pod[]> {
    const pods = await this.#context.kube.list(Pods, {
      namespace,
      labelSelector: `${LABEL.phase},${labelSelector}`,
    });
    for (const pod of pods) this.pods.absorb(pod);
    return pods;
  }

  #changed(next: Pod | undefined, previous: Pod | undefined): void {
    const sandbox = next && this.signed(next);
    const before = this.#live.get(previous?.metadata.labels?.[LABEL.id] ?? "");
    // A copy of the labels on another Pod says nothing about the sandbox.
    if (before && before.id !== sandbox?.id && before.pod.metadata.uid === previous?.metadata.uid) {
      this.#retire(before);
    }
    if (sandbox) this.#live.set(sandbox.id, sandbox);
    const route = next && routeOf(next, sandbox);
    if (route) this.#router.setPod(route);
    else if (previous?.metadata.labels?.[LABEL.id])
      this.#router.removePod(previous.metadata.namespace, previous.metadata.name);
  }

  #retire({ token: _, trafficToken: __, ...sandbox }: SignedSandbox): void {
    this.#live.delete(sandbox.id);
    const ending = { at: Date.now(), ...(sandbox.ending ?? POD_DELETED) };
    const { apiVersion, kind, metadata, spec } = sandbox.pod;
    const pod = {
      apiVersion,
      kind,
      spec,
      metadata: { ...metadata, labels: undefined, annotations: undefined },
    };
    this.#ended.set(sandbox.id, { ...sandbox, pod, phase: "stopping", ending });
    if (this.#ended.size > MAX_ENDED) this.#ended.delete(this.#ended.keys().next().value as string);
  }
}

function routeOf(pod: Pod, sandbox: SignedSandbox | undefined): SandboxPod | undefined {
  const { namespace, name, uid, labels } = pod.metadata;
  const id = labels?.[LABEL.id];
  if (!id) return undefined;
  return {
    id,
    namespace,
    name,
    uid,
    ip: pod.status?.podIP ?? "",
    phase: sandbox?.phase ?? phaseOf(pod),
    signed: sandbox !== undefined,
    access: sandbox?.claim.access ?? "private",
    token: sandbox?.token ?? "",
    trafficToken: sandbox?.trafficToken ?? "",
    lastActive: sandbox?.lastActive ?? 0,
  };
}
