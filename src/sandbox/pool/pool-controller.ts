// Keeps each pool's Pods warm.

import { NetworkPolicies, type Pod, Pods } from "../../kube/builtin.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { randomHex } from "../../lib/digest.ts";
import { durationMs } from "../../lib/duration.ts";
import { inParallel } from "../../lib/parallel.ts";
import { formatProblems } from "../../lib/validation.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { type Outcome, reconcileKind } from "../../runtime/controller/reconciler.ts";
import { applyOwned, pruneOwned } from "../../runtime/ownership/apply.ts";
import { MANAGED } from "../../runtime/ownership/marks.ts";
import type { Leader } from "../../runtime/part.ts";
import { type SandboxPool, SandboxPools, templateProblems } from "../kinds.ts";
import { poolPods } from "../metrics.ts";
import { runEgressPolicies } from "../network/egress-controller.ts";
import { networkPoliciesOf } from "../network/policies.ts";
import type { Services } from "../services.ts";
import type { Census } from "../store/census.ts";
import { demandOn, dropLapsedDemand } from "../store/demand.ts";
import { alsoOwnedBy } from "../store/owners.ts";
import { isIdle, type Preload, poolKeys } from "../store/pods.ts";
import { isClaimed } from "../store/record.ts";
import { runPreloads } from "../template/preloads.ts";
import { AgentDeliveries, failedToMount } from "./agent-delivery.ts";
import { MAX_WRITES, planPool } from "./plan.ts";
import { agentSourceOf, type PodTemplate, podTemplateOf } from "./pod-template.ts";
import { RecentClaims } from "./recent-claims.ts";

const RECHECK_MS = 2000;
const WRITES_AT_ONCE = 16;
/** A pool that is claimed from without pause reports its counts this often. */
const SETTLE_MS = 100;

const PHASE_COUNTS = {
  idle: "idleReplicas",
  unavailable: "unavailableIdleReplicas",
  starting: "startingReplicas",
  running: "runningReplicas",
  paused: "pausedReplicas",
  stopping: "stoppingReplicas",
  failed: "failedReplicas",
} as const;

