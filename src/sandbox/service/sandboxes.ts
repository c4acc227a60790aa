// What can be done with a sandbox. The REST and E2B APIs only translate to and from these calls,
// each of which fails with a `SandboxError`.

import type { AgentHistory, AgentMetrics } from "../../agent/contract.ts";
import type { Caller } from "../../http/keys/key-store.ts";
import { NetworkPolicies } from "../../kube/builtin.ts";
import { backoffMs } from "../../lib/clock.ts";
import { durationMs } from "../../lib/duration.ts";
import type { SandboxPool } from "../kinds.ts";
import { notRunning, SandboxError, sandboxNotFound } from "../model/errors.ts";
import type {
  LifetimeChange,
  Network,
  PlacedSandbox,
  Sandbox,
  SandboxTerms,
  WantedSize,
} from "../model/sandbox.ts";
import { ENDINGS, exhaustedAt, statusOf } from "../model/sandbox.ts";
import { egressPolicyOf } from "../network/policies.ts";
import { requireWithinPool } from "../network/ranges.ts";
import { recordChange } from "../store/changes.ts";
import { resize } from "../store/resize.ts";
import type { SandboxStore } from "../store/store.ts";
import type { Volumes } from "../volume/volumes.ts";
import type { AgentClient } from "./agent-client.ts";
import type { Catalog } from "./catalog.ts";
import { namespaceFor, scopeOf } from "./catalog.ts";
import type { Claimer, Restore } from "./claim/claimer.ts";
import type { Rollout } from "./rollout.ts";
import { nearestSize, requireWithinBounds } from "./sizes.ts";

const POLICY_WAIT_MS = 20_000;

/** For what davit does of its own accord, or for an owner who may be gone. */
export const DAVIT = { role: "admin", hash: "" } as const;

export interface CreateRequest extends SandboxTerms {
  readonly pool: string;
  /** For the admin key, which otherwise gets `default`. */
  readonly namespace?: string | undefined;
  readonly needsAgent?: boolean;
  readonly startupTimeoutMs?: number | undefined;
  /** How long the caller can wait at most, whatever the pool allows. */
  readonly maxWaitMs?: number;
  /** A claim that repeats one gets the first one's sandbox. */
  readonly idempotencyKey?: string | undefined;
  readonly restore?: Restore | undefined;
  /** The snapshot that its Pod must hold already. */
  readonly preload?: string | undefined;
  /** Refused if the pool cannot give it, unlike `options.size`, which is only brought within bounds. */
  readonly size?: WantedSize | undefined;
}

export interface SandboxFilter {
  /** In any case of letters. */
  readonly statuses: readonly string[];
  readonly namespace?: string | undefined;
  /** Its name, or `namespace/name`, or else a template's. */
  readonly pool?: string | undefined;
  readonly metadata?: readonly (readonly [string, string])[];
  readonly createdAfter?: number | undefined;
  readonly deadlineBefore?: number | undefined;
  /** A tenant key's id or name, or `admin`. */
  readonly key?: string | undefined;
}

export class SandboxService {
  constructor(
    readonly store: SandboxStore,
    readonly catalog: Catalog,
    readonly claimer: Claimer,
    readonly agents: AgentClient,
    readonly rollout: Rollout,
    readonly volumes: Volumes,
    readonly networkSettleMs: number,
  ) {}

