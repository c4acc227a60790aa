// Data of every type and encoding, and a way to compare it between servers of any shape.

import type { Connection, ValkeyCommand } from "../../src/valkey/protocol/connection.ts";
import { parseInfo } from "../../src/valkey/protocol/info.ts";

export const LIBRARY =
  "#!lua name=sample\nredis.register_function('bump', function(keys) return redis.call('INCR', keys[1]) end)";
/** In 2100, so that stored data never expires under a test. */
export const FAR_AHEAD = 4_102_444_800_000;

const times = <T>(count: number, make: (i: number) => T[]): T[] =>
  Array.from({ length: count }, (_, i) => make(i)).flat();

/** Each command has one key, as its first argument or after a subcommand. */
export function everyType({ fieldExpiry = true } = {}): ValkeyCommand[] {
  const long = "x".repeat(100);
  const commands: ValkeyCommand[] = [
    ["SET", "plain", "text"],
    ["SET", "", ""],
    ["SET", Buffer.from([0xff, 0, 13, 10]), Buffer.from([0xfe, 0, 13, 10])],
    ["SET", `compressed key ${long}`, long.repeat(50)],
    ...[7, -300, 70_000, 2 ** 40].map((n): ValkeyCommand => ["SET", n, n]),
    ["SET", "expires", "later", "PXAT", FAR_AHEAD],
    ["RPUSH", "short list", 1, "two"],
    ["RPUSH", "long list", ...times(300, (i) => [long + i])],
    ["SADD", "numbers", 1, 2, 3],
    ["SADD", "small set", "a", "b"],
    ["SADD", "large set", "a", long],
    ["HSET", "small hash", "a", 1],
    ["HSET", "large hash", "a", long, "b", 2],
    ["PEXPIREAT", "large hash", FAR_AHEAD + 1],
    ["ZADD", "small zset", 1.5, "a"],
    ["ZADD", "large zset", "inf", long, -2.5, "b"],
    ["PFADD", "visitors", "a", "b"],
    ["SETBIT", "bits", 1000, 1],
    ...times(3, (i): ValkeyCommand[] => [["XADD", "stream", `${i + 1}-0`, "n", i]]),
    ["XGROUP", "CREATE", "stream", "workers", 0],
    ["XREADGROUP", "GROUP", "workers", "one", "COUNT", 2, "STREAMS", "stream", ">"],
    ["XDEL", "stream", "1-0"],
    ...times(200, (i): ValkeyCommand[] => [["SET", `key:${i}`, `value:${i}`]]),
  ];
  const fields: ValkeyCommand[] = [
    ["HSET", "fields", "stays", 1, "goes", 2],
    ["HPEXPIREAT", "fields", FAR_AHEAD, "FIELDS", 1, "goes"],
  ];
  return fieldExpiry ? [...commands, ...fields] : commands;
}

/** Gives each command to whichever of the primaries has its slot. */
export async function fillWithEveryType(
  primaries: readonly Connection[],
  { databases = [0], ...options }: { databases?: number[]; fieldExpiry?: boolean } = {},
): Promise<void> {
  for (const primary of primaries) {
    await primary.call(["FUNCTION", "LOAD", LIBRARY]);
    for (const database of databases) {
      const replies = await primary.send([
        ["SELECT", database],
        ...everyType(options),
        ["SELECT", 0],
      ]);
      const refusal = replies.find((it) => it instanceof Error && !it.message.startsWith("MOVED"));
      if (refusal) throw refusal;
    }
  }
}

/** One sorted line for each key and library. The servers need `enable-debug-command`. */
export async function contentsOf(primaries: readonly Connection[]): Promise<string[]> {
  const lines: string[] = [];
  const libraries = new Set<string>();
  for (const primary of primaries) {
    libraries.add(String(await primary.call(["FUNCTION", "LIST", "WITHCODE"])));
    for (const database of parseInfo(String(await primary.call(["INFO"]))).databases) {
      await primary.call(["SELECT", database]);
      const keys = (await primary.call(["KEYS", "*"], { binary: true })) as Buffer[];
      lines.push(...(await Promise.all(keys.map((key) => describe(primary, database, key)))));
    }
    await primary.call(["SELECT", 0]);
  }
  return [...lines.sort(), ...libraries];
}

async function describe(server: Connection, database: number, key: Buffer): Promise<string> {
  const name = key.toString("latin1");
  const commands: ValkeyCommand[] = [
    ["DEBUG", "DIGEST-VALUE", key],
    ["PEXPIRETIME", key],
  ];
  if (name === "stream") commands.push(["XPENDING", key, "workers"]);
  if (name === "fields") commands.push(["HPEXPIRETIME", key, "FIELDS", 2, "stays", "goes"]);
  return `${database} ${JSON.stringify(name)} ${await server.all(commands, { timeoutMs: 60_000 })}`;
}
