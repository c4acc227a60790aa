import { join } from "node:path";

export const ROOT = join(import.meta.dir, "../..");
/** Another one is for trying what a package installed. */
export const DAVIT = process.env.DAVIT_BINARY ?? join(ROOT, "dist/davit");

export interface RunOptions {
  stdin?: string | Uint8Array;
  env?: Record<string, string | undefined>;
  cwd?: string;
}

/** Runs a program to its end, whatever its exit code. */
export async function run(command: string[], { stdin, env, cwd }: RunOptions = {}) {
  const child = Bun.spawn(command, {
    stdin: stdin === undefined ? "ignore" : Buffer.from(stdin),
    stdout: "pipe",
    stderr: "pipe",
    env: { ...process.env, ...env },
    cwd,
    timeout: 280_000,
  });
  const [stdout, stderr, code] = await Promise.all([
    child.stdout.text(),
    child.stderr.text(),
    child.exited,
  ]);
  return { stdout, stderr, code };
}

/** The output of a program that must succeed. */
export async function output(command: string[], options?: RunOptions): Promise<string> {
  const { stdout, stderr, code } = await run(command, options);
  if (code !== 0) throw new Error(`${command.join(" ")} exited with ${code}: ${stderr}${stdout}`);
  return stdout;
}

/** Runs a command of the compiled binary. */
export function davit(args: string[], options?: RunOptions) {
  return run([DAVIT, ...args], options);
}

/** Ports that were free a moment ago, below the range from which outgoing connections take theirs. */
export function freePorts(count: number): number[] {
  const ports = new Set<number>();
  while (ports.size < count) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    try {
      Bun.listen({ hostname: "127.0.0.1", port, socket: { data() {} } }).stop(true);
      ports.add(port);
    } catch {
      // Taken: try another.
    }
  }
  return [...ports];
}
