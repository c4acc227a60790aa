// Turns a request into a routable sandbox, or into an error that leaves no Pod held.
//
// Any replica may claim, with no lock and no leader: it takes a Pod that its cache shows as idle,
// and writes the record on the condition that the Pod is unchanged. A loser takes the next Pod.
// What fails after that write gives the Pod back. If this replica dies first, the leader does so,
// at the time that the record names.

import type { Caller } from "../../../http/keys/key-store.ts";
import type { Pod } from "../../../kube/builtin.ts";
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
import { type OrderedClaim, requestGroup } from "../../store/claim-order.ts";
import { imageIdOf, imagesOf, mainContainer } from "../../store/pods.ts";
import { resize } from "../../store/resize.ts";
import type { SandboxStore } from "../../store/store.ts";
import { type AgentClient, AgentRefusal } from "../agent-client.ts";
import type { Catalog } from "../catalog.ts";
import { admit, requireOpen, requireSameContainer } from "./admission.ts";
import { Quotas } from "./quotas.ts";
import type { Ticket, WaitingLines } from "./waiting-line.ts";

/** While the API server is away a claim cannot end, but its caller gets an answer this much later. */
const OVERDUE_MS = 2000;
/** Less than the leader lets a restore rest before it takes the Pod back. */
const SERVE_AGAIN_MS = 10_000;
const SILENCE_MS = 2000;

export interface ClaimRequest extends SandboxTerms {
  readonly caller: Caller;
  readonly pool: SandboxPool;
  readonly timeoutMs: number;
  readonly idempotencyKey?: string | undefined;
  readonly restore?: Restore | undefined;
  /** The snapshot that its Pod must hold already. */
  readonly preload?: string | undefined;
  /** Makes a Pod for this claim alone, and from then on gives that Pod as it is now. */
  readonly ownPod?: (() => Promise<Pod>) | undefined;
}

/** For a sandbox that starts from stored files. */
export interface Restore {
  /** The paused sandbox that is to go on in the Pod. Undefined for a new one. */
  readonly resumes?: Sandbox;
  /** The image to swap in, unless this Pod runs the one that the files lie over. */
  imageFor(imageId: string | undefined): string | undefined;
  /** Puts the files in place. The claim's time limit does not apply to it. */
  run(sandbox: PlacedSandbox, signal: AbortSignal): Promise<void>;
}

interface Attempt extends ClaimRequest {
  readonly owner: string | undefined;
  readonly ticket: Ticket;
  readonly signal: AbortSignal;
  stopClock(): void;
}

/** Its signal also aborts when another Pod should be tried, until it is disposed of. */
interface Patience extends Disposable {
  readonly signal: AbortSignal;
}

class SilentPod extends SandboxError {
  constructor() {
    super("START_FAILED", "Its agent did not answer, so the claim took a Pod on another node.");
  }
}

/** Another replica wrote a claim with the same Idempotency-Key first. */
class Repeated extends SandboxError {
  constructor(
    readonly first: PlacedSandbox,
    readonly requestId: string,
  ) {
    super("CONFLICT", "The claim repeats another.");
  }
}

export class Claimer {
  readonly #quota: Quotas;
  readonly #byRequestId = new Map<string, Promise<unknown>>();
  /** The id that each claim has written. */
  readonly #written = new WeakMap<Ticket, string>();
  readonly #underWay = new Set<Promise<unknown>>();

  constructor(
    readonly context: Pick<Context, "clock" | "log" | "signal">,
    readonly store: SandboxStore,
    readonly catalog: Catalog,
    readonly lines: WaitingLines,
    readonly agents: Pick<AgentClient, "init" | "ready" | "require">,
  ) {
    this.#quota = new Quotas(store.cache.order);
  }

  async claim(request: ClaimRequest, hungUp: AbortSignal): Promise<PlacedSandbox> {
    const { pool, caller } = request;
    const labels = { namespace: pool.metadata.namespace, pool: pool.metadata.name };
    const observe = claimSeconds.startTimer(labels);
    try {
      const template = this.catalog.templateOf(pool);
      if (!template)
        throw new SandboxError(
          "POOL_CLOSED",
          `The pool's SandboxTemplate ${pool.spec.templateName} does not exist.`,
        );
      if (pool.spec.preload) requireSameContainer(pool, request);
      // What a resumed sandbox asks for was allowed when it was first claimed.
      if (request.restore?.resumes) requireOpen(pool);
      else admit(pool, template, request, caller);
      const sandbox = await this.#claimInTime(request, hungUp);
      observe();
      claims.inc({ result: "ok", ...labels });
      return sandbox;
    } catch (error) {
      const unexpected = hungUp.aborted ? "CANCELED" : "INTERNAL";
      claims.inc({ result: error instanceof SandboxError ? error.code : unexpected, ...labels });
      throw error;
    }
  }

