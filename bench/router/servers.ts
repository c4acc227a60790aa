// Starts the servers under test. They get one core, and the load gets another.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Subprocess } from "bun";
import { cpuMicros } from "../process-usage.ts";
import type { Workload } from "./workload.ts";

const allowed = /^Cpus_allowed_list:\s*(.+)$/m.exec(readFileSync("/proc/self/status", "utf8"));
const cores = allowed?.[1]?.split(/[-,]/) ?? [];
export const ON_LOAD_CORE = ["taskset", "--cpu-list", cores[0] ?? "0"];
export const ON_SERVER_CORE = ["taskset", "--cpu-list", cores.at(-1) ?? "0"];

const GRPC_GO = "build/bench/grpc-go";
const EXT_PROC_SERVERS = {
  davit: [process.execPath, "bench/router/serve.ts"],
  floor: [process.execPath, "bench/peers/floor.ts"],
  "grpc-js": [process.execPath, "bench/peers/grpc-js.ts"],
  "grpc-go": [GRPC_GO],
};

export interface Server {
  readonly port: number;
  readonly pids: readonly number[];
}

export function freePort(): number {
  const probe = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const { port } = probe;
  probe.stop(true);
  return port;
}

/** The CPU time that a server spends on each request of `load`, in microseconds. */
export async function cpuPerRequest(server: Server, load: () => Promise<number>): Promise<number> {
  const used = () => server.pids.reduce((sum, pid) => sum + cpuMicros(pid), 0);
  const before = used();
  const requests = await load();
  return (used() - before) / requests;
}

export class Servers implements AsyncDisposable {
  readonly directory = mkdtempSync(join(tmpdir(), "davit-bench-"));
  readonly #children: Subprocess[] = [];
  #files = 0;

  file(extension: string, content: string | Uint8Array): string {
    const path = join(this.directory, `${this.#files++}.${extension}`);
    writeFileSync(path, content);
    return path;
  }

  async extProc(kind: keyof typeof EXT_PROC_SERVERS, workload: Workload, ...more: string[]) {
    if (kind === "grpc-go" && !existsSync(GRPC_GO)) throw new Error("run bench/peers/build.sh");
    return this.program(EXT_PROC_SERVERS[kind], workload, ...more);
  }

  /** One that takes a port and a file with `input`, and prints a line once it listens. */
  async program(command: string[], input: object, ...more: string[]): Promise<Server> {
    const port = freePort();
    const args = [String(port), this.file("json", JSON.stringify(input)), ...more];
    const child = Bun.spawn([...ON_SERVER_CORE, ...command, ...args]);
    this.#children.push(child);
    if ((await child.stdout.getReader().read()).done)
      throw new Error(`${command.join(" ")} did not start`);
    return { port, pids: [child.pid] };
  }

  /** Resolves once `url` answers 200. */
  async http(command: string[], url: string, headers: Record<string, string>): Promise<Server> {
    const log = this.file("log", "");
    const child = Bun.spawn(command, { stdout: "ignore", stderr: Bun.file(log) });
    this.#children.push(child);
    const deadline = Date.now() + 60_000;
    const answers = () =>
      fetch(url, { headers, proxy: false }).then(
        ({ ok }) => ok,
        () => false,
      );
    while (!(await answers())) {
      if (child.exitCode !== null || Date.now() > deadline) {
        throw new Error(`${command.join(" ")} did not start:\n${readFileSync(log, "utf8")}`);
      }
      await Bun.sleep(50);
    }
    return { port: Number(new URL(url).port), pids: [child.pid] };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const child of this.#children) child.kill("SIGKILL");
    await Promise.all(this.#children.map((child) => child.exited));
    rmSync(this.directory, { recursive: true, force: true });
  }
}
