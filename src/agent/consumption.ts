// What one sandbox has used, from counters that began with its container.

import { readOptional } from "./accounts.ts";
import type { AgentUsage } from "./contract.ts";
import { readCpuSeconds, readUsage } from "./metrics.ts";

const cgroup = (file: string): string => readOptional(`/sys/fs/cgroup/${file}`);

/** From cgroup v2 or v1. */
export function oomKills(): number {
  const events = cgroup("memory.events") || cgroup("memory/memory.oom_control");
  return Number(/^oom_kill (\d+)/m.exec(events)?.[1] ?? 0);
}

function readCounters(): AgentUsage {
  return {
    cpuSeconds: readCpuSeconds(readOptional),
    peakMemory: Number(cgroup("memory.peak") || cgroup("memory/memory.max_usage_in_bytes")),
    oomKills: oomKills(),
  };
}

export class Consumption {
  readonly #before = readCounters();
  #sampledPeak = 0;

  noteMemory(bytes: number): void {
    this.#sampledPeak = Math.max(this.#sampledPeak, bytes);
  }

  read(): AgentUsage {
    const [before, now] = [this.#before, readCounters()];
    this.noteMemory(readUsage(readOptional, 1).memoryUsed);
    return {
      cpuSeconds: now.cpuSeconds - before.cpuSeconds,
      // The kernel's peak cannot be reset, so one that has not risen is an earlier user's.
      peakMemory: now.peakMemory > before.peakMemory ? now.peakMemory : this.#sampledPeak,
      oomKills: now.oomKills - before.oomKills,
    };
  }
}
