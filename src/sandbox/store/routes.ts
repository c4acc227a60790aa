// Tells the routers where each sandbox is. The router knows nothing of the store.

import type { Pod } from "../../kube/builtin.ts";
import { keyOf } from "../../kube/resource.ts";
import type { RemoteRouters } from "../../router/control-plane/remote.ts";
import type { LocalRouters, Phase, SandboxPod } from "../../router/protocol.ts";
import type { Context } from "../../runtime/part.ts";
import type { PlacedSandbox, Sandbox } from "../model/sandbox.ts";
import type { SandboxCache } from "./cache.ts";
import { phaseOf } from "./pods.ts";
import { movesOf, sandboxIdOf } from "./record.ts";
import type { StoredSandbox } from "./stored.ts";
import { isResuming } from "./whereabouts.ts";

/** A router that misses a push or an eviction learns the same from its informer. */
const ROUTER_WAIT_MS = 250;

export class RouteFeed {
  /** The entries of sandboxes that a request would resume. */
  readonly #sleepers = new Set<string>();

  constructor(
    readonly context: Pick<Context, "clock" | "log">,
    readonly cache: SandboxCache,
    readonly local: LocalRouters,
    readonly remote: RemoteRouters,
  ) {
    cache.on("pod", (next, previous) => this.#changed(next, previous));
    cache.on("stored", (next, previous) => this.#storedChanged(next, previous));
  }

  get hasSleepers(): boolean {
    return this.#sleepers.size > 0;
  }

  /**
   * Our own threads have the route in their queue before this returns, and hold a request for it
   * until they have read it, so only other routers are waited for.
   */
  async push({ id, namespace, placement }: PlacedSandbox): Promise<void> {
    const route = { id, namespace, podName: placement.name };
    void this.#told(this.local.push(route));
    await this.#briefly(this.remote.push(route));
  }

  async evict(id: string): Promise<void> {
    await Promise.all([this.local.evict(id), this.#briefly(this.remote.evict(id))]);
  }

  #changed(next: Pod | undefined, previous: Pod | undefined): void {
    const id = sandboxIdOf(next);
    if (!next || !id) {
      if (previous && sandboxIdOf(previous))
        this.#remove(previous.metadata.namespace, previous.metadata.name);
      return;
    }
    const claimed = this.cache.verified(next);
    // Until it has the sandbox, a push for the id must not lead here.
    if (claimed && isResuming(claimed)) return;
    const before = previous && this.cache.verified(previous);
    const hasMovedHere =
      claimed && movesOf(claimed) > 0 && (before?.sandbox.id !== id || isResuming(before));
    for (const pod of hasMovedHere ? this.cache.podsWithId(id) : [next])
      this.#set(this.#entryOf(id, pod));
    // This router may have evicted the id with its last Pod, and another replica have moved it.
    if (hasMovedHere && !claimed.sandbox.ending && this.cache.isCurrent(next))
      void this.#told(
        this.local.push({ id, namespace: next.metadata.namespace, podName: next.metadata.name }),
      );
  }

  /** No Pod can have such a name. */
  #storedChanged(next: StoredSandbox | undefined, previous: StoredSandbox | undefined): void {
    if (!next) {
      const { id, namespace } = (previous as StoredSandbox).sandbox;
      this.#remove(namespace, `stored:${id}`);
      return;
    }
    const { id, namespace, access, tokens, lastActive } = next.sandbox;
    const place = {
      name: `stored:${id}`,
      uid: `stored:${id}`,
      ip: "",
      phase: pausedPhase(next.sandbox),
    };
    this.#set({
      id,
      namespace,
      ...place,
      signed: true,
      access,
      token: "",
      trafficToken: "",
      ...tokens,
      lastActive,
    });
  }

  #entryOf(id: string, pod: Pod): SandboxPod {
    const { namespace, name, uid } = pod.metadata;
    const sandbox = this.cache.verified(pod)?.sandbox;
    const { state, access = "private", tokens, lastActive = 0 } = sandbox ?? {};
    const isCurrent = this.cache.isCurrent(pod);
    // Also while the watch of snapshots has yet to show where a stored sandbox went.
    const standing = isCurrent ? this.cache.get(id) : undefined;
    const isOver = state === "ended" || (sandbox && !isCurrent);
    return {
      id,
      namespace,
      name,
      uid,
      ip: pod.status?.podIP ?? "",
      phase:
        standing?.state === "paused" ? pausedPhase(standing) : isOver ? "stopping" : phaseOf(pod),
      signed: sandbox !== undefined,
      access,
      token: tokens?.token ?? "",
      trafficToken: tokens?.trafficToken ?? "",
      lastActive,
      ingress: sandbox?.options.ingress,
      isNodeLost: sandbox?.placement.isNodeLost || undefined,
      failure: sandbox?.ending?.status === "Failed" ? sandbox.ending.reason : undefined,
    };
  }

  #set(entry: SandboxPod): void {
    this.#sleepers[entry.phase === "asleep" ? "add" : "delete"](keyOf(entry));
    this.local.setPod(entry);
  }

  #remove(namespace: string, name: string): void {
    this.#sleepers.delete(keyOf({ namespace, name }));
    this.local.removePod(namespace, name);
  }

  #told(call: Promise<void>): Promise<void> {
    return call.catch((err: unknown) =>
      this.context.log.debug({ err }, "A router was not told of a route"),
    );
  }

  #briefly(call: Promise<void>): Promise<void> {
    return this.context.clock.waitUpTo(ROUTER_WAIT_MS, this.#told(call));
  }
}

function pausedPhase({ policy }: Sandbox): Phase {
  return policy.autoResume ? "asleep" : "paused";
}
