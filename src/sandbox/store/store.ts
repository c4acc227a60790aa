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
  Network,
  PlacedSandbox,
  Sandbox,
  SandboxTerms,
} from "../model/sandbox.ts";
import { ENDINGS } from "../model/sandbox.ts";
import type { SandboxCache } from "./cache.ts";
import type { ClaimStamp, PodChange } from "./changes.ts";
import {
  claimChange,
  lifetimeChange,
  networkChange,
  patchOf,
  recordChange,
  releaseChange,
  runningChange,
} from "./changes.ts";
import { ownersWhileClaimed } from "./owners.ts";
import type { ClaimedPod } from "./record.ts";
import { claimOf, readClaim, sandboxIdOf } from "./record.ts";
import type { RouteFeed } from "./routes.ts";
import { pastOf, storedOf } from "./stored.ts";
import { isOutdatedBy, isResuming } from "./whereabouts.ts";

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
    const past = moving && pastOf(moving);
    const mac = this.cache.signing
      .required()
      .mac({ id, namespace, uid, access: terms.access, origin: past?.origin });
    const written = await this.#writeClaim(pod, id, {
      ...claimChange(pod, terms, { ...stamp, id, mac, now, past }),
      ownerReferences: ownersWhileClaimed(pod, this.cache.signing.keys.namespaces),
    });
    // The cache's own copy, if it has one: that is verified already.
    const cached = this.cache.pods.get(pod.metadata);
    const isSame = cached?.metadata.resourceVersion === written?.metadata.resourceVersion;
    return written && this.cache.verified(cached && isSame ? cached : written)?.sandbox;
  }

  /** After its images and files are in place. */
  markRunning(sandbox: Sandbox): Promise<PlacedSandbox | undefined> {
    return this.update(sandbox, (current) =>
      current.sandbox.state === "starting" ? runningChange(current, this.clock.now()) : undefined,
    );
  }

  /** Gives the leader more time before it takes a sandbox that is starting for abandoned. */
  async postponeStart(sandbox: Sandbox, ms: number): Promise<void> {
    await this.update(sandbox, (current) =>
      current.sandbox.state === "starting"
        ? recordChange(current, { startBy: this.clock.now() + ms })
        : undefined,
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

  /** Not of one that is paused: its files may be on their way to storage, with the rules that it had. */
  changeNetwork(sandbox: Sandbox, network: Network): Promise<PlacedSandbox | undefined> {
    return this.update(sandbox, (current) =>
      current.sandbox.state === "running" ? networkChange(current, network) : undefined,
    );
  }

  /** Ends a sandbox wherever it is, and whatever else is happening to it. */
  async end(sandbox: Sandbox, ending: Ending): Promise<void> {
    const { id, namespace } = sandbox;
    let current: Sandbox | undefined = sandbox;
    for (let tries = 0; current && !(await this.#endInPlace(current, ending)); tries++) {
      if (tries >= MAX_CONFLICTS) throw new Error(`the sandbox ${id} keeps changing places`);
      current = await this.cache.reread(id, namespace);
    }
    await this.discardOutdated(id);
    await this.routes.evict(id);
  }

  /** Gives up one Pod's part in a sandbox. The leader then deletes or recycles the Pod. */
  async release(sandbox: Sandbox, ending: Ending): Promise<PlacedSandbox | undefined> {
    let written: Ending | undefined;
    const released = await this.update(sandbox, (current) => {
      written = current.isReleased ? undefined : (current.sandbox.ending ?? ending);
      return written && releaseChange(written, this.clock.now());
    });
    if (written) countRelease(sandbox, written);
    return released;
  }

  /** Gives back a Pod that was being restored into, unless another replica has made it run. */
  async abandonResume(sandbox: Sandbox, ending: Ending): Promise<void> {
    await this.update(sandbox, (current) =>
      isResuming(current) && !current.isReleased
        ? releaseChange(ending, this.clock.now())
        : undefined,
    );
  }

  /** Before their Pod goes, or a sandbox that has run on or ended would come back as it once was. */
  async discardOutdated(id: string): Promise<void> {
    const { snapshots } = this.cache;
    for (const stored of snapshots.pausesOf(id))
      if (this.cache.claimsOf(id).some((pod) => isOutdatedBy(pod, stored)))
        await snapshots.discard(this.kube, stored.snapshot);
  }

  /** Fails with 409 unless the sandbox is still as it was when its end was decided. */
  async endIfUnchanged(sandbox: Sandbox, ending: Ending): Promise<void> {
    const { pod } = claimOf(sandbox);
    await this.write(pod, releaseChange(ending, this.clock.now()));
    countRelease(sandbox, ending);
    if (this.cache.isCurrent(pod) && this.cache.get(sandbox.id)?.ending)
      await this.routes.evict(sandbox.id);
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

  async annotate({ metadata }: Pod, annotations: Record<string, string>): Promise<void> {
    const patch = { metadata: { uid: metadata.uid, annotations } };
    this.cache.pods.absorb(await this.kube.patch(Pods, metadata, patch));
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

  /** False if it has moved meanwhile. */
  async #endInPlace(sandbox: Sandbox, ending: Ending): Promise<boolean> {
    if (sandbox.ending) return true;
    const snapshot = storedOf(sandbox)?.snapshot;
    if (!snapshot) {
      const released = await this.release(sandbox, ending);
      return released
        ? released.ending?.reason !== ENDINGS.stored.reason
        : sandbox.state !== "paused";
    }
    // A resume that has won goes on without the snapshot, so its Pod goes first.
    if (snapshot.spec.resumedIn) await this.cache.reread(sandbox.id, sandbox.namespace);
    for (const { pod, sandbox: resumed } of this.cache.claimsOf(sandbox.id))
      if (pod.metadata.uid === snapshot.spec.resumedIn) await this.release(resumed, ending);
    try {
      await this.cache.snapshots.discard(this.kube, snapshot, true);
    } catch (error) {
      if (hasStatus(error, 409)) return false;
      throw error;
    }
    // The snapshot may have been gone already, because the sandbox has been resumed.
    const left = await this.cache.reread(sandbox.id, sandbox.namespace);
    if (left) return !!left.ending;
    this.cache.noteEndedInStorage(sandbox, ending);
    countRelease(sandbox, ending);
    return true;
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

function countRelease({ namespace, pool }: Sandbox, { reason }: Ending): void {
  releases.inc({ reason, namespace, pool });
}
