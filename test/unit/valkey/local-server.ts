// Real servers on loopback, for what only a server can show.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Connection } from "../../../src/valkey/protocol/connection.ts";
import { parseInfo } from "../../../src/valkey/protocol/info.ts";
import { freePorts, ROOT } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";

export const HOST = "127.0.0.1";
const VALKEY_SERVER = join(ROOT, ".tools/conda/bin/valkey-server");
export const REDIS_SERVER = join(ROOT, ".tools/redis/bin/redis-server");

/** `shell` runs first, in the server's process. */
export async function startServer(config = "", shell = ":", program = VALKEY_SERVER) {
  const [port, busPort] = freePorts(2);
  const folder = mkdtempSync(join(tmpdir(), "valkey-"));
  const child = Bun.spawn(["sh", "-c", `${shell}; exec "$0" -`, program], {
    cwd: folder,
    stdin: Buffer.from(`bind ${HOST}\nport ${port}\ncluster-port ${busPort}\nsave ""\n${config}\n`),
    stdout: "ignore",
  });
  const stop = async () => {
    child.kill("SIGKILL");
    await child.exited;
    rmSync(folder, { recursive: true, force: true });
  };
  const address = { host: HOST, port };
  const connection = await eventually(() => Connection.open(address)).catch(async (error) => {
    await stop();
    throw error;
  });
  return {
    address,
    busPort,
    folder,
    connection,
    info: async () => parseInfo(String(await connection.call(["INFO"]))),
    async [Symbol.asyncDispose]() {
      connection.close();
      await stop();
    },
  };
}