  /** The last steps of a start, which another replica may be taking too. */
  async finish(
    sandbox: PlacedSandbox,
    {
      restore,
      signal,
      ...terms
    }: Partial<SandboxTerms> & { restore?: unknown; signal: AbortSignal },
  ): Promise<PlacedSandbox> {
    const { agents } = this;
    const request = { ...terms, restored: restore ? true : undefined };
    const isStarting = sandbox.placement.agentKey && (await agents.init(sandbox, request, signal));
    // A request may be held for it. Yet a server that does not start must not cost it its files.
    const isResumed = sandbox.turn > 0;
    if (isStarting && isResumed)
      await agents.ready(sandbox, AbortSignal.timeout(SERVE_AGAIN_MS)).catch(() => undefined);
    const running = stillThere(await this.store.markRunning(sandbox));
    await this.store.routes.push(running);
    if (isStarting && !isResumed)
      await agents.ready(running, signal).catch((error: unknown) => {
        throw error instanceof AgentRefusal
          ? new SandboxError("TEMPLATE_FAILED", `The sandbox did not start: ${error.message}`)
          : error;
      });
    return running;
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
      preload: request.preload,
    };
    const late = new AbortController();
    const overdue = Promise.withResolvers<never>();
    const timers = [
      clock.after(timeoutMs, () => late.abort(this.#tooLate(request, ticket))),
      clock.after(timeoutMs + OVERDUE_MS, () => overdue.reject(signal.reason)),
    ];
    const stopClock = (): void => {
      for (const cancel of timers) cancel();
    };
    const signal = AbortSignal.any([hungUp, late.signal]);
    const { owner } = request.restore?.resumes ?? {
      owner: caller.role === "tenant" ? caller.id : undefined,
    };
    const work = this.#claimOnce({ ...request, owner, ticket, signal, stopClock });
    this.#underWay.add(work);
    const done = (): boolean => this.#underWay.delete(work);
    work.then(done, done);
    return Promise.race([work, overdue.promise]).finally(stopClock);
  }

  /** Claims with one Idempotency-Key take turns, and a later one gets the earlier one's sandbox. */
  #claimOnce(attempt: Attempt): Promise<PlacedSandbox> {
    const { cache } = this.store;
    const { owner = false, pool, idempotencyKey } = attempt;
    if (idempotencyKey === undefined) return this.#acquire(attempt, undefined);
    const requestId = hashOf([owner, pool.metadata.uid, idempotencyKey], 32);
    const turn = (this.#byRequestId.get(requestId) ?? Promise.resolve())
      .catch(() => undefined)
      .then(() => {
        const earlier = this.#firstOf(
          cache.order.sorted(requestGroup(keyOf(pool.metadata), requestId)),
        );
        return earlier
          ? this.#join(earlier, attempt, requestId)
          : this.#acquire(attempt, requestId);
      });
    this.#byRequestId.set(requestId, turn);
    return turn.finally(
      () => this.#byRequestId.get(requestId) === turn && this.#byRequestId.delete(requestId),
    );
  }

