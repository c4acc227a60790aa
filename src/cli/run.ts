import type { Command } from "commander";
import { UserError } from "../lib/errors.ts";

/** Bun runs 256 fetches at once by default, and every watch and followed log holds one. */
const FETCH_LIMIT = "BUN_CONFIG_MAX_HTTP_REQUESTS";
/** What a shell makes of `<(…)`. */
const EXTRA_DESCRIPTOR = /^\/(dev|proc\/self)\/fd\/(?![012]$)/;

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
  if (process.platform !== "linux") throw new UserError("davit run needs davit's Linux build");
  if (!process.env[FETCH_LIMIT]) startOver(options);
  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"] as const) {
    process.on(signal, () =>
      stop.signal.aborted && signal === "SIGINT" ? process.exit(130) : stop.abort(),
    );
  }
  const { serve } = await import("./serve.ts");
  await serve(options, stop.signal);
}

/** The limit is read once, at start. Only the three standard descriptors survive this. */
function startOver({ config, kubeconfig }: RunOptions): void {
  const lost = [config, kubeconfig].find((file) => EXTRA_DESCRIPTOR.test(file ?? ""));
  if (lost)
    throw new UserError(`davit run cannot read the pipe ${lost}. Give it a file, or /dev/stdin.`);
  const script = Bun.main.startsWith("/$bunfs/") ? [] : [Bun.main];
  const argv = [process.argv0, ...script, ...process.argv.slice(2)];
  process.execve?.(process.execPath, argv, { ...process.env, [FETCH_LIMIT]: "8192" });
}
