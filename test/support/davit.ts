// A running `davit run`, from the compiled binary.

import { mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DAVIT, freePorts, ROOT } from "./command.ts";
import { eventually } from "./eventually.ts";
import type { Labels } from "./metrics.ts";
import { sumOf, writesIn } from "./metrics.ts";

const LISTENERS = ["admin", "api", "gateway", "extProc", "controlPlane"] as const;
type Listen = Record<(typeof LISTENERS)[number], string>;

export interface DavitOptions {
  /** The config file. Listeners get free ports, and there is no Lease unless it asks for one. */
  config?: Record<string, unknown> & { listen?: Partial<Listen> };
  args?: string[];
  env?: Record<string, string>;
  /** The program, if it is not plain dist/davit. */
  command?: string[];
  /** Set to false to return before /readyz passes. */
  ready?: boolean;
}

export type Davit = Awaited<ReturnType<typeof startDavit>>;

export async function startDavit({
  config = {},
  args = [],
  env,
  command = [DAVIT],
  ready = true,
}: DavitOptions = {}) {
  const ports = freePorts(LISTENERS.length);
  const free = Object.fromEntries(
    LISTENERS.map((name, i) => [name, `127.0.0.1:${ports[i]}`]),
  ) as Listen;
  const listen = { ...free, ...config.listen };
  const folder = mkdtempSync(join(tmpdir(), "davit-"));
  const configFile = join(folder, "davit.yaml");
  writeFileSync(configFile, JSON.stringify({ leaderElection: false, ...config, listen }));
  const logFile = join(ROOT, "build/logs/davit", `${Date.now()}-${ports[0]}.log`);
  mkdirSync(join(logFile, ".."), { recursive: true });
  const logFd = openSync(logFile, "a");
  const child = Bun.spawn([...command, "run", "--config", configFile, ...args], {
    cwd: folder,
    env: { ...process.env, ...env },
    stdio: ["ignore", logFd, logFd],
  });
  void child.exited.then(() => rmSync(folder, { recursive: true, force: true }));
  const admin = (path: string) =>
    fetch(`http://${listen.admin}${path}`, { signal: AbortSignal.timeout(10_000) });
  const metrics = async () => (await admin("/metrics")).text();

  const self = {
    pid: child.pid,
    listen,
    configFile,
    exited: child.exited,
    admin,
    log: () => readFileSync(logFile, "utf8"),
    /** The sum of a metric's samples whose labels match. It throws if there is none. */
    metric: async (name: string, labels?: Labels) => sumOf(await metrics(), name, labels),
    /** For a series that exists only once it has been counted. The metric itself must exist. */
    metricOrZero: async (name: string, labels?: Labels) => sumOf(await metrics(), name, labels, 0),
    /** Requests so far that could change something, the Lease's among them. */
    writes: async () => writesIn(await metrics()),
    rssMb: () =>
      Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) / 1024,
    async untilReady(): Promise<void> {
      await eventually(async () => {
        if (child.exitCode !== null) return true;
        const reply = await admin("/readyz");
        if (!reply.ok) throw new Error(await reply.text());
        return true;
      });
      if (child.exitCode !== null)
        throw new Error(`davit exited with ${child.exitCode}:\n${self.log()}`);
    },
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    /** Resolves with the exit code. */
    stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number> {
      child.kill(signal);
      return child.exited;
    },
    [Symbol.asyncDispose]: async () => void (await self.stop("SIGKILL")),
  };
  if (ready) {
    await self.untilReady().catch(async (error) => {
      await self.stop("SIGKILL");
      throw error;
    });
  }
  return self;
}
