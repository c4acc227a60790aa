// Leader election on a Lease.
import { hostname } from "node:os";
import { type Lease, Leases } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { sleep } from "../../lib/backoff.ts";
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
  readonly #ref: Ref;
  readonly #log: Logger;
  readonly #identity = `${hostname()}_${crypto.randomUUID()}`;
  /** Expiry is judged by how long we have seen no change, never by another machine's clock. */
  #seen: { lease: Lease; since: number } | undefined;
  #term: AbortController | undefined;
  #renewedAt = 0;
  #expiry: Timer | undefined;
  #problem: string | undefined;

  constructor(kube: KubeClient, namespace: string, log: Logger) {
    this.#kube = kube.within({ timeoutMs: 4000 });
    this.#ref = { namespace, name: LEASE_NAME };
    this.#log = log;
  }

  /** Calls `lead` for each term. When `until` aborts, it ends the term and frees the Lease. */
  async run(lead: (term: Term) => void, until: AbortSignal): Promise<void> {
    while (!until.aborted) {
      // Taken before the request: others count from a moment that is later still.
      const startedAt = performance.now();
      try {
        if (await this.#acquireOrRenew()) this.#held(startedAt, lead);
        else this.#endTerm("another replica holds it");
        this.#problem = undefined;
      } catch (error) {
        this.#report(error);
      }
      await sleep(RETRY_MS * (1 - Math.random() / 4), until);
    }
    await this.#release();
  }

  async #acquireOrRenew(): Promise<boolean> {
    const lease = await this.#kube.get(Leases, this.#ref);
    if (lease && lease.metadata.resourceVersion !== this.#seen?.lease.metadata.resourceVersion) {
      this.#seen = { lease, since: performance.now() };
    }
    // A deleted Lease may still have a holder that has not noticed.
    const record = this.#seen?.lease.spec;
    const isOurs = record?.holderIdentity === this.#identity;
    const unchangedMs = performance.now() - (this.#seen?.since ?? 0);
    if (
      record?.holderIdentity &&
      !isOurs &&
      unchangedMs < (record.leaseDurationSeconds ?? 0) * 1000
    )
      return false;
    const now = microTime();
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
    this.#seen = { lease: written, since: performance.now() };
    return true;
  }

  #held(renewedAt: number, lead: (term: Term) => void): void {
    const expire = (): void => this.#endTerm("it could not be renewed in time");
    const isLate = (): boolean => performance.now() - this.#renewedAt >= RENEW_DEADLINE_MS;
    // A frozen process wakes with its timers still to run, so the clock is what counts.
    if (isLate()) expire();
    this.#renewedAt = renewedAt;
    if (isLate()) return;
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(expire, renewedAt + RENEW_DEADLINE_MS - performance.now());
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
    clearTimeout(this.#expiry);
    term?.abort(new Error("this replica is no longer the leader"));
  }

  async #release(): Promise<void> {
    this.#abortTerm();
    const lease = this.#seen?.lease;
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    const spec = { ...lease.spec, holderIdentity: "", renewTime: microTime() };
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
function microTime(): string {
  return new Date().toISOString().replace("Z", "000Z");
}
