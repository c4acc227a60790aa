// What another process has used, from /proc.
import { readdirSync, readFileSync } from "node:fs";

/** Over its living threads, in microseconds. /proc/<pid>/stat counts only in steps of 10 ms. */
export function cpuMicros(pid: number): number {
  let nanos = 0;
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    try {
      nanos += Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"), 10);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== "ENOENT" && code !== "ESRCH") throw error;
    }
  }
  return nanos / 1000;
}

/** `RssAnon` leaves out the pages of the executable, which processes share. */
export function memoryBytes(pid: number, kind: "VmRSS" | "RssAnon" = "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`^${kind}:\\s+(\\d+) kB`, "m").exec(status)?.[1]) * 1024;
}