export function runPools(leader: Leader, inputs: Services): void {
  const {
    settings,
    catalog,
    lines,
    store: { cache },
  } = inputs;
  const { pools, templates } = catalog;
  const { secrets, namespaces } = cache.signing.keys;
  const policies = leader.watch(NetworkPolicies, { labelSelector: MANAGED });
  runEgressPolicies(leader, inputs, policies);
  const preloads = runPreloads(leader, inputs);
  const recent = new RecentClaims(cache.pods, leader.signal);
  const deliveries = new AgentDeliveries(leader.clock);
  leader.signal.addEventListener("abort", () => poolPods.reset());

  async function reconcile(pool: SandboxPool, pass: Pass): Promise<Outcome<SandboxPool>> {
    const { spec, metadata } = pool;
    const key = keyOf(metadata);
    const template = templateOf(pool, inputs, preloads.of(pool));
    // First, so that no Pod ever runs without them.
    for (const policy of networkPoliciesOf(pool, settings.networkPolicy, leader.config.namespace)) {
      const draft = alsoOwnedBy(policy, pool, namespaces);
      await applyOwned(pass.kube, NetworkPolicies, draft, { owner: pool, cache: policies });
    }
    const now = leader.clock.now();
    const tickets = [...new Set([...demandOn(pool, now).tickets, ...lines.ticketsFor(key)])];
    const waiting = recent.unserved(key, tickets);
    const recentClaims = recent.count(key, now - durationMs(spec.autoscaling?.window ?? "0s"));
    const startupTimeoutMs = durationMs(spec.startupTimeout);
    const plan = planPool({
      spec,
      census: cache.censusOf(key),
      revision: template.revision,
      waiting,
      recentClaims,
      startupTimeoutMs,
      now,
    });

    const unmounted = plan.remove.find((pod) => failedToMount(pod, now, startupTimeoutMs));
    if (unmounted) {
      const pod = unmounted.metadata.name;
      pass.log.info({ pod }, "A Pod did not start with an image volume, so the agent is copied");
      deliveries.fallBack(key);
    }
    await inBatches(plan.remove, (pod) => removeIdle(pass, pod));
    const names = Array.from({ length: plan.create }, () => `${metadata.name}-${randomHex(4)}`);
    const delivery =
      names[0] && settings.agentImageVolume
        ? await deliveries.choose(pass.kube, key, template.named(names[0], "mount"))
        : "copy";
    await inBatches(names, async (name) =>
      cache.pods.absorb(await pass.kube.create(Pods, template.named(name, delivery))),
    );
    await dropLapsedDemand(pass.kube, pool, now);
    return {
      health: plan.health,
      status: {
        ...report(pool, cache.censusOf(key)),
        pendingRequests: waiting,
        warmTarget: plan.warmTarget,
      },
      requeueAfterMs: plan.recheck || tickets.length > 0 ? RECHECK_MS : undefined,
    };
  }

  async function finalize(pool: SandboxPool, pass: Pass): Promise<Outcome<SandboxPool> | "done"> {
    const key = keyOf(pool.metadata);
    const cached = cache.podsOf(key);
    // Before the pool goes, a claim that the cache lacks must be seen.
    const pods = cached.some((pod) => isIdle(pod) || isHeld(pod))
      ? cached
      : await cache.fetchPods(pool);
    const idle = pods.filter(isIdle);
    await inBatches(idle.slice(0, MAX_WRITES), (pod) => removeIdle(pass, pod));
    const claimed = pods.filter(isHeld).length;
    if (claimed === 0 && idle.length === 0) {
      await pruneOwned(pass.kube, NetworkPolicies, policies.list(), {
        owner: pool,
        keep: new Set(),
      });
      return "done";
    }
    const message = `Deletion waits for claimed sandboxes to end: ${claimed} left. Release them, or delete their Pods.`;
    return {
      health: reconciling("WaitingForSandboxes", message),
      status: report(pool, cache.censusOf(key)),
      requeueAfterMs: 10_000,
    };
  }

  const controller = reconcileKind(leader, SandboxPools, {
    needs: [cache.pods, templates, policies, secrets, namespaces, preloads.builds],
    reconcile,
    finalize,
    forget(key) {
      const { namespace, name: pool } = refOf(key);
      for (const phase of Object.keys(PHASE_COUNTS)) poolPods.remove({ namespace, pool, phase });
      recent.forget(key);
      deliveries.forget(key);
    },
  });
  // A claim's own request is answered first: the refill would compete with it for the API server.
  cache.pods.subscribe((next, previous) => {
    for (const key of poolKeys((next ?? previous) as Pod)) controller.enqueue(key, SETTLE_MS);
  }, leader.signal);
  lines.announcer.lead((pool) => controller.enqueue(pool), leader.signal);
  controller.follow(policies, poolKeys);
  const poolsWhere = (test: (pool: SandboxPool) => boolean) =>
    pools
      .list()
      .filter(test)
      .map((pool) => keyOf(pool.metadata));
  controller.follow(templates, ({ metadata }) =>
    poolsWhere(({ spec }) => spec.templateName === metadata.name),
  );
  controller.follow(preloads.builds, ({ metadata: { namespace } }) =>
    poolsWhere(({ metadata, spec }) => !!spec.preload && metadata.namespace === namespace),
  );
  const onNewKey = (): void => {
    for (const key of poolsWhere(() => true)) controller.enqueue(key);
  };
  cache.signing.on("change", onNewKey);
  leader.signal.addEventListener("abort", () => cache.signing.off("change", onNewKey));
}

function templateOf(
  pool: SandboxPool,
  { catalog, store, settings }: Services,
  preload: Preload | undefined,
): PodTemplate {
  const { templateName } = pool.spec;
  const poolTemplate = catalog.templateOf(pool);
  if (!poolTemplate)
    throw new Stall(
      "TemplateNotFound",
      catalog.isConfined
        ? "davit is confined to namespaces, and cannot read SandboxTemplates. Use spec.template."
        : `There is no SandboxTemplate ${templateName}. Create it, or name another.`,
    );
  const problems = templateProblems(poolTemplate);
  if (problems.length > 0) throw new Stall("InvalidTemplate", formatProblems(problems));
  const source = agentSourceOf(store.cache.signing.required(), settings.agentImage);
  return podTemplateOf(pool, poolTemplate, source, preload);
}

function isHeld(pod: Pod): boolean {
  return isClaimed(pod) && !pod.metadata.deletionTimestamp;
}

/** Unless the Pod has changed: it may just have been claimed. */
async function removeIdle({ kube }: Pass, pod: Pod): Promise<void> {
  try {
    await kube.delete(Pods, pod, { ifUnchanged: true });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
}

/** The batches grow, so that a write that is bound to fail is tried once and not a hundred times. */
async function inBatches<T>(items: readonly T[], write: (item: T) => Promise<void>): Promise<void> {
  for (let done = 0, size = 1; done < items.length; size = Math.min(size * 4, WRITES_AT_ONCE)) {
    await inParallel(items.slice(done, done + size), size, write);
    done += size;
  }
}

function report({ metadata }: SandboxPool, census: Census): Census["counts"] {
  const counts = { ...census.counts };
  for (const [phase, field] of Object.entries(PHASE_COUNTS)) {
    poolPods.set({ namespace: metadata.namespace, pool: metadata.name, phase }, counts[field]);
  }
  return counts;
}
