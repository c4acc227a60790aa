// `davit valkey import`. It writes as a client does, through the API server's port forwarding.

import { once } from "node:events";
import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { tunnelToPod } from "../../kube/pod-tunnel.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import type { ValkeyCluster } from "../../valkey/cluster/kind.ts";
import type { ValkeyFailover } from "../../valkey/failover/kind.ts";
import { SERVER_PORT } from "../../valkey/instance/layout.ts";
import { Connection } from "../../valkey/protocol/connection.ts";
import { parseInfo, type ServerInfo } from "../../valkey/protocol/info.ts";
import { Loader, lacksDatabase, outOfMemory, type Primary } from "../../valkey/rdb/loader.ts";
import { readRdb } from "../../valkey/rdb/reader.ts";
import { parseRanges, SlotSet } from "../../valkey/slots/slot-set.ts";
import { clientTls, storedTls } from "../../valkey/tls/material.ts";
import type { ClusterFlags } from "../cluster-options.ts";
import { print, printError } from "../output.ts";
import { formatBytes, ProgressLine } from "../progress-line.ts";
import { type Found, find, withData } from "./find.ts";
import {
  chunksOf,
  download,
  inspect,
  isServerUrl,
  type SourceFile,
  serverAt,
} from "./import-source.ts";
import { secretOf } from "./secrets.ts";

const LOOPBACK = "127.0.0.1";

interface ImportFlags extends ClusterFlags {
  readonly merge?: boolean;
  readonly cacert?: string;
}

export async function importData(name: string, sources: string[], options: ImportFlags) {
  const found = await find(name, options);
  using cleanup = new DisposableStack();
  const line = cleanup.use(new ProgressLine());
  const primaries = await reachPrimaries(found, cleanup);
  const requireEmpty = async (): Promise<ServerInfo[]> => {
    const infos = await Promise.all(primaries.map(infoOf));
    if (options.merge || infos.every((it) => it.keys + it.libraries === 0)) return infos;
    throw new UserError(
      `${name} has data. Give --merge to replace keys and functions of the same name`,
    );
  };
  await requireEmpty();

  const files: SourceFile[] = [];
  for (const source of sources) {
    if (!isServerUrl(source)) files.push({ path: source });
    else
      files.push(
        ...(await download(await serverAt(source, options.cacert), await scratch(cleanup), line)),
      );
  }
  const { size, lastDatabase } = await inspect(files, line);
  await requireDatabase(primaries[0] as Primary, lastDatabase);
  const before = await requireEmpty();

  using loader = await Loader.open(primaries, new AbortController().signal);
  let bytes = 0;
  const onBytes = (count: number): void => {
    bytes += count;
    line.show(`Loaded ${formatBytes(bytes)} of ${formatBytes(size)}.`);
  };
  try {
    for (const { path, slots } of files)
      await loader.load(
        readRdb(chunksOf(path, onBytes), { verify: false }),
        slots && SlotSet.of(slots),
      );
    for (const [i, primary] of primaries.entries()) await confirm(primary, before[i]);
  } catch (error) {
    throw new UserError(
      `${messageOf(error)}\nOnly a part is in ${name}. Import again with --merge.`,
    );
  }
  cleanup.dispose();
  if (loader.hasModuleData)
    printError("davit: module data that belongs to no key, such as a search index, is left out");
  await print(`Imported ${loader.keys} keys into ${name}`);
}

/** It holds the user's data, so it also goes if the command is interrupted. */
async function scratch(cleanup: DisposableStack): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "davit-import-"));
  const remove = () => rmSync(folder, { recursive: true, force: true });
  cleanup.defer(remove);
  for (const signal of ["SIGINT", "SIGTERM"] as const)
    process.once(signal, () => {
      remove();
      process.kill(process.pid, signal);
    });
  return folder;
}

async function reachPrimaries(found: Found, cleanup: DisposableStack): Promise<Primary[]> {
  const { kube } = found;
  const object = withData(found);
  const { namespace, name } = object.metadata;
  const health = healthOf(object.status?.conditions);
  if (health?.state !== "ready")
    throw new UserError(`${name} is not Ready: ${health?.message ?? "davit has not seen it yet."}`);
  const { password } = await secretOf(kube, object, "connection");
  const tls = object.spec.tls && storedTls(await secretOf(kube, object, "files"));
  const login = { password: password || undefined, tls: tls && clientTls(tls) };
  const shards = (object as ValkeyCluster).status?.shards ?? [
    { primary: (object as ValkeyFailover).status?.primary?.pod, slots: undefined },
  ];
  const reach = async ({ primary: pod = "", slots }: (typeof shards)[number]): Promise<Primary> => {
    const server = createServer((socket) => {
      socket.on("error", () => socket.destroy());
      tunnelToPod(kube, { namespace, name: pod }, SERVER_PORT, socket).catch((error: unknown) => {
        if (!socket.destroyed) printError(`davit: ${messageOf(error)}`);
        socket.destroy();
      });
    });
    await once(server.listen(0, LOOPBACK), "listening");
    cleanup.defer(() => void server.close());
    const address = { host: LOOPBACK, port: (server.address() as AddressInfo).port, ...login };
    return { pod, address, slots: slots === undefined ? undefined : parseRanges(slots) };
  };
  return Promise.all(shards.map(reach));
}

async function infoOf({ pod, address }: Primary): Promise<ServerInfo> {
  try {
    using connection = await Connection.open(address);
    return parseInfo(String(await connection.call(["INFO"])));
  } catch (error) {
    throw new UserError(`cannot reach ${pod}: ${messageOf(error)}`);
  }
}

async function requireDatabase({ pod, address, slots }: Primary, database: number): Promise<void> {
  using connection = await Connection.open(address);
  const [reply] = await connection.send([["SELECT", database]]);
  if (reply instanceof Error) throw new UserError(lacksDatabase({ pod, slots }, database).message);
}

async function confirm(primary: Primary, before: ServerInfo | undefined): Promise<void> {
  const { role, runId, evictedKeys } = await infoOf(primary);
  if (role !== "primary" || runId !== before?.runId)
    throw new Error(`${primary.pod} is no longer the primary that it was.`);
  if (evictedKeys !== before.evictedKeys) throw outOfMemory(primary.pod);
}
