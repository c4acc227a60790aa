// What `davit valkey import` reads: RDB files, or a running server's snapshots, saved as such files.

import { createReadStream, createWriteStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { formatAddress } from "../../lib/address.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { isMyself, parseClusterNodes } from "../../valkey/protocol/cluster-nodes.ts";
import { Connection, type ServerAddress } from "../../valkey/protocol/connection.ts";
import { parseFields, parseInfo } from "../../valkey/protocol/info.ts";
import { RdbError } from "../../valkey/rdb/cursor.ts";
import { fetchRdb } from "../../valkey/rdb/fetch.ts";
import { readRdb } from "../../valkey/rdb/reader.ts";
import { countSlots, SLOT_COUNT, type SlotRange } from "../../valkey/slots/slot-set.ts";
import { formatBytes, type ProgressLine } from "../progress-line.ts";

export interface SourceFile {
  readonly path: string;
  /** The slots of the shard that wrote it, if that is known. */
  readonly slots?: readonly SlotRange[] | undefined;
}

export const isServerUrl = (source: string): boolean => /^[a-z]+:\/\//i.test(source);

export async function serverAt(source: string, caFile: string | undefined): Promise<ServerAddress> {
  const url = URL.parse(source);
  // The URL may hold a password, so it is never repeated.
  if (!url?.hostname || !/^(redis|valkey)s?:$/.test(url.protocol))
    throw new UserError("a server is given as redis://[user@]host[:port], or rediss:// for TLS");
  if (url.pathname.length > 1)
    throw new UserError("every database is imported: leave the number out of the URL");
  const ca = caFile && (await readFile(caFile).catch(unreadable(caFile)));
  return {
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || 6379),
    username: decodeURIComponent(url.username) || undefined,
    password: decodeURIComponent(url.password) || process.env.REDISCLI_AUTH || undefined,
    tls: ["rediss:", "valkeys:"].includes(url.protocol) ? { ca } : undefined,
  };
}

/** One file for a server, or one for each primary of the cluster that it is in. */
export async function download(seed: ServerAddress, folder: string, line: ProgressLine) {
  const shards = await shardsAt(seed);
  const files: SourceFile[] = [];
  let bytes = 0;
  for (const { address, version, slots } of shards) {
    const path = join(folder, `${files.length}.rdb`);
    const chunks = async function* () {
      for await (const chunk of fetchRdb(address, version, new AbortController().signal)) {
        bytes += chunk.length;
        line.show(`Fetched ${formatBytes(bytes)}.`);
        yield chunk;
      }
    };
    await pipeline(chunks, createWriteStream(path, { mode: 0o600 })).catch((error: unknown) => {
      throw new UserError(
        `cannot fetch the data of ${formatAddress(address)}: ${messageOf(error)}. If it does not allow SYNC and REPLCONF, import its RDB file`,
      );
    });
    files.push({ path, slots });
  }
  if (!Bun.deepEquals(shards, await shardsAt(seed)))
    throw new UserError("the source's slots moved while it was read. Try again");
  return files;
}

async function shardsAt(seed: ServerAddress) {
  try {
    using connection = await Connection.open(seed);
    const info = String(await connection.call(["INFO"]));
    const { version, role } = parseInfo(info);
    if (role === "sentinel") throw new Error("it is a Sentinel. Give its primary's address");
    if (parseFields(info).get("cluster_enabled") !== "1")
      return [{ address: seed, version, slots: undefined }];
    const peers = parseClusterNodes(String(await connection.call(["CLUSTER", "NODES"])));
    const shards = peers
      .filter(({ slots }) => slots.length > 0)
      .sort((a, b) => a.id.localeCompare(b.id))
      .map((peer) => {
        const address = isMyself(peer) ? seed : { ...seed, host: peer.host, port: peer.port };
        return { address, version, slots: peer.slots };
      });
    if (countSlots(shards.flatMap(({ slots }) => slots)) !== SLOT_COUNT)
      throw new Error("some of its cluster's slots have no owner");
    for (const { address } of shards) await requireNoOpenSlots(address);
    return shards;
  } catch (error) {
    throw new UserError(`cannot read from ${formatAddress(seed)}: ${messageOf(error)}`);
  }
}

async function requireNoOpenSlots(address: ServerAddress): Promise<void> {
  using connection = await Connection.open(address);
  const peers = parseClusterNodes(String(await connection.call(["CLUSTER", "NODES"])));
  if (peers.some(({ open }) => open.length > 0)) throw new Error("its cluster is moving slots");
}

export async function* chunksOf(path: string, onBytes: (count: number) => void) {
  for await (const chunk of createReadStream(path, { highWaterMark: 1024 * 1024 })) {
    yield chunk as Buffer;
    onBytes((chunk as Buffer).length);
  }
}

/** Reads the files to their checksums, so that a bad one is found before any key is written. */
export async function inspect(files: readonly SourceFile[], line: ProgressLine) {
  const found = { size: 0, lastDatabase: 0 };
  const onBytes = (count: number): void => {
    found.size += count;
    line.show(`Checked ${formatBytes(found.size)}.`);
  };
  for (const { path } of files) {
    // It is read twice, which a pipe does not allow.
    if (!(await stat(path).catch(unreadable(path))).isFile())
      throw new UserError(`${path} is not a file`);
    try {
      for await (const { database, entries } of readRdb(chunksOf(path, onBytes), { verify: true }))
        if (entries.length > 0) found.lastDatabase = Math.max(found.lastDatabase, database);
    } catch (error) {
      if (error instanceof RdbError) throw new UserError(`${path} ${error.message}`);
      unreadable(path)(error);
    }
  }
  return found;
}

function unreadable(path: string) {
  return (error: unknown): never => {
    throw new UserError(`cannot read ${path}: ${(error as NodeJS.ErrnoException).code ?? error}`);
  };
}
