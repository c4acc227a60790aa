// Real Envoy, from the toolchain.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const ENVOY = join(import.meta.dir, "../../.tools/python/bin/envoy");

export interface Envoy {
  readonly pid: number;
  log(): string;
  stop(): Promise<void>;
}

/** Resolves once Envoy serves. `prefix` is a command to run it under, such as `taskset`. */
export async function startEnvoy(config: object, prefix: readonly string[] = []): Promise<Envoy> {
  if (!existsSync(ENVOY)) throw new Error("Envoy is missing: run `make test-tools`");
  const directory = mkdtempSync(join(tmpdir(), "davit-envoy-"));
  const [configFile, logFile] = [join(directory, "envoy.json"), join(directory, "envoy.log")];
  writeFileSync(configFile, JSON.stringify(config));
  const options = ["--disable-hot-restart", "--concurrency", "1", "--config-path", configFile];
  const envoy = Bun.spawn([...prefix, ENVOY, ...options], {
    stdout: "ignore",
    stderr: Bun.file(logFile),
  });
  const log = () => (existsSync(logFile) ? readFileSync(logFile, "utf8") : "");
  const kill = () => envoy.kill("SIGKILL");
  process.once("exit", kill);

  async function stop() {
    process.off("exit", kill);
    kill();
    await envoy.exited;
    rmSync(directory, { recursive: true, force: true });
  }

  const deadline = Date.now() + 60_000;
  while (!log().includes("starting workers")) {
    if (envoy.exitCode !== null || Date.now() > deadline) {
      const tail = log().slice(-2000);
      await stop();
      throw new Error(`Envoy did not start:\n${tail}`);
    }
    await Bun.sleep(25);
  }
  return { pid: envoy.pid, log, stop };
}
