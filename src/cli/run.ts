import type { Command } from "commander";

/** Bun runs 256 fetches at once by default, and every watch and followed log holds one. */
const FETCH_LIMIT = "BUN_CONFIG_MAX_HTTP_REQUESTS";

interface RunOptions {
  config?: string;
  set?: string[];
  kubeconfig?: string;
  context?: string;
  routerOnly?: boolean;
}

export function define(command: Command): void {
  command
    .option("--config <file>", "the config file; without one, every key has its default")
    .option(
      "--kubeconfig <file>",
      "default: KUBECONFIG, ~/.kube/config, then the Pod's service account",
    )
    .option(
      "--set <key=value>",
      "outranks the file, such as log.level=debug; may be repeated",
      (one: string, all: string[] = []) => [...all, one],
    )
    .option("--context <name>", "the kubeconfig context to use")
    .option("--router-only", "route sandbox traffic and nothing else; needs only read rights")
    .action(run);
}

async function run(options: RunOptions): Promise<void> {
  // The limit is read once, at start, so the process starts over with it set.
  if (!process.env[FETCH_LIMIT]) {
    const script = Bun.main.startsWith("/$bunfs/") ? [] : [Bun.main];
    const argv = [process.argv0, ...script, ...process.argv.slice(2)];
    process.execve?.(process.execPath, argv, { ...process.env, [FETCH_LIMIT]: "8192" });
  }
  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"] as const) {
    process.on(signal, () =>
      stop.signal.aborted && signal === "SIGINT" ? process.exit(130) : stop.abort(),
    );
  }
  const { serve } = await import("./serve.ts");
  await serve(options, stop.signal);
}
