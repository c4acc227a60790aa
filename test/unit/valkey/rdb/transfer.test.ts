// From one real server, through an RDB file, into others.

import { expect, test } from "bun:test";
import { join } from "node:path";
import { Crc64 } from "../../../../src/valkey/rdb/crc64.ts";
import { RdbError } from "../../../../src/valkey/rdb/cursor.ts";
import { fetchRdb } from "../../../../src/valkey/rdb/fetch.ts";
import { Loader } from "../../../../src/valkey/rdb/loader.ts";
import { readRdb } from "../../../../src/valkey/rdb/reader.ts";
import { SlotSet } from "../../../../src/valkey/slots/slot-set.ts";
import { eventually } from "../../../support/eventually.ts";
import { contentsOf, fillWithEveryType } from "../../../support/valkey-data.ts";
import { HOST, REDIS_SERVER, startServer } from "../local-server.ts";

const CONFIG = "enable-debug-command yes\nrepl-diskless-sync-delay 0";
const { signal } = new AbortController();

async function fileOf({ address, info }): Promise<Buffer> {
  return Buffer.concat(await Array.fromAsync(fetchRdb(address, (await info()).version, signal)));
}

async function* inPieces(file: Buffer, size = file.length) {
  for (let at = 0; at < file.length; at += size) yield file.subarray(at, at + size);
}

const read = (file: Buffer, size?: number) => readRdb(inPieces(file, size), { verify: true });

async function load(file: Buffer, { address }, owned?: SlotSet) {
  using loader = await Loader.open([{ pod: "target", address, slots: undefined }], signal);
  await loader.load(read(file, 7), owned);
  return loader.keys;
}

test("the checksum is the servers'", () => {
  const crc = new Crc64().update(Buffer.from("123456789"), 0, 9).writeTo(Buffer.alloc(8), 0);
  expect(crc.readBigUInt64LE()).toBe(0xe9c6d914c4b8d9can);
});

test.each([
  ["Valkey", "maxmemory-policy allkeys-lfu", undefined],
  ["Valkey that syncs from its disk", "repl-diskless-sync no\nrdbchecksum no", undefined],
  ["Redis", "maxmemory-policy allkeys-lru", REDIS_SERVER],
])("every type, database and function of a %s arrives", async (_, config, program) => {
  await using from = await startServer(`${CONFIG}\n${config}`, ":", program);
  await using to = await startServer(CONFIG);
  await fillWithEveryType([from.connection], { databases: [0, 9], fieldExpiry: !program });
  await from.connection.call(["SET", "large", crypto.getRandomValues(Buffer.alloc(300_000))]);
  expect(await load(await fileOf(from), to)).toBe((await from.info()).keys);
  expect(await contentsOf([to.connection])).toEqual(await contentsOf([from.connection]));
});

test("an older server takes Valkey 9's data, unless it has what only that can hold", async () => {
  await using from = await startServer(CONFIG);
  await using to = await startServer(CONFIG, ":", REDIS_SERVER);
  await fillWithEveryType([from.connection]);
  await expect(load(await fileOf(from), to)).rejects.toMatchObject({ reason: "DataRefused" });
  await from.connection.call(["DEL", "fields"]);
  await load(await fileOf(from), to);
  expect(await contentsOf([to.connection])).toEqual(await contentsOf([from.connection]));
});

test("keys go to the primaries that own them, and come back from a cluster's files", async () => {
  const clustered = `${CONFIG}\ncluster-enabled yes\ncluster-databases 2`;
  await using from = await startServer(CONFIG);
  await using low = await startServer(clustered);
  await using high = await startServer(clustered);
  const shards = [
    { pod: "low", ...low, slots: [[0, 8000]] },
    { pod: "high", ...high, slots: [[8001, 16_383]] },
  ];
  for (const { connection, slots } of shards)
    await connection.call(["CLUSTER", "ADDSLOTSRANGE", ...slots.flat()]);
  await low.connection.call(["CLUSTER", "MEET", HOST, high.address.port, high.busPort]);
  await fillWithEveryType([from.connection], { databases: [0, 1] });
  const contents = await contentsOf([from.connection]);
  for (const { connection } of shards)
    await eventually(async () => /state:ok/.test(await connection.call(["CLUSTER", "INFO"])));
  using loader = await Loader.open(shards, signal);
  await loader.load(read(await fileOf(from)));
  expect(await contentsOf([low.connection, high.connection])).toEqual(contents);

  const whole = await fileOf(from);
  await from.connection.call(["FLUSHALL"]);
  // A file that also has keys of slots which are not its shard's.
  expect(await load(whole, from, SlotSet.of(shards[0].slots))).toBe((await low.info()).keys);
  await load(await fileOf(high), from);
  expect(await contentsOf([from.connection])).toEqual(contents);
});

test.each([
  ["databases 2", "InvalidConfig", "spec.config.databases to 10"],
  ["maxmemory 1", "InsufficientMemory", "maxmemory of target"],
])(
  "a server with %s is named, and gets no key in the wrong place",
  async (config, reason, text) => {
    await using from = await startServer(CONFIG);
    await using to = await startServer(config);
    await fillWithEveryType([from.connection], { databases: [9] });
    const error = await load(await fileOf(from), to).catch((it) => it);
    expect(error.reason).toBe(reason);
    expect(error.message).toContain(text);
    expect((await to.info()).keys).toBe(0);
  },
);

test("a file that is cut short, or has any byte changed, is refused", async () => {
  await using from = await startServer(CONFIG);
  await fillWithEveryType([from.connection]);
  await from.connection.call(["SAVE"]);
  const file = Buffer.from(await Bun.file(join(from.folder, "dump.rdb")).bytes());
  const faultOf = (bytes: Buffer) =>
    Array.fromAsync(read(bytes)).then(
      () => undefined,
      (error) => error,
    );
  expect(await faultOf(file)).toBeUndefined();
  for (let at = 0; at < file.length; at += 13) {
    expect(await faultOf(file.subarray(0, at))).toBeInstanceOf(RdbError);
    const changed = Buffer.from(file);
    changed[at] ^= 0x41;
    expect(await faultOf(changed)).toBeInstanceOf(RdbError);
  }
});

test.each([
  ["appendonly yes, and more text", "is not an RDB file"],
  ["REDIS0012\x18\x01k", "fields expire in Redis's way"],
  ["REDIS0011\x00\x01k\x80\x7f\xff\xff\xff", "over the limit of 512 MiB"],
])("%j is refused by name", async (text, why) => {
  await expect(Array.fromAsync(read(Buffer.from(text, "latin1")))).rejects.toThrow(why);
});

test("a snapshot that the server breaks off is no snapshot", async () => {
  await using from = await startServer(`${CONFIG}\nrdb-key-save-delay 100000`);
  await fillWithEveryType([from.connection]);
  const fetching = fileOf(from).catch((error) => error);
  await eventually(async () =>
    /rdb_bgsave_in_progress:1/.test(await from.connection.call(["INFO"])),
  );
  await from.connection.call(["CLIENT", "KILL", "TYPE", "replica"]);
  expect((await fetching).message).toBe("the connection is closed");
});
