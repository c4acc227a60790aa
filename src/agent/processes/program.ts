import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { invalid } from "../protocol/failure.ts";

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

export type Environment = Readonly<Record<string, string | undefined>>;

/** The container's environment, less the agent's own variables. */
export function inheritedEnvironment(): Environment {
  const kept = Object.entries(process.env).filter(([name]) => !name.startsWith("DAVIT_"));
  return { PATH: DEFAULT_PATH, ...Object.fromEntries(kept) };
}

/** What to execute for a command line. The SDKs always ask for /bin/bash, which an image may lack. */
export function locate(
  [name = "", ...args]: readonly string[],
  environment: Environment,
  cwd: string,
) {
  const which = (program: string) => Bun.which(program, { PATH: environment.PATH ?? "", cwd });
  const program = name === "/bin/bash" && !existsSync(name) ? (which("bash") ?? "/bin/sh") : name;
  const path = program.includes("/") ? resolve(cwd, program) : which(program);
  if (!path) throw invalid(`cannot start "${program}": it is not on the PATH`);
  const env = Object.entries(environment).map(([key, value]) => `${key}=${value ?? ""}`);
  return { path, argv: [program, ...args], env, cwd };
}