  /** `signal` aborts when the caller hangs up, or this replica stops. */
  async create(
    caller: Caller,
    request: CreateRequest,
    signal: AbortSignal,
  ): Promise<PlacedSandbox> {
    const pool = await this.catalog.pool(caller, request.namespace, request.pool);
    const { startupTimeout, idleTimeout, network, maxLifetime, logCommands } = pool.spec;
    const template = this.catalog.templateOf(pool);
    if (request.needsAgent && template?.agent === "None") {
      const message = `The pool ${request.pool} has agent: None, and the E2B SDK needs an agent.`;
      throw new SandboxError("NO_AGENT", message);
    }
    if (request.policy?.autoPause) await this.rollout.requireDone();
    const isResume = !!request.restore?.resumes;
    if (!isResume) await this.#admit(request, pool);
    const { startupTimeoutMs = durationMs(startupTimeout), maxWaitMs = startupTimeoutMs } = request;
    requireWithinBounds(request.size, pool, template);
    const { lifetimeMs, options } = request;
    const size = nearestSize({ ...options?.size, ...request.size }, pool, template);
    const terms = {
      ...request,
      logCommands,
      lifetimeMs:
        lifetimeMs && maxLifetime ? Math.min(lifetimeMs, durationMs(maxLifetime)) : lifetimeMs,
      options: options || size ? { ...options, size } : undefined,
      ownPod: options?.volumes && (await this.volumes.podFor(pool, options.volumes)),
      internet: request.internet && network.internet,
      idleTimeout: request.idleTimeout ?? idleTimeout,
    };
    const timeoutMs = Math.min(startupTimeoutMs, maxWaitMs);
    const sandbox = await this.claimer.claim({ ...terms, caller, pool, timeoutMs }, signal);
    await this.#untilEnforced(request, pool, signal).catch(async (error: unknown) => {
      if (isResume) return;
      await this.store.end(sandbox, ENDINGS.canceled);
      throw error;
    });
    return sandbox;
  }

  /** Replaces what it may reach. */
  async setNetwork(
    caller: Caller,
    id: string,
    network: Network,
    signal: AbortSignal,
  ): Promise<void> {
    const sandbox = await this.getRunning(caller, id);
    const pool = await this.catalog.pool(caller, sandbox.namespace, sandbox.pool);
    await this.#admit(network, pool);
    const internet = network.internet && pool.spec.network.internet;
    const changed = alive(id, await this.store.changeNetwork(sandbox, { ...network, internet }));
    if (changed.state !== "running") throw notRunning(changed);
    await this.#untilEnforced(network, pool, signal);
  }

  /** Gives it at least that much, and as much again after a resume. */
  async resize(caller: Caller, id: string, asked: WantedSize, signal: AbortSignal): Promise<void> {
    const sandbox = await this.getRunning(caller, id);
    const pool = await this.catalog.pool(caller, sandbox.namespace, sandbox.pool);
    const template = this.catalog.templateOf(pool);
    requireWithinBounds(asked, pool, template);
    const { cpus = 0, memory = 0 } = asked;
    const wanted = {
      cpus: Math.max(cpus, sandbox.size.cpus),
      memory: Math.max(memory, sandbox.size.memory),
    };
    const size = nearestSize(wanted, pool, template);
    if (!size) return;
    const late = AbortSignal.timeout(durationMs(pool.spec.startupTimeout));
    const resized = await resize(this.store, sandbox, size, AbortSignal.any([signal, late]));
    await this.store.update(resized, (current) =>
      recordChange(current, { options: { ...current.record.options, size } }),
    );
  }

  /** Newest first, and by id within a millisecond. */
  list(caller: Caller, filter: SandboxFilter): Sandbox[] {
    const { pool, metadata = [], createdAfter = 0, deadlineBefore, key } = filter;
    const { keys } = this.store.cache.signing;
    const namespace = namespaceFor(caller, filter.namespace);
    const statuses = filter.statuses.map((status) => status.toLowerCase());
    return this.store.cache
      .list()
      .filter(
        (it) =>
          (!namespace || it.namespace === namespace) &&
          (!pool || [it.pool, `${it.namespace}/${it.pool}`, it.options.template].includes(pool)) &&
          statuses.includes(statusOf(it).toLowerCase()) &&
          it.createdAt >= createdAfter &&
          (!key || key === (it.owner ?? "admin") || key === keys.nameOf(it.owner)) &&
          (deadlineBefore === undefined || (it.deadline ?? deadlineBefore) < deadlineBefore) &&
          metadata.every(([name, value]) => it.metadata[name] === value),
      )
      .sort((a, b) => b.createdAt - a.createdAt || (a.id < b.id ? 1 : -1));
  }

  /** Also one that ended lately. */
  async find(caller: Caller, id: string): Promise<Sandbox> {
    const { cache } = this.store;
    const scope = scopeOf(caller);
    const sandbox = await cache.find(id, scope);
    if (sandbox && sandbox.namespace === (scope ?? sandbox.namespace)) return sandbox;
    if (!cache.isUnreadable(id, scope)) throw sandboxNotFound(id);
    const message =
      "This replica cannot read the sandbox's record, which a newer davit may have written. Try again.";
    throw new SandboxError("UNAVAILABLE", message);
  }

  /** Unless it has ended. */
  async get(caller: Caller, id: string): Promise<Sandbox> {
    return alive(id, await this.find(caller, id));
  }

  async getRunning(caller: Caller, id: string): Promise<PlacedSandbox> {
    const sandbox = await this.get(caller, id);
    if (sandbox.state === "running" && sandbox.placement) return sandbox as PlacedSandbox;
    // Another replica may have resumed it a moment ago.
    const live = alive(id, await this.store.cache.reread(id, sandbox.namespace));
    if (live.state === "running" && live.placement) return live as PlacedSandbox;
    throw notRunning(live);
  }

  /** It is unroutable once this resolves. */
  async end(caller: Caller, id: string): Promise<Sandbox> {
    const sandbox = await this.get(caller, id);
    await this.store.end(sandbox, ENDINGS.completed);
    return sandbox;
  }

  /** Gives it a deadline, sooner or later than the one that it has. */
  async endAfter(caller: Caller, id: string, ms: number): Promise<Sandbox> {
    return this.#change(await this.getRunning(caller, id), (_, now) => ({ deadline: now + ms }));
  }

  /** Moves its deadline, if it has one that is sooner. */
  async extend(caller: Caller, id: string, ms: number): Promise<Sandbox> {
    return this.#change(await this.getRunning(caller, id), ({ deadline }, now) =>
      deadline !== undefined && deadline < now + ms ? { deadline: now + ms } : {},
    );
  }

  /** Counted from now. Of a sandbox with a deadline it moves that, and `0` takes both off. */
  async setIdleTimeout(caller: Caller, id: string, idleTimeout: string): Promise<Sandbox> {
    const ms = durationMs(idleTimeout);
    return this.#change(await this.get(caller, id), ({ deadline }, now) =>
      deadline !== undefined && ms > 0
        ? { deadline: now + ms }
        : { idleTimeout, lastActive: now, deadline: null },
    );
  }

  /** Undefined if its agent has not been given the sandbox. */
  async metrics(
    caller: Caller,
    id: string,
    signal: AbortSignal,
  ): Promise<AgentMetrics | undefined> {
    const sandbox = await this.getRunning(caller, id);
    if (sandbox.placement.agentKey) return this.agents.metrics(sandbox, signal);
    throw new SandboxError("NO_AGENT", "Metrics come from the agent, and this sandbox has none.");
  }

  /** Empty if it has no agent, or no Pod. */
  async history(caller: Caller, id: string, signal: AbortSignal): Promise<AgentHistory> {
    const sandbox = await this.get(caller, id);
    if (sandbox.placement?.agentKey) return this.agents.history(sandbox as PlacedSandbox, signal);
    return { events: [], samples: [] };
  }

  async #admit({ egress }: Network, pool: SandboxPool): Promise<void> {
    if (!egress) return;
    requireWithinPool(egress, pool);
    await this.rollout.requireDone();
  }

  /** No API says when a CNI has applied a policy or a Pod's new labels, so this can only wait. */
  async #untilEnforced(network: Network, pool: SandboxPool, signal: AbortSignal): Promise<void> {
    await this.#untilPolicy(network, pool, signal);
    if (this.networkSettleMs === 0 || !pool.spec.network.internet) return;
    await this.store.clock.sleep(this.networkSettleMs, signal);
    signal.throwIfAborted();
  }

  /** The leader writes it. */
  async #untilPolicy({ egress }: Network, pool: SandboxPool, signal: AbortSignal): Promise<void> {
    if (!egress) return;
    const { kube, clock } = this.store;
    const { metadata } = egressPolicyOf(pool, egress);
    const giveUpAt = clock.monotonic() + POLICY_WAIT_MS;
    for (let tries = 0; !(await kube.get(NetworkPolicies, metadata)); tries++) {
      if (clock.monotonic() > giveUpAt)
        throw new SandboxError(
          "UNAVAILABLE",
          "The NetworkPolicy for these rules was not made in time. davit's log says why.",
        );
      await clock.sleep(backoffMs(tries, 10, 500), signal);
    }
  }

  async #change(
    sandbox: Sandbox,
    decide: (current: Sandbox, now: number) => LifetimeChange,
  ): Promise<Sandbox> {
    const { store } = this;
    const ifAwake = (it: Sandbox): Sandbox => {
      if (it.pause) throw notRunning(it);
      return it;
    };
    const { namespace, pool: name } = sandbox;
    const maxLifetime = this.catalog.pools.get({ namespace, name })?.spec.maxLifetime;
    const capped = (it: Sandbox): LifetimeChange => {
      const change = decide(ifAwake(it), store.clock.now());
      if (!maxLifetime || !change.deadline) return change;
      return { ...change, deadline: Math.min(change.deadline, exhaustedAt(it, maxLifetime)) };
    };
    return alive(sandbox.id, await store.changeLifetime(ifAwake(sandbox), capped));
  }
}

export function alive(id: string, sandbox: Sandbox | undefined): Sandbox {
  if (!sandbox || sandbox.ending) throw sandboxNotFound(id, sandbox?.ending);
  return sandbox;
}
