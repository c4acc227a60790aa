// Tells the routers where each sandbox is. The router knows nothing of the store.

import type { Pod } from "../../kube/builtin.ts";
import type { LocalRouters, Routers, SandboxPod } from "../../router/protocol.ts";
import type { Context } from "../../runtime/part.ts";
import type { PlacedSandbox } from "../model/sandbox.ts";
import type { SandboxCache } from "./cache.ts";
import { phaseOf } from "./pods.ts";
import { movesOf, sandboxIdOf } from "./record.ts";

/** A router that misses a push or an eviction learns the same from its informer. */
const ROUTER_WAIT_MS = 250;

export class RouteFeed {
  constructor(
    readonly context: Pick<Context, "clock" | "log">,
    readonly cache: SandboxCache,
    readonly local: LocalRouters,
    readonly remote: Routers,
  ) {
    cache.on("pod", (next, previous) => this.#changed(next, previous));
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
        this.local.removePod(previous.metadata.namespace, previous.metadata.name);
      return;
    }
    const claimed = this.cache.verified(next);
    const hasMovedHere = claimed && movesOf(claimed) > 0 && sandboxIdOf(previous) !== id;
    for (const pod of hasMovedHere ? this.cache.podsWithId(id) : [next])
      this.local.setPod(this.#entryOf(id, pod));
    // This router may have evicted the id with its last Pod, and another replica have moved it.
    if (hasMovedHere && !claimed.sandbox.ending && this.cache.isCurrent(next))
      void this.#told(
        this.local.push({ id, namespace: next.metadata.namespace, podName: next.metadata.name }),
      );
  }

  #entryOf(id: string, pod: Pod): SandboxPod {
    const { namespace, name, uid } = pod.metadata;
    const sandbox = this.cache.verified(pod)?.sandbox;
    const { state, access = "private", tokens, lastActive = 0 } = sandbox ?? {};
    const isOver = state === "ended" || (sandbox && !this.cache.isCurrent(pod));
    return {
      id,
      namespace,
      name,
      uid,
      ip: pod.status?.podIP ?? "",
      phase: isOver ? "stopping" : phaseOf(pod),
      signed: sandbox !== undefined,
      access,
      token: tokens?.token ?? "",
      trafficToken: tokens?.trafficToken ?? "",
      lastActive,
    };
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
