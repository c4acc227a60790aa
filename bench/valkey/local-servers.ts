// Valkey processes on loopback, with no davit and no Kubernetes.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Connection } from "../../src/valkey/protocol/connection.ts";
import { freePorts } from "../../test/support/command.ts";
import { eventually } from "../../test/support/eventually.ts";

export const HOST = "127.0.0.1";

export async function startServer(config: string, ...args: string[]) {
  const [port = 0, busPort = 0] = freePorts(2);
  const folder = mkdtempSync(join(tmpdir(), "valkey-"));
  const file = join(folder, "server.conf");
  writeFileSync(file, `port ${port}\ncluster-port ${busPort}\nbind ${HOST}\nsave ""\n${config}\n`);
  const child = Bun.spawn(["valkey-server", file, ...args], { cwd: folder, stdout: "ignore" });
  const connection = await eventually(() => Connection.open({ host: HOST, port }));
  return {
    port,
    busPort,
    connection,
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    async [Symbol.asyncDispose](): Promise<void> {
      connection.close();
      child.kill("SIGKILL");
      await child.exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
