import { statfsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { readOptional } from "./accounts.ts";
import type { AgentMetrics } from "./contract.ts";

const CPU_SAMPLE_MS = 100;
const MiB = 1024 * 1024;

export interface Usage {
  readonly cpus: number;
  readonly cpuSeconds: number;
  readonly memoryTotal: number;
  readonly memoryUsed: number;
  readonly memoryCache: number;
}

/** The container's figures from cgroup v2 or v1, or failing both, the machine's. */
export function readUsage(read: (path: string) => string, cores: number): Usage {
  const cgroup = (file: string) => read(`/sys/fs/cgroup/${file}`);
  const meminfo = read("/proc/meminfo");
  const machine = (name: string) => (field(meminfo, `${name}:`) ?? 0) * 1024;

  const bandwidth =
    cgroup("cpu.max") || `${cgroup("cpu/cpu.cfs_quota_us")} ${cgroup("cpu/cpu.cfs_period_us")}`;
  const [quota = 0, period = 0] = bandwidth.split(/\s+/).map(Number);

  const limit = Number(cgroup("memory.max") || cgroup("memory/memory.limit_in_bytes"));
  const charged = Number(cgroup("memory.current") || cgroup("memory/memory.usage_in_bytes"));
  const cache =
    field(cgroup("memory.stat"), "file") ?? field(cgroup("memory/memory.stat"), "total_cache") ?? 0;
  return {
    cpus: quota > 0 && period > 0 ? Math.min(quota / period, cores) : cores,
    cpuSeconds: readCpuSeconds(read),
    memoryTotal: Math.min(limit || Number.POSITIVE_INFINITY, machine("MemTotal")),
    memoryUsed: charged
      ? Math.max(charged - cache, 0)
      : machine("MemTotal") - machine("MemAvailable"),
    memoryCache: charged ? cache : machine("Cached"),
  };
}

export function readCpuSeconds(read: (path: string) => string): number {
  const seconds =
    (field(read("/sys/fs/cgroup/cpu.stat"), "usage_usec") ?? 0) / 1e6 ||
    Number(read("/sys/fs/cgroup/cpuacct/cpuacct.usage")) / 1e9;
  if (seconds) return seconds;
  const [user = 0, nice = 0, system = 0] = read("/proc/stat").split(/\s+/, 4).slice(1).map(Number);
  return (user + nice + system) / 100;
}

export async function measure(): Promise<AgentMetrics> {
  const sample = () => ({
    ...readUsage(readOptional, availableParallelism()),
    at: performance.now(),
  });
  const before = sample();
  await Bun.sleep(CPU_SAMPLE_MS);
  const now = sample();
  const busy = (now.cpuSeconds - before.cpuSeconds) / ((now.at - before.at) / 1000) / now.cpus;
  const disk = statfsSync("/");
  return {
    ts: Math.floor(Date.now() / 1000),
    cpu_count: Math.ceil(now.cpus),
    cpu_used_pct: Math.round(Math.min(busy, 1) * 10_000) / 100,
    mem_total: now.memoryTotal,
    mem_used: now.memoryUsed,
    mem_cache: now.memoryCache,
    mem_total_mib: Math.floor(now.memoryTotal / MiB),
    mem_used_mib: Math.floor(now.memoryUsed / MiB),
    disk_total: disk.blocks * disk.bsize,
    disk_used: (disk.blocks - disk.bfree) * disk.bsize,
  };
}

function field(text: string, name: string): number | undefined {
  const value = new RegExp(`^${name}\\s+(\\d+)`, "m").exec(text)?.[1];
  return value === undefined ? undefined : Number(value);
}
