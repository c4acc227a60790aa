// Turns a request into a routable sandbox, or into an error that leaves no Pod held.
//
// Any replica may claim, with no lock and no leader: it takes a Pod that its cache shows as idle,
// and writes the record on the condition that the Pod is unchanged. A loser takes the next Pod.
// What fails after that write gives the Pod back. If this replica dies first, the leader does so,
// at the time that the record names.

import type { Caller } from "../../../http/keys/key-store.ts";
import { keyOf } from "../../../kube/resource.ts";
import { backoffMs } from "../../../lib/clock.ts";
import { hashOf, randomHex } from "../../../lib/digest.ts";
import { healthOf } from "../../../runtime/controller/conditions.ts";
import type { Context } from "../../../runtime/part.ts";
import type { SandboxPool } from "../../kinds.ts";
import { claimSeconds, claims } from "../../metrics.ts";
import { SandboxError, startFailed } from "../../model/errors.ts";
import type { Ending, PlacedSandbox, Sandbox, SandboxTerms } from "../../model/sandbox.ts";
import { ENDINGS, startupTimeout } from "../../model/sandbox.ts";
import type { SandboxStore } from "../../store/store.ts";
import type { AgentClient } from "../agent-client.ts";
import type { Catalog } from "../catalog.ts";
import { admit } from "./admission.ts";
import { KeyQuota } from "./key-quota.ts";
import type { Ticket, WaitingLines } from "./waiting-line.ts";

/** While the API server is away a claim cannot end, but its caller gets an answer this much later. */
const OVERDUE_MS = 2000;

export interface ClaimRequest extends SandboxTerms {
  readonly caller: Caller;
  readonly pool: SandboxPool;
  readonly timeoutMs: number;
  readonly idempotencyKey?: string | undefined;
}

interface Attempt extends ClaimRequest {
  readonly owner: string | undefined;
  readonly ticket: Ticket;
  readonly signal: AbortSignal;
}

export class Claimer {
  readonly #quota: KeyQuota;
  readonly #byRequestId = new Map<string, Promise<unknown>>();
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(
    readonly context: Pick<Context, "clock" | "log" | "signal">,
    readonly store: SandboxStore,
    readonly catalog: Catalog,
    readonly lines: WaitingLines,
    readonly agents: Pick<AgentClient, "init">,
  ) {
    this.#quota = new KeyQuota(store.cache);
  }

  async claim(request: ClaimRequest, hungUp: AbortSignal): Promise<PlacedSandbox> {
    const observe = claimSeconds.startTimer();
    try {
      const { pool, caller } = request;
      const template = this.catalog.templateOf(pool);
      if (!template)
        throw new SandboxError(
          "POOL_CLOSED",
          `The pool's SandboxTemplate ${pool.spec.templateName} does not exist.`,
        );
      admit(pool, template, request, caller);
      const sandbox = await this.#claimInTime(request, hungUp);
      observe();
      claims.inc({ result: "ok" });
      return sandbox;
    } catch (error) {
      const unexpected = hungUp.aborted ? "CANCELED" : "INTERNAL";
      claims.inc({ result: error instanceof SandboxError ? error.code : unexpected });
      throw error;
    }
  }

  /** Resolves when the claims that were given up have let go of their Pods. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#underWay);
    await this.lines.announcer.settled();
  }

  #claimInTime(request: ClaimRequest, hungUp: AbortSignal): Promise<PlacedSandbox> {
    const { clock } = this.context;
    const { timeoutMs, caller } = request;
    const ticket = {
      id: randomHex(5),
      until: clock.now() + timeoutMs,
      arrivedAt: clock.monotonic(),
    };
    const late = new AbortController();
    const cancel = clock.after(timeoutMs, () => late.abort(this.#tooLate(request, ticket)));
    const signal = AbortSignal.any([hungUp, late.signal]);
    const owner = caller.role === "tenant" ? caller.id : undefined;
    const work = this.#claimOnce({ ...request, owner, ticket, signal });
    this.#underWay.add(work);
    const done = (): boolean => this.#underWay.delete(work);
    work.then(done, done);
    return clock
      .within(timeoutMs + OVERDUE_MS, work, () => Promise.reject(signal.reason))
      .finally(cancel);
  }

  /** Claims with one Idempotency-Key take turns, and a later one gets the earlier one's sandbox. */
  #claimOnce(attempt: Attempt): Promise<PlacedSandbox> {
    const { owner = false, pool, idempotencyKey } = attempt;
    if (idempotencyKey === undefined) return this.#acquire(attempt, undefined);
    const requestId = hashOf([owner, pool.metadata.uid, idempotencyKey], 32);
    const turn = (this.#byRequestId.get(requestId) ?? Promise.resolve())
      .catch(() => undefined)
      .then(async () => {
        const earlier = await this.store.cache.findByRequest(requestId, pool.metadata.namespace);
        // Its claimer may have died halfway. Starting it again does no harm.
        return earlier ? this.#start(earlier, attempt) : this.#acquire(attempt, requestId);
      });
    this.#byRequestId.set(requestId, turn);
    return turn.finally(
      () => this.#byRequestId.get(requestId) === turn && this.#byRequestId.delete(requestId),
    );
  }

