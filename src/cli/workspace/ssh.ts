// Reaches a workspace's SSH endpoint: with the user's own ssh, or as its ProxyCommand.

import { once } from "node:events";
import { connect } from "node:net";
import { messageOf, UserError } from "../../lib/errors.ts";
import type { Workspace } from "../../workspace/kinds.ts";
import type { ClusterFlags } from "../cluster-options.ts";
import { write } from "../output.ts";
import { assertRunning, currentHealth, findWorkspace } from "./find.ts";

const CONNECT_TIMEOUT_MS = 15_000;

interface Options extends ClusterFlags {
  readonly user?: string;
  readonly endpoint?: string;
  readonly proxy?: boolean;
}

export async function connectSsh(name: string, args: string[], options: Options): Promise<void> {
  if (options.proxy && (args.length > 0 || options.user))
    throw new UserError("--proxy only carries bytes; give the user and the command to ssh itself");
  const { workspace } = await findWorkspace(name, options);
  assertRunning(workspace);
  const url = new URL(urlOf(workspace, options.endpoint));
  const host = url.hostname.replace(/^\[|\]$/g, "");
  if (options.proxy) return proxy(host, Number(url.port));
  const ssh = Bun.which("ssh");
  if (!ssh) throw new UserError("ssh is not on the PATH; install an OpenSSH client");
  // Ports pass from one workspace to the next, so the host key is filed under the workspace.
  const alias = `HostKeyAlias=${name}.${workspace.metadata.namespace}.davit`;
  const login = options.user ? ["-l", options.user] : [];
  const child = Bun.spawn([ssh, "-p", url.port, "-o", alias, ...login, host, ...args], {
    stdio: ["inherit", "inherit", "inherit"],
  });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
    process.on(signal, () => child.kill(signal));
  process.exitCode = await child.exited;
}

function urlOf(workspace: Workspace, wanted: string | undefined): string {
  const { name } = workspace.metadata;
  const { access } = workspace.status ?? {};
  if (!access) throw new UserError(`${name} has no address: ${currentHealth(workspace).message}`);
  const all = access.filter(({ protocol }) => protocol === "SSH");
  const entry = all.find((it) => it.name === (wanted ?? it.name));
  if (all.length === 0)
    throw new UserError(`the class ${workspace.spec.workspaceClassRef} has no SSH endpoint`);
  if (!entry)
    throw new UserError(
      `${name} has no SSH endpoint ${wanted}; it has ${all.map((it) => it.name).join(", ")}`,
    );
  if (!entry.ready || !entry.url)
    throw new UserError(`the endpoint ${entry.name} is not ready: ${entry.message}`);
  return entry.url;
}

async function proxy(host: string, port: number): Promise<void> {
  const socket = connect({ host, port, noDelay: true, keepAlive: true });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
  } catch (error) {
    const why = (error as Error).name === "AbortError" ? "no answer" : messageOf(error);
    throw new UserError(`cannot connect to port ${port} of ${host}: ${why}`);
  }
  process.stdin.pipe(socket);
  for await (const chunk of socket) await write(chunk);
}
