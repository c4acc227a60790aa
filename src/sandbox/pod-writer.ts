// Conditional writes to sandbox Pods.

import { type Pod, Pods } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { hasStatus } from "../kube/transport.ts";
import { sleep } from "../lib/backoff.ts";
import type { Routers } from "../router/protocol.ts";
import type { Logger } from "../runtime/log.ts";
import { LABEL } from "./marks.ts";
import { releases } from "./metrics.ts";
import { type PodChange, patchOf, releaseChange } from "./pod-changes.ts";
import type { Registry } from "./registry.ts";
import { type Ending, type Sandbox, sandboxOf } from "./sandbox.ts";

const MAX_CONFLICTS = 20;
/** A router that misses a push or an eviction learns the same from its informer. */
const ROUTER_WAIT_MS = 250;

export class PodWriter {
  constructor(
    readonly kube: KubeClient,
    readonly registry: Registry,
    readonly routers: { readonly local: Routers; readonly remote: Routers },
    readonly log: Logger,
  ) {}

  /** The same, with another client: a pass's, which ends with the Lease. */
  using(kube: KubeClient): PodWriter {
    return new PodWriter(kube, this.registry, this.routers, this.log);
  }

  /** Fails with 409 if the Pod has changed since it was read. */
  async write(pod: Pod, change: PodChange): Promise<Pod> {
    const written = await this.kube.patch(Pods, pod.metadata, patchOf(pod, change), {
      // Only a list needs it, and it costs the API server more.
      strategic: change.images !== undefined,
    });
    this.registry.pods.absorb(written);
    return written;
  }

  /**
   * Writes what `decide` gives, and decides again after a conflict. Resolves with the sandbox as
   * it then is, or undefined if it is gone: a late write never reaches the Pod's next occupant.
   */
  async update(
    sandbox: Sandbox,
    decide: (current: Sandbox) => PodChange | undefined,
  ): Promise<Sandbox | undefined> {
    let current: Sandbox | undefined = sandbox;
    for (let conflicts = 0; current?.id === sandbox.id; conflicts++) {
      const change = decide(current);
      if (!change) return current;
      try {
        return sandboxOf(await this.write(current.pod, change));
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      }
      const pod = await this.kube.get(Pods, sandbox.pod.metadata);
      current = pod && sandboxOf(pod);
    }
    return undefined;
  }

  /** Ends a sandbox whatever else has happened to it. The leader then deletes or recycles its Pod. */
  async release(sandbox: Sandbox, ending: Ending): Promise<void> {
    let written: Ending | undefined;
    await this.update(sandbox, (current) => {
      written =
        current.pod.metadata.labels?.[LABEL.phase] === "stopping"
          ? undefined
          : (current.ending ?? ending);
      return written && releaseChange(written, Date.now());
    });
    if (written) releases.inc({ reason: written.reason });
    await this.#evict(sandbox);
  }

  /** Ends a sandbox only if it is still as it was when that was decided. */
  async releaseIfUnchanged(sandbox: Sandbox, ending: Ending): Promise<void> {
    await this.write(sandbox.pod, releaseChange(ending, Date.now()));
    releases.inc({ reason: ending.reason });
    await this.#evict(sandbox);
  }

  /**
   * Our own threads have the route in their queue before this returns, and hold a request for a
   * new sandbox until they have read it, so only other routers are waited for.
   */
  async push({ id, namespace, pod }: Sandbox): Promise<void> {
    const route = { id, namespace, podName: pod.metadata.name };
    void this.#briefly(this.routers.local.push(route));
    await this.#briefly(this.routers.remote.push(route));
  }

  async #evict({ id, pod }: Sandbox): Promise<void> {
    // The end of a Pod that only copied an id is not the end of that id.
    if (!this.registry.signed(pod)) return;
    await Promise.all([this.routers.local.evict(id), this.#briefly(this.routers.remote.evict(id))]);
  }

  #briefly(call: Promise<void>): Promise<void> {
    const told = call.catch((err: unknown) =>
      this.log.debug({ err }, "A router was not told of a route"),
    );
    return Promise.race([told, sleep(ROUTER_WAIT_MS)]);
  }
}
