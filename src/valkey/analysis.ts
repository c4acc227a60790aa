// Parsing and planning run on other threads, so that a large cluster never delays the Lease.
import { fileURLToPath } from "node:url";
import { Piscina } from "piscina";
import { workerUrl } from "../lib/worker-url.ts";
import type * as tasks from "./analysis.worker.ts";

type Tasks = typeof tasks;

/** Longer than the pause between looks at a resting instance, so that its thread is reused. */
const IDLE_MS = 30_000;

let pool: Piscina | undefined;

export function analyse<Name extends keyof Tasks>(
  name: Name,
  task: Parameters<Tasks[Name]>[0],
): Promise<ReturnType<Tasks[Name]>> {
  pool ??= new Piscina({
    filename: fileURLToPath(workerUrl("valkey/analysis.worker")),
    minThreads: 0,
    // A thread costs about 10 MB, and a task about a millisecond: tasks queue before one is added.
    maxThreads: 1,
    idleTimeout: IDLE_MS,
    atomics: "disabled",
    recordTiming: false,
  });
  return pool.run(task, { name });
}
