// What another process has used.
import { dlopen } from "bun:ffi";
import { readFileSync } from "node:fs";

const libc = dlopen("libc.so.6", {
  clock_getcpuclockid: { args: ["i32", "ptr"], returns: "i32" },
  clock_gettime: { args: ["i32", "ptr"], returns: "i32" },
}).symbols;

/** In microseconds. /proc either counts in steps of 10 ms, or forgets the threads that have ended. */
export function cpuMicros(pid: number): number {
  const [clock, time] = [new Int32Array(1), new BigInt64Array(2)];
  if (libc.clock_getcpuclockid(pid, clock) || libc.clock_gettime(clock[0] as number, time))
    throw new Error(`the process ${pid} has ended`);
  return Number(time[0]) * 1e6 + Number(time[1]) / 1000;
}

/** `RssAnon` leaves out the pages of the executable, which processes share. */
export function memoryBytes(pid: number, kind: "VmRSS" | "VmHWM" | "RssAnon" = "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`^${kind}:\\s+(\\d+) kB`, "m").exec(status)?.[1]) * 1024;
}
