// Turns a request into a routable sandbox, or into a refusal that leaves no Pod held.

import { keyOf } from "../../kube/resource.ts";
import { backoffMs, sleep } from "../../lib/backoff.ts";
import { durationMs } from "../../lib/duration.ts";
import { messageOf } from "../../lib/errors.ts";
import { newSandboxId } from "../../router/table/sandbox-id.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import { hashOf } from "../../runtime/kinds/names.ts";
import { hasAgent, initAgent } from "../agent-client.ts";
import { randomHex } from "../keys/key-secrets.ts";
import type { Caller } from "../keys/key-store.ts";
import type { Signer } from "../keys/signer.ts";
import { poolTemplateOf, type SandboxPool } from "../kinds.ts";
import { LABEL } from "../marks.ts";
import { claimSeconds, claims } from "../metrics.ts";
import { type ClaimTerms, claimChange, runningChange } from "../pod-changes.ts";
import { startFailure } from "../pool/lifecycle-plan.ts";
import { Refusal } from "../refusal.ts";
import type { SignedSandbox } from "../registry.ts";
import { type Ending, isSwapDone, type Sandbox } from "../sandbox.ts";
import type { Services } from "../services.ts";
import { admit } from "./admission.ts";
import { writeClaim } from "./claim-write.ts";
import { KeyQuota } from "./key-quota.ts";
import { type Ticket, WaitingLines } from "./waiting-line.ts";

const CANCELED: Ending = {
  status: "Canceled",
  reason: "Canceled",
  message: "Its claim was given up.",
};

export interface ClaimRequest extends ClaimTerms {
  readonly caller: Caller;
  readonly pool: SandboxPool;
  readonly startupTimeoutMs?: number | undefined;
  /** A claim that repeats one gets the first one's sandbox. */
  readonly idempotencyKey?: string | undefined;
}

export class Claimer {
  readonly #services: Services;
  readonly #lines: WaitingLines;
  readonly #quota: KeyQuota;
  readonly #byRequestId = new Map<string, Promise<unknown>>();
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(services: Services) {
    this.#services = services;
    this.#lines = new WaitingLines(services);
    this.#quota = new KeyQuota(services.registry);
  }

  /** `signal` aborts when the caller hangs up, or this replica stops. */
  async claim(request: ClaimRequest, signal: AbortSignal): Promise<SignedSandbox> {
    const observe = claimSeconds.startTimer();
    try {
      const sandbox = await this.#claimWithDeadline(request, signal);
      observe();
      claims.inc({ result: "ok" });
      return sandbox;
    } catch (error) {
      claims.inc({
        result: error instanceof Refusal ? error.code : signal.aborted ? "CANCELED" : "INTERNAL",
      });
      throw error;
    }
  }

