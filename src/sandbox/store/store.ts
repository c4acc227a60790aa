// Every write to a sandbox's record.
//
// Each one is conditional on the Pod as it was read, so of two replicas that race for a Pod, one
// wins, and a late write never reaches the Pod's next user.

import type { Pod } from "../../kube/builtin.ts";
import { Pods } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError, hasStatus } from "../../kube/transport.ts";
import type { Clock } from "../../lib/clock.ts";
import { backoffMs } from "../../lib/clock.ts";
import { newSandboxId } from "../../router/table/sandbox-id.ts";
import { releases } from "../metrics.ts";
import type {
  Ending,
  LifetimeChange,
  PlacedSandbox,
  Sandbox,
  SandboxTerms,
} from "../model/sandbox.ts";
import type { SandboxCache } from "./cache.ts";
import type { ClaimStamp, PodChange } from "./changes.ts";
import { claimChange, lifetimeChange, patchOf, releaseChange, runningChange } from "./changes.ts";
import { ANNOTATION } from "./marks.ts";
import type { ClaimedPod } from "./record.ts";
import { claimOf, movesOf, readClaim, sandboxIdOf } from "./record.ts";
import type { RouteFeed } from "./routes.ts";
import type { Origin } from "./signer.ts";
import { keyVersionOf } from "./signer.ts";

const MAX_CONFLICTS = 20;

export class SandboxStore {
  constructor(
    readonly kube: KubeClient,
    readonly clock: Clock,
    readonly cache: SandboxCache,
    readonly routes: RouteFeed,
  ) {}

  /** The same, with another client: a leader's, which ends with the Lease. */
  using(kube: KubeClient): SandboxStore {
    return new SandboxStore(kube, this.clock, this.cache, this.routes);
  }

  /**
   * The one write that makes an idle Pod a sandbox: a new one, or else the next Pod of `moving`,
   * with its id and tokens. Undefined if the Pod went to somebody else. It rejects only when the
   * write surely had no effect, or the process ends.
   */
  async claim(
    pod: Pod,
    terms: SandboxTerms,
    stamp: ClaimStamp,
    moving?: Sandbox,
  ): Promise<PlacedSandbox | undefined> {
    const { namespace, uid } = pod.metadata;
    const now = this.clock.now();
    const id = moving?.id ?? newSandboxId(now);
    const origin = moving && nextOrigin(claimOf(moving));
    const mac = this.cache.signing
      .required()
      .mac({ id, namespace, uid, access: terms.access, origin });
    const written = await this.#writeClaim(
      pod,
      id,
      claimChange(pod, terms, { ...stamp, id, mac, now, origin }),
    );
    // The cache's own copy, if it has one: that is verified already.
    const cached = this.cache.pods.get(pod.metadata);
    const isSame = cached?.metadata.resourceVersion === written?.metadata.resourceVersion;
    return written && this.cache.verified(cached && isSame ? cached : written)?.sandbox;
  }

  /** After its images are in place. */
  markRunning(sandbox: Sandbox): Promise<PlacedSandbox | undefined> {
    return this.update(sandbox, (current) =>
      current.sandbox.state === "starting" ? runningChange(current, this.clock.now()) : undefined,
    );
  }

  /** `decide` is asked again after a conflict, and not at all about a sandbox that has ended. */
  changeLifetime(
    sandbox: Sandbox,
    decide: (current: Sandbox) => LifetimeChange,
  ): Promise<PlacedSandbox | undefined> {
    return this.update(sandbox, ({ sandbox: current }) =>
      current.ending ? undefined : lifetimeChange(current, decide(current)),
    );
  }

  /** Ends a sandbox whatever else has happened to it. The leader then deletes or recycles its Pod. */
  async end(sandbox: Sandbox, ending: Ending): Promise<void> {
    let written: Ending | undefined;
    const isRouted = this.cache.isCurrent(claimOf(sandbox).pod);
    await this.update(sandbox, (current) => {
      written = current.isReleased ? undefined : (current.sandbox.ending ?? ending);
      return written && releaseChange(written, this.clock.now());
    });
    if (written) releases.inc({ reason: written.reason });
    if (isRouted) await this.routes.evict(sandbox.id);
  }

  /** Fails with 409 unless the sandbox is still as it was when its end was decided. */
  async endIfUnchanged(sandbox: Sandbox, ending: Ending): Promise<void> {
    const { pod } = claimOf(sandbox);
    await this.write(pod, releaseChange(ending, this.clock.now()));
    releases.inc({ reason: ending.reason });
    if (this.cache.isCurrent(pod)) await this.routes.evict(sandbox.id);
  }

  /** Fails with 409 if the Pod has changed since it was read. */
  async write(pod: Pod, change: PodChange): Promise<Pod> {
    const written = await this.kube.patch(Pods, pod.metadata, patchOf(pod, change), {
      // Only a list needs it, and it costs the API server more.
      strategic: change.images !== undefined,
    });
    this.cache.pods.absorb(written);
    return written;
  }

  /** Decides again after a conflict. Gives the sandbox as it then is, or undefined if it is gone. */
  async update(
    sandbox: Sandbox,
    decide: (current: ClaimedPod) => PodChange | undefined,
  ): Promise<PlacedSandbox | undefined> {
    const read = (pod: Pod | undefined) => pod && (this.cache.verified(pod) ?? readClaim(pod));
    let current: ClaimedPod | undefined = claimOf(sandbox);
    for (let conflicts = 0; current?.sandbox.id === sandbox.id; conflicts++) {
      const change = decide(current);
      if (!change) return current.sandbox;
      try {
        return read(await this.write(current.pod, change))?.sandbox;
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      }
      current = read(await this.kube.get(Pods, current.pod.metadata));
    }
    return undefined;
  }

  /**
   * While the outcome is unknown it keeps to this Pod: trying another could leave two held. The
   * condition is the same each time, so of all these writes at most one takes effect.
   */
  async #writeClaim(pod: Pod, id: string, change: PodChange): Promise<Pod | undefined> {
    const { signal } = this.kube.scope;
    let mayHaveWritten = false;
    for (let failures = 0; ; failures++) {
      try {
        return await this.write(pod, change).catch(async (error: unknown) => {
          mayHaveWritten ||= error instanceof ApiError && error.followsFault;
          if (!hasStatus(error, 404, 409)) throw error;
          const live = mayHaveWritten ? await this.kube.get(Pods, pod.metadata) : undefined;
          if (!live || sandboxIdOf(live) !== id) return undefined;
          this.cache.pods.absorb(live);
          return live;
        });
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof ApiError && error.status < 500 && !mayHaveWritten) throw error;
        mayHaveWritten = true;
        await this.clock.sleep(backoffMs(failures, 20, 2000), signal);
      }
    }
  }
}

function nextOrigin(claimed: ClaimedPod): Origin {
  const { uid, annotations } = claimed.pod.metadata;
  const first = claimed.record.origin ?? {
    uid,
    keyVersion: keyVersionOf(annotations?.[ANNOTATION.mac]),
  };
  return { ...first, moves: movesOf(claimed) + 1 };
}