  async #acquire(attempt: Attempt, requestId: string | undefined): Promise<PlacedSandbox> {
    const { pool, owner, ticket, signal } = attempt;
    using reservation = this.#quota.reserve(pool, owner, ticket.id);
    const sandbox = await this.#takePod(attempt, requestId);
    try {
      await reservation.confirm();
      const started = await this.#start(sandbox, attempt);
      signal.throwIfAborted();
      return started;
    } catch (error) {
      const known = error instanceof SandboxError ? error : undefined;
      const isGivenUp = known ? known.code !== "START_FAILED" : signal.aborted;
      const message = known?.message ?? "davit failed to start it.";
      await this.#letGo(
        sandbox,
        isGivenUp ? ENDINGS.canceled : { status: "Failed", reason: "StartFailed", message },
      );
      throw error;
    }
  }

  async #takePod(attempt: Attempt, requestId: string | undefined): Promise<PlacedSandbox> {
    const { owner, ticket, signal } = attempt;
    const pool = keyOf(attempt.pool.metadata);
    const stamp = { ticket: ticket.id, startBy: ticket.until, owner, requestId };
    for (;;) {
      const pod = await this.lines.next(pool, ticket, signal);
      const sandbox = await this.store.claim(pod, attempt, stamp).catch((error: unknown) => {
        this.lines.putBack(pool, pod);
        throw error;
      });
      if (sandbox) return sandbox;
    }
  }

  async #start(claimed: PlacedSandbox, { envVars, signal }: Attempt): Promise<PlacedSandbox> {
    const { cache, routes } = this.store;
    const init = (it: PlacedSandbox) =>
      it.placement.agentKey && this.agents.init(it, envVars, signal);
    if (claimed.state !== "starting")
      return Promise.all([init(claimed), routes.push(claimed)]).then(() => claimed);
    const isSwapOver = (it: Sandbox | undefined) =>
      !it || !!it.ending || !!it.placement?.hasStarted;
    const swapped = stillThere(await cache.until(claimed.id, isSwapOver, signal));
    await init(swapped);
    const running = stillThere(await this.store.markRunning(swapped));
    await routes.push(running);
    return running;
  }

  async #letGo(sandbox: Sandbox, ending: Ending): Promise<void> {
    const { clock, log, signal } = this.context;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        return await this.store.end(sandbox, ending);
      } catch (err) {
        log.warn(
          { err, pod: sandbox.placement?.name, namespace: sandbox.namespace },
          "Cannot release a Pod; will retry",
        );
        await clock.sleep(backoffMs(failures, 100, 10_000), signal);
      }
    }
  }

  #tooLate({ pool: { metadata }, timeoutMs }: ClaimRequest, ticket: Ticket): SandboxError {
    const { cache } = this.store;
    const within = `within ${timeoutMs / 1000} s`;
    const starting = cache.placed().find((it) => it.ticket === ticket.id);
    if (starting)
      return new SandboxError(
        "STARTUP_TIMEOUT",
        `The sandbox was not up ${within}. ${startupTimeout(starting).message}`,
      );
    const pool = this.catalog.pools.get(metadata);
    const isFull = cache.podsOf(keyOf(metadata)).length >= (pool?.spec.maxReplicas ?? 0);
    const cause = isFull
      ? `It is at its maxReplicas of ${pool?.spec.maxReplicas}.`
      : (healthOf(pool?.status?.conditions)?.message ?? "");
    const message = `The pool ${metadata.name} had no free Pod ${within}. ${cause}`.trim();
    return new SandboxError(isFull ? "POOL_FULL" : "NO_IDLE_POD", message);
  }
}

function stillThere(sandbox: Sandbox | undefined): PlacedSandbox {
  if (sandbox?.placement && !sandbox.ending) return sandbox as PlacedSandbox;
  throw startFailed(sandbox?.ending?.message ?? "its Pod is gone");
}