  /** Resolves when the claims that were given up have let go of their Pods. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#underWay);
    await this.#lines.settled();
  }

  async #claimWithDeadline(request: ClaimRequest, hungUp: AbortSignal): Promise<SignedSandbox> {
    const { pool, caller } = request;
    const { templateName, startupTimeout, idleTimeout, network } = pool.spec;
    const poolTemplate = poolTemplateOf(
      pool,
      templateName ? this.#services.templates.get(templateName) : undefined,
    );
    if (!poolTemplate)
      throw new Refusal(
        409,
        "POOL_CLOSED",
        `The pool's SandboxTemplate ${templateName} does not exist.`,
      );
    admit(pool, poolTemplate, request, caller);

    const timeoutMs = request.startupTimeoutMs ?? durationMs(startupTimeout);
    const ticket = {
      id: randomHex(5),
      until: Date.now() + timeoutMs,
      arrivedAt: performance.now(),
    };
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(this.#tooLate(pool, ticket, timeoutMs)), timeoutMs);
    const signal = AbortSignal.any([hungUp, late.signal]);
    const terms = {
      ...request,
      internet: request.internet && network.internet,
      idleTimeout: request.idleTimeout ?? idleTimeout,
    };
    const work = this.#claimOnce(terms, ticket, signal);
    this.#underWay.add(work);
    const done = (): boolean => this.#underWay.delete(work);
    work.then(done, done);
    // While the API server is away the work cannot end, but the caller gets an answer all the same.
    const answered = new AbortController();
    const overdue = sleep(timeoutMs + 2000, answered.signal).then(() =>
      answered.signal.aborted ? work : Promise.reject(signal.reason),
    );
    return Promise.race([work, overdue]).finally(() => {
      clearTimeout(timer);
      answered.abort();
    });
  }

  async #claimOnce(
    request: ClaimRequest,
    ticket: Ticket,
    signal: AbortSignal,
  ): Promise<SignedSandbox> {
    const { caller, pool, idempotencyKey } = request;
    if (idempotencyKey === undefined) return this.#acquire(request, ticket, undefined, signal);
    const requestId = hashOf(
      [caller.role === "tenant" && caller.id, pool.metadata.uid, idempotencyKey],
      32,
    );
    const attempt = (this.#byRequestId.get(requestId) ?? Promise.resolve())
      .catch(() => undefined)
      .then(async () => {
        const earlier = await this.#services.registry.fetch(
          `${LABEL.request}=${requestId}`,
          pool.metadata.namespace,
        );
        const kept = earlier.find(({ ending }) => !ending);
        // Its claimer may have died halfway. Starting it again does no harm.
        return kept
          ? this.#start(kept, request, signal)
          : this.#acquire(request, ticket, requestId, signal);
      });
    this.#byRequestId.set(requestId, attempt);
    return attempt.finally(
      () => this.#byRequestId.get(requestId) === attempt && this.#byRequestId.delete(requestId),
    );
  }

  async #acquire(
    request: ClaimRequest,
    ticket: Ticket,
    requestId: string | undefined,
    signal: AbortSignal,
  ): Promise<SignedSandbox> {
    using reservation = this.#quota.reserve(request.pool, request.caller, ticket.id);
    const sandbox = await this.#takePod(request, ticket, requestId, signal);
    try {
      await reservation.confirm();
      const started = await this.#start(sandbox, request, signal);
      signal.throwIfAborted();
      return started;
    } catch (error) {
      const hasFailed = !(error instanceof Refusal) && !signal.aborted;
      const ending: Ending = hasFailed
        ? { status: "Failed", reason: "StartFailed", message: messageOf(error) }
        : CANCELED;
      await this.#letGo(sandbox, ending);
      throw hasFailed
        ? new Refusal(503, "START_FAILED", `The sandbox did not start: ${messageOf(error)}`)
        : error;
    }
  }

  async #takePod(
    request: ClaimRequest,
    ticket: Ticket,
    requestId: string | undefined,
    signal: AbortSignal,
  ): Promise<SignedSandbox> {
    const { writer, registry } = this.#services;
    const { pool, caller, access } = request;
    const keyId = caller.role === "tenant" ? caller.id : undefined;
    for (;;) {
      const pod = await this.#lines.next(keyOf(pool.metadata), ticket, signal);
      const id = newSandboxId();
      const mac = this.#signer.mac({
        id,
        namespace: pod.metadata.namespace,
        uid: pod.metadata.uid,
        access,
      });
      const stamp = {
        id,
        mac,
        ticket: ticket.id,
        now: Date.now(),
        startBy: ticket.until,
        keyId,
        requestId,
      };
      const written = await writeClaim(writer, pod, claimChange(pod, request, stamp)).catch(
        (error) => {
          this.#lines.putBack(keyOf(pool.metadata), pod);
          throw error;
        },
      );
      const sandbox = written && registry.signed(written);
      if (sandbox) return sandbox;
    }
  }

  async #start(
    claimed: SignedSandbox,
    { envVars }: ClaimRequest,
    signal: AbortSignal,
  ): Promise<SignedSandbox> {
    const { writer } = this.#services;
    const isSwapping = claimed.phase === "starting";
    const swapped = isSwapping ? await this.#swapped(claimed, signal) : claimed;
    const init =
      hasAgent(swapped.pod) &&
      initAgent(swapped.pod, this.#signer, { accessToken: claimed.token, envVars }, signal);
    if (!isSwapping) return Promise.all([init, writer.push(claimed)]).then(() => claimed);
    await init;
    const running = await writer.update(swapped, (now) =>
      now.phase === "starting" ? runningChange(now, Date.now()) : undefined,
    );
    if (running?.phase !== "running")
      throw new Error(running?.ending?.message ?? "its Pod is gone");
    await writer.push(running);
    return { ...claimed, ...running };
  }

  async #swapped({ id }: Sandbox, signal: AbortSignal): Promise<Sandbox> {
    const { registry } = this.#services;
    const { promise, resolve, reject } = Promise.withResolvers<Sandbox>();
    const over = new AbortController();
    const check = (): void => {
      const sandbox = registry.get(id);
      if (signal.aborted) reject(signal.reason);
      else if (!sandbox || sandbox.ending)
        reject(new Error(sandbox?.ending?.message ?? "its Pod is gone"));
      else if (isSwapDone(sandbox.pod)) resolve(sandbox);
    };
    signal.addEventListener("abort", check, { signal: over.signal });
    registry.pods.subscribe(check, over.signal);
    check();
    return promise.finally(() => over.abort());
  }

  async #letGo(sandbox: Sandbox, ending: Ending): Promise<void> {
    const { writer, context } = this.#services;
    for (let failures = 1; !context.signal.aborted; failures++) {
      try {
        return await writer.release(sandbox, ending);
      } catch (err) {
        context.log.warn(
          { err, pod: keyOf(sandbox.pod.metadata) },
          "Cannot release a Pod; will retry",
        );
        await sleep(backoffMs(failures, 100, 10_000), context.signal);
      }
    }
  }

  #tooLate({ metadata }: SandboxPool, ticket: Ticket, timeoutMs: number): Refusal {
    const { registry, pools } = this.#services;
    const within = `within ${timeoutMs / 1000} s`;
    const starting = registry.list().find(({ claim }) => claim.ticket === ticket.id);
    if (starting)
      return new Refusal(
        429,
        "STARTUP_TIMEOUT",
        `The sandbox was not up ${within}. ${startFailure(starting).message}`,
      );
    const pool = pools.get(metadata);
    const isFull = registry.podsOf(keyOf(metadata)).length >= (pool?.spec.maxReplicas ?? 0);
    const cause = isFull
      ? `It is at its maxReplicas of ${pool?.spec.maxReplicas}.`
      : (healthOf(pool?.status?.conditions)?.message ?? "");
    return new Refusal(
      429,
      isFull ? "POOL_FULL" : "NO_IDLE_POD",
      `The pool ${metadata.name} had no free Pod ${within}. ${cause}`.trim(),
    );
  }

  get #signer(): Signer {
    const { signer, problem } = this.#services.keys;
    if (!signer) throw new Refusal(503, "UNAVAILABLE", problem ?? "there is no signing key");
    return signer;
  }
}