  #firstOf(claims: readonly OrderedClaim[] = []): PlacedSandbox | undefined {
    return claims.map(({ pod }) => this.store.cache.verified(pod)?.sandbox).find(Boolean);
  }

  async #join(earlier: PlacedSandbox, attempt: Attempt, requestId: string): Promise<PlacedSandbox> {
    // Its claimer may have died halfway. Starting it again does no harm, but for a restore.
    if (!attempt.restore) return this.#start(earlier, attempt);
    const settled = await this.store.cache.until(
      earlier.id,
      (it) => it?.state !== "starting",
      attempt.signal,
    );
    return settled && !settled.ending ? stillThere(settled) : this.#acquire(attempt, requestId);
  }

  async #acquire(attempt: Attempt, requestId: string | undefined): Promise<PlacedSandbox> {
    const { order } = this.store.cache;
    order.own.add(attempt.ticket.id);
    try {
      return await this.#tryPod(attempt, requestId);
    } catch (error) {
      if (error instanceof SilentPod) return await this.#acquire(attempt, requestId);
      if (error instanceof Repeated) return await this.#join(error.first, attempt, error.requestId);
      throw error;
    } finally {
      order.own.delete(attempt.ticket.id);
    }
  }

  async #tryPod(attempt: Attempt, requestId: string | undefined): Promise<PlacedSandbox> {
    const { owner, ticket, signal } = attempt;
    const pool = keyOf(attempt.pool.metadata);
    using reservation = this.#quota.reserve(attempt.pool, owner, ticket.id);
    const sandbox = await this.#takePod(attempt, requestId).finally(() =>
      this.lines.withdraw(pool, ticket),
    );
    try {
      if (requestId) {
        const group = requestGroup(pool, requestId);
        const first = this.#firstOf(await this.store.cache.order.ahead(sandbox, group, 1, signal));
        if (first) throw new Repeated(first, requestId);
      }
      await reservation.confirm(sandbox, signal);
      const { size } = sandbox.options;
      const sized = size ? await resize(this.store, sandbox, size, signal) : sandbox;
      using patience = this.#patienceFor(sized, attempt);
      const started = await this.#start(sized, attempt, patience);
      // Once it runs, a resumed sandbox is nowhere else, so it is not given up.
      if (!attempt.restore?.resumes) signal.throwIfAborted();
      return started;
    } catch (error) {
      await this.#letGo(sandbox, attempt, endingAfter(error, signal));
      throw error;
    }
  }

  /** A lost node's Pods look ready for most of a minute, so silence is all that shows it. */
  #patienceFor({ placement }: PlacedSandbox, { pool, ticket, signal, ownPod }: Attempt): Patience {
    const over = new AbortController();
    const cancel = this.context.clock.after(SILENCE_MS, () => {
      if (!placement.hasStarted || ownPod) return;
      if (this.lines.avoid(placement.node ?? "", keyOf(pool.metadata), ticket))
        over.abort(new SilentPod());
    });
    return { signal: AbortSignal.any([signal, over.signal]), [Symbol.dispose]: cancel };
  }

  async #takePod(attempt: Attempt, requestId: string | undefined): Promise<PlacedSandbox> {
    const { owner, ticket, signal, restore } = attempt;
    const pool = keyOf(attempt.pool.metadata);
    const stamp = {
      ticket: ticket.id,
      startBy: ticket.until,
      owner,
      requestId,
      isRestoring: restore && true,
    };
    for (;;) {
      signal.throwIfAborted();
      const pod = await (attempt.ownPod?.() ?? this.lines.next(pool, ticket, signal));
      const terms = restore ? termsToRestore(attempt, restore, pod) : attempt;
      const sandbox = await this.store
        .claim(pod, terms, stamp, restore?.resumes)
        .catch((error: unknown) => {
          this.lines.putBack(pool, pod);
          throw error;
        });
      if (!sandbox) continue;
      this.#written.set(ticket, sandbox.id);
      return sandbox;
    }
  }

  async #start(
    claimed: PlacedSandbox,
    attempt: Attempt,
    patience?: Patience,
  ): Promise<PlacedSandbox> {
    const { cache, routes } = this.store;
    const { signal, restore, policy } = attempt;
    const firstCall = patience?.signal ?? signal;
    const started = claimed.state === "starting" ? await this.#afterSwap(claimed, signal) : claimed;
    if (restore || policy?.autoPause) {
      await this.agents.require(started, restore ? "/restore" : "/freeze", firstCall);
      patience?.[Symbol.dispose]();
    }
    if (restore) {
      attempt.stopClock();
      await restore.run(started, signal);
    }
    if (claimed.state === "starting")
      return this.finish(cache.inSamePod(started) ?? started, attempt);
    await Promise.all([
      claimed.placement.agentKey && this.agents.init(claimed, attempt, firstCall),
      routes.push(claimed),
    ]);
    return claimed;
  }

  async #afterSwap(claimed: PlacedSandbox, signal: AbortSignal): Promise<PlacedSandbox> {
    const { cache } = this.store;
    const isOver = (it = cache.inSamePod(claimed)) => !it || !!it.ending || it.placement.hasStarted;
    await cache.until(claimed.id, () => isOver(), signal);
    return stillThere(cache.inSamePod(claimed));
  }

  async #letGo(sandbox: Sandbox, { restore }: Attempt, ending: Ending): Promise<void> {
    const { clock, log, signal } = this.context;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        return await (restore?.resumes
          ? this.store.abandonResume(sandbox, ending)
          : this.store.end(sandbox, ending));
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
    const census = cache.censusOf(keyOf(metadata));
    const starting = cache.get(this.#written.get(ticket) ?? "");
    if (starting)
      return new SandboxError(
        "STARTUP_TIMEOUT",
        `The sandbox was not up ${within}. ${startupTimeout(starting).message}`,
      );
    const pool = this.catalog.pools.get(metadata);
    const isFull = census.counts.replicas >= (pool?.spec.maxReplicas ?? 0);
    const cause = isFull
      ? `It is at its maxReplicas of ${pool?.spec.maxReplicas}.`
      : (healthOf(pool?.status?.conditions)?.message ?? "");
    const message = `The pool ${metadata.name} had no free Pod ${within}. ${cause}`.trim();
    return new SandboxError(isFull ? "POOL_FULL" : "NO_IDLE_POD", message);
  }
}

function endingAfter(error: unknown, signal: AbortSignal): Ending {
  const known = error instanceof SandboxError ? error : undefined;
  if (known ? known.code !== "START_FAILED" : signal.aborted) return ENDINGS.canceled;
  const message = known?.message ?? "davit failed to start it.";
  return { status: "Failed", reason: "StartFailed", message };
}

function stillThere(sandbox: Sandbox | undefined): PlacedSandbox {
  if (sandbox?.placement && !sandbox.ending) return sandbox as PlacedSandbox;
  throw startFailed(sandbox?.ending?.message ?? "its Pod is gone");
}

/** The pool may have changed since the files were stored, and have other containers. */
function termsToRestore(terms: SandboxTerms, restore: Restore, pod: Pod): SandboxTerms {
  const images = imagesOf(pod);
  const others = Object.entries(terms.containerImages ?? {}).filter(
    ([name]) => name in images && name !== mainContainer(pod)?.name,
  );
  const image = restore.imageFor(imageIdOf(pod)) ?? mainContainer(pod)?.image;
  return { ...terms, image, containerImages: Object.fromEntries(others) };
}
