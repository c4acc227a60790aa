// What every controller reports, under controller-runtime's names so that its dashboards work.
// A part defines its own metrics beside its code, named `davit_<part>_…`.
import { readdirSync } from "node:fs";
import { Counter, Gauge, Histogram } from "prom-client";
import { version } from "../version.ts";

export const SECONDS_BUCKETS = [
  0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300,
];

const perController = { labelNames: ["controller"] as const };
const perQueue = { labelNames: ["name", "controller"] as const };

export const reconcileMetrics = {
  total: new Counter({
    name: "controller_runtime_reconcile_total",
    help: "Passes, by result",
    labelNames: ["controller", "result"] as const,
  }),
  errors: new Counter({
    name: "controller_runtime_reconcile_errors_total",
    help: "Passes that failed",
    ...perController,
  }),
  terminalErrors: new Counter({
    name: "controller_runtime_terminal_reconcile_errors_total",
    help: "Times that an object became Stalled",
    ...perController,
  }),
  panics: new Counter({
    name: "controller_runtime_reconcile_panics_total",
    help: "Passes that failed on a fault in davit itself",
    ...perController,
  }),
  timeouts: new Counter({
    name: "controller_runtime_reconcile_timeouts_total",
    help: "Passes that ran past their deadline",
    ...perController,
  }),
  seconds: new Histogram({
    name: "controller_runtime_reconcile_time_seconds",
    help: "Length of a pass",
    buckets: SECONDS_BUCKETS,
    ...perController,
  }),
  activeWorkers: new Gauge({
    name: "controller_runtime_active_workers",
    help: "Passes under way",
    ...perController,
  }),
  maxWorkers: new Gauge({
    name: "controller_runtime_max_concurrent_reconciles",
    help: "Passes that may run at once",
    ...perController,
  }),
};

export interface QueueReading {
  readonly name: string;
  readonly depth: number;
  /** How long each pass under way has run, in seconds. */
  readonly running: readonly number[];
}

/** The live queues, read at each scrape. */
export const queueReaders = new Set<() => QueueReading>();

function queueGauge(name: string, help: string, measure: (reading: QueueReading) => number): void {
  new Gauge({
    name,
    help,
    ...perQueue,
    collect() {
      this.reset();
      for (const read of queueReaders) {
        const reading = read();
        this.inc({ name: reading.name, controller: reading.name }, measure(reading));
      }
    },
  });
}

queueGauge("workqueue_depth", "Keys that wait for a worker", ({ depth }) => depth);
queueGauge(
  "workqueue_unfinished_work_seconds",
  "Time spent so far by the passes under way",
  ({ running }) => running.reduce((sum, seconds) => sum + seconds, 0),
);
queueGauge(
  "workqueue_longest_running_processor_seconds",
  "Age of the oldest pass under way",
  ({ running }) => Math.max(0, ...running),
);

export const queueMetrics = {
  adds: new Counter({ name: "workqueue_adds_total", help: "Keys added", ...perQueue }),
  retries: new Counter({
    name: "workqueue_retries_total",
    help: "Keys added again after a failure",
    ...perQueue,
  }),
  waitSeconds: new Histogram({
    name: "workqueue_queue_duration_seconds",
    help: "Time that a key waited for a worker",
    buckets: SECONDS_BUCKETS,
    ...perQueue,
  }),
  workSeconds: new Histogram({
    name: "workqueue_work_duration_seconds",
    help: "Time that a worker held a key",
    buckets: SECONDS_BUCKETS,
    ...perQueue,
  }),
};

export const apiRequests = new Counter({
  name: "rest_client_requests_total",
  help: "Requests to API servers",
  labelNames: ["code", "method", "host"] as const,
});

export const dryRuns = new Counter({
  name: "davit_dry_runs_total",
  help: "Requests that asked what a write would do. rest_client_requests_total counts them too",
});

export const objectStates = new Gauge({
  name: "davit_objects",
  help: "Objects of davit's kinds by state, as the leader counts them",
  labelNames: ["kind", "state"] as const,
});

export const leaderStatus = new Gauge({
  name: "leader_election_master_status",
  help: "1 while this replica holds the Lease",
  labelNames: ["name"] as const,
});

/** Set by the manager, and read at each scrape. */
export const blockedControllers = { read: (): Iterable<string> => [] };

new Gauge({
  name: "davit_controller_blocked",
  help: "1 for each controller that the leader cannot start",
  labelNames: ["controller"],
  collect() {
    this.reset();
    for (const controller of blockedControllers.read()) this.set({ controller }, 1);
  },
});

new Gauge({ name: "davit_build_info", help: "Always 1", labelNames: ["version"] }).set(
  { version },
  1,
);

function processGauge(name: string, help: string, read: () => number): void {
  new Gauge({
    name,
    help,
    collect() {
      this.set(read());
    },
  });
}

processGauge("process_resident_memory_bytes", "Resident memory", () => process.memoryUsage.rss());
processGauge(
  "process_open_fds",
  "Open file descriptors",
  () => readdirSync("/proc/self/fd").length,
);
processGauge("process_start_time_seconds", "When the process started", () =>
  Math.round(performance.timeOrigin / 1000),
);

new Counter({
  name: "process_cpu_seconds_total",
  help: "CPU time of all threads",
  collect() {
    const { user, system } = process.cpuUsage();
    this.reset();
    this.inc((user + system) / 1e6);
  },
});
