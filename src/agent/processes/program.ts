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

/** Puts back, in their order, the folders of DAVIT_PATH that a profile has taken off the PATH. */
const RESTORE_PATH =
  `while [ -n "$DAVIT_PATH" ]; do case ":$PATH:" in *":\${DAVIT_PATH##*:}:"*) ;; ` +
  `*) PATH="\${DAVIT_PATH##*:}:$PATH" ;; esac; DAVIT_PATH="\${DAVIT_PATH%:*}"; done; unset DAVIT_PATH`;

/** The SDKs ask for login shells, and many an /etc/profile sets a PATH of its own. */
export function keepingPath(argv: readonly string[], environment: Environment) {
  const usual = DEFAULT_PATH.split(":");
  const own = (environment.PATH ?? "").split(":").filter((it) => it && !usual.includes(it));
  const [shell, first, second, script, ...rest] = argv;
  if (own.length === 0 || shell !== "/bin/bash") return { argv, environment };
  const noted = { ...environment, DAVIT_PATH: `:${own.join(":")}` };
  if (first === "-l" && second === "-c" && script)
    return {
      argv: [shell, first, second, `${RESTORE_PATH}; ${script}`, ...rest],
      environment: noted,
    };
  if (first === "-i" && second === "-l")
    return { argv, environment: { PROMPT_COMMAND: RESTORE_PATH, ...noted } };
  return { argv, environment };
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
