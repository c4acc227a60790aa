import { Counter, Gauge, Histogram } from "prom-client";
import type { Ref } from "../kube/resource.ts";
import type { LocalRouters } from "../router/protocol.ts";
import { SECONDS_BUCKETS } from "../runtime/metrics.ts";

export const claimSeconds = new Histogram({
  name: "davit_sandbox_claim_duration_seconds",
  help: "From a claim's arrival until its sandbox is routable",
  buckets: SECONDS_BUCKETS,
  labelNames: ["namespace", "pool"] as const,
});

export const claims = new Counter({
  name: "davit_sandbox_claims_total",
  help: "Claims, by result: ok, or the error code that refused them",
  labelNames: ["result", "namespace", "pool"] as const,
});

export const releases = new Counter({
  name: "davit_sandbox_releases_total",
  help: "Sandboxes that ended, by reason",
  labelNames: ["reason", "namespace", "pool"] as const,
});

export const skippedIdleRounds = new Counter({
  name: "davit_sandbox_idle_rounds_skipped_total",
  help: "Idle-timeout rounds that were skipped because a router or a replica could not be asked",
});

export const poolPods = new Gauge({
  name: "davit_sandbox_pool_pods",
  help: "A pool's Pods by phase, as the leader counts them",
  labelNames: ["namespace", "pool", "phase"] as const,
});

/** Or a cluster whose pools come and go would gather series for ever. */
export async function forgetPool({ namespace, name: pool }: Ref): Promise<void> {
  claimSeconds.remove({ namespace, pool });
  for (const counter of [claims, releases] as Counter[])
    for (const { labels } of (await counter.get()).values)
      if (labels.namespace === namespace && labels.pool === pool) counter.remove(labels);
}

export function exportRoutingMetrics(router: LocalRouters, faults: () => readonly string[]): void {
  new Gauge({
    name: "davit_sandbox_unserved_claims",
    help: "Claimed Pods whose record this replica cannot read or verify",
    labelNames: ["reason"] as const,
    collect() {
      for (const reason of ["UnreadableClaim", "UnverifiedClaim"])
        this.set({ reason }, faults().filter((fault) => fault === reason).length);
    },
  });
  new Counter({
    name: "davit_router_requests_total",
    help: "Requests for sandboxes, by outcome: routed, or the status that refused them",
    labelNames: ["listener", "outcome"] as const,
    collect() {
      this.reset();
      for (const { listener, outcome, count } of router.counters().requests)
        this.inc({ listener, outcome }, count);
    },
  });
  new Counter({
    name: "davit_router_restarts_total",
    help: "Router threads that ended and were started again",
    collect() {
      this.reset();
      this.inc(router.counters().restarts);
    },
  });
  new Gauge({
    name: "davit_router_routes",
    help: "Pods that carry a sandbox id",
    collect() {
      this.set(router.counters().routes);
    },
  });
}

export const transfers = new Counter({
  name: "davit_sandbox_transfers_total",
  help: "Saves and restores of a sandbox's files, by result: ok or failed",
  labelNames: ["kind", "result"] as const,
});

export const transferBytes = new Counter({
  name: "davit_sandbox_transfer_bytes_total",
  help: "The bytes of those saves and restores",
  labelNames: ["kind"] as const,
});

export const droppedHistory = new Counter({
  name: "davit_sandbox_history_dropped_total",
  help: "History entries that only reached the log, because the object store was away for too long",
});
