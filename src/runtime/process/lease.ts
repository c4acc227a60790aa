// Leader election on a Lease.
//
// No two machines' clocks are ever compared. A follower takes over once it has seen the Lease
// unchanged for 15 seconds by its own clock. The leader stops 10 seconds after it sent its last
// good renewal, which is before any follower began to count. Each write is conditional on the
// Lease as it was read, so of two followers only one wins.

import { hostname } from "node:os";
import { type Lease, Leases } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Clock } from "../../lib/clock.ts";
import { instant } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Logger } from "../log.ts";

export const LEASE_NAME = "davit";
const LEASE_SECONDS = 15;
/** The leader stops this long after its last renewal: well before another may take over. */
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;

export interface Term {
  readonly signal: AbortSignal;
  assertLeading(): void;
}

export class Election {
  readonly #kube: KubeClient;
  readonly #clock: Clock;
  readonly #ref: Ref;
  readonly #log: Logger;
  readonly #identity = `${hostname()}_${crypto.randomUUID()}`;
  #seen: { lease: Lease; since: number } | undefined;
  #term: AbortController | undefined;
  #renewedAt = 0;
  #cancelExpiry = (): void => {};
  #problem: string | undefined;

  constructor(kube: KubeClient, namespace: string, log: Logger) {
    this.#kube = kube.within({ timeoutMs: 4000 });
    this.#clock = kube.transport.clock;
    this.#ref = { namespace, name: LEASE_NAME };
    this.#log = log;
  }

  /** Calls `lead` for each term. When `until` aborts, it ends the term and frees the Lease. */
  async run(lead: (term: Term) => void, until: AbortSignal): Promise<void> {
    while (!until.aborted) {
      // Taken before the request: others count from a moment that is later still.
      const startedAt = this.#clock.monotonic();
      try {
        if (await this.#acquireOrRenew()) this.#held(startedAt, lead);
        else this.#endTerm("another replica holds it");
        this.#problem = undefined;
      } catch (error) {
        this.#report(error);
      }
      await this.#clock.sleep(RETRY_MS * (1 - Math.random() / 4), until);
    }
    await this.#release();
  }

  async #acquireOrRenew(): Promise<boolean> {
    const lease = await this.#kube.get(Leases, this.#ref);
    if (lease && lease.metadata.resourceVersion !== this.#seen?.lease.metadata.resourceVersion) {
      this.#seen = { lease, since: this.#clock.monotonic() };
    }
    // A deleted Lease may still have a holder that has not noticed.
    const record = this.#seen?.lease.spec;
    const isOurs = record?.holderIdentity === this.#identity;
    const unchangedMs = this.#clock.monotonic() - (this.#seen?.since ?? 0);
    if (
      record?.holderIdentity &&
      !isOurs &&
      unchangedMs < (record.leaseDurationSeconds ?? 0) * 1000
    )
      return false;
    const now = microTime(this.#clock);
    const spec = {
      holderIdentity: this.#identity,
      leaseDurationSeconds: LEASE_SECONDS,
      acquireTime: isOurs ? record?.acquireTime : now,
      renewTime: now,
      leaseTransitions: record ? (record.leaseTransitions ?? 0) + (isOurs ? 0 : 1) : 0,
    };
    const written = lease
      ? await this.#kube.replace(Leases, { metadata: lease.metadata, spec })
      : await this.#kube.create(Leases, { metadata: this.#ref, spec });
    this.#seen = { lease: written, since: this.#clock.monotonic() };
    return true;
  }

  #held(renewedAt: number, lead: (term: Term) => void): void {
    const expire = (): void => this.#endTerm("it could not be renewed in time");
    const isLate = (): boolean => this.#clock.monotonic() - this.#renewedAt >= RENEW_DEADLINE_MS;
    // A frozen process wakes with its timers still to run, so the clock is what counts.
    if (isLate()) expire();
    this.#renewedAt = renewedAt;
    if (isLate()) return;
    this.#cancelExpiry();
    this.#cancelExpiry = this.#clock.after(
      renewedAt + RENEW_DEADLINE_MS - this.#clock.monotonic(),
      expire,
    );
    if (this.#term) return;
    this.#term = new AbortController();
    const { signal } = this.#term;
    this.#log.info("Leading");
    lead({
      signal,
      assertLeading() {
        if (!signal.aborted && isLate()) expire();
        signal.throwIfAborted();
      },
    });
  }

  #endTerm(why: string): void {
    if (!this.#term) return;
    this.#log.warn({ why }, "Lost the Lease; the reconcilers stop and the listeners stay");
    this.#abortTerm();
  }

  #abortTerm(): void {
    const term = this.#term;
    this.#term = undefined;
    this.#cancelExpiry();
    term?.abort(new Error("this replica is no longer the leader"));
  }

  async #release(): Promise<void> {
    this.#abortTerm();
    const lease = this.#seen?.lease;
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    const spec = { ...lease.spec, holderIdentity: "", renewTime: microTime(this.#clock) };
    await this.#kube
      .replace(Leases, { metadata: lease.metadata, spec })
      .catch((error) => this.#report(error));
  }

  #report(error: unknown): void {
    if (hasStatus(error, 409) || messageOf(error) === this.#problem) return;
    this.#problem = messageOf(error);
    this.#log.warn({ problem: this.#problem }, "Cannot read or write the Lease; will keep trying");
  }
}

/** For people, who cannot wait to see whether it changes: this one does compare clocks. */
export async function leaseHolder(
  kube: KubeClient,
  namespace: string,
): Promise<string | undefined> {
  const { holderIdentity, renewTime = "" } =
    (await kube.get(Leases, { namespace, name: LEASE_NAME }))?.spec ?? {};
  const isFresh = Date.now() - Date.parse(renewTime) < LEASE_SECONDS * 1000;
  return isFresh ? holderIdentity?.split("_")[0] || undefined : undefined;
}

/** A Lease's times must have exactly six fractional digits. */
function microTime(clock: Clock): string {
  return instant(clock.now()).replace("Z", "000Z");
}
