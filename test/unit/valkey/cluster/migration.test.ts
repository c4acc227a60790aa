// Slot moves between two real servers, whose users have the rights that davit gives them.
import { afterAll, beforeAll, expect, test } from "bun:test";
import { wouldNotFit } from "../../../../src/valkey/cluster/intake.ts";
import { migrate } from "../../../../src/valkey/cluster/migration.ts";
import { withFeeding } from "../../../../src/valkey/cluster/replication.ts";
import { slotShares } from "../../../../src/valkey/cluster/survey.ts";
import {
  aclArguments,
  OPERATOR,
  replicationUser,
  systemAccounts,
} from "../../../../src/valkey/config/credentials.ts";
import { Connection } from "../../../../src/valkey/protocol/connection.ts";
import { parseRecords } from "../../../../src/valkey/protocol/replies.ts";
import { eventually } from "../../../support/eventually.ts";
import { HOST, startServer } from "../local-server.ts";
import { member, primary } from "../members.ts";

const password = "secret";
const stack = new AsyncDisposableStack();
let from;
let to;
let migration;

async function startShard(shard) {
  const server = stack.use(
    await startServer(`cluster-enabled yes\ncluster-databases 2\nrepl-diskless-sync-delay 0
      masteruser ${replicationUser(shard)}\nmasterauth ${password}`),
  );
  const passwords = { operator: password, replication: password };
  const accounts = systemAccounts({ mode: "cluster", spec: {} }, passwords, [0, 1]);
  for (const account of withFeeding(accounts, member(`c-${shard}-0`, primary()), []))
    await server.connection.call(["ACL", "SETUSER", account.username, ...aclArguments(account)]);
  await server.connection.call(["CLUSTER", "SET-CONFIG-EPOCH", shard + 1]);
  const login = { ...server.address, username: OPERATOR, password };
  const operator = stack.use(await Connection.open(login));
  return { ...server, login, operator, id: await operator.call(["CLUSTER", "MYID"]) };
}

beforeAll(async () => {
  [from, to] = await Promise.all([startShard(0), startShard(1)]);
  await to.connection.call(["CLUSTER", "ADDSLOTS", 0]);
  await from.connection.all([
    ["CLUSTER", "ADDSLOTSRANGE", 1, 16_383],
    ["CLUSTER", "MEET", HOST, to.address.port, to.busPort],
  ]);
  for (const { connection } of [from, to])
    await eventually(async () => /state:ok/.test(await connection.call(["CLUSTER", "INFO"])));
  migration = {
    source: from.operator,
    target: to.operator,
    sourceId: from.id,
    targetId: to.id,
    login: to.login,
    marksBlock: false,
    guard() {},
  };
}, 120_000);
afterAll(() => stack.disposeAsync());

const slotOf = (key) => from.connection.call(["CLUSTER", "KEYSLOT", key]);
const onTarget = (...command) => eventually(() => to.connection.all([command]));
const jobs = async () => parseRecords(await from.connection.call(["CLUSTER", "GETSLOTMIGRATIONS"]));

test("a stream group keeps the pending entries of deleted messages, and the rest moves atomically", async () => {
  await from.connection.all([
    ["XADD", "jobs", "1-1", "a", 1],
    ["XADD", "jobs", "2-1", "a", 2],
    ["XGROUP", "CREATE", "jobs", "workers", 0],
    ["XREADGROUP", "GROUP", "workers", "first", "STREAMS", "jobs", ">"],
    ["XDEL", "jobs", "1-1"],
    ["XADD", "log", "1-1", "a", 1],
  ]);
  const [grouped, plain] = [await slotOf("jobs"), await slotOf("log")];
  await migrate(
    migration,
    [
      [grouped, grouped],
      [plain, plain],
    ],
    true,
  );
  const [[pending]] = await onTarget("XPENDING", "jobs", "workers");
  expect(pending).toBe(2);
  await migrate(migration, [[plain, plain]], true);
  expect(await onTarget("XLEN", "log")).toEqual([1]);
  expect((await jobs()).map((job) => job.slot_ranges)).toEqual([`${plain}-${plain}`]);
}, 120_000);

test("an atomic move survives every kind of command that is replicated", async () => {
  const slot = await slotOf("{busy}");
  await from.connection.call(["SET", "{busy}first", 1]);
  // A slow snapshot holds the move open, so that the commands fall inside it.
  await from.connection.call(["CONFIG", "SET", "rdb-key-save-delay", 300_000]);
  const moving = migrate(migration, [[slot, slot]], true);
  const isOurs = ({ slot_ranges }) => slot_ranges === `${slot}-${slot}`;
  const work = [
    ["PFADD", "{busy}visitors", "a"],
    ["PFCOUNT", "{busy}visitors"],
    ["SPUBLISH", "{busy}news", "a"],
    ["EVAL", "redis.call('INCR', KEYS[1]) redis.call('INCR', KEYS[1])", 1, "{busy}count"],
  ];
  const isOver = async (i) => {
    await from.connection.send(work.with(0, ["PFADD", "{busy}visitors", i]));
    const job = (await jobs()).find(isOurs);
    return ["success", "failed"].includes(job?.state) && job;
  };
  let i = 0;
  expect(await eventually(() => isOver(i++), { everyMs: 1 })).toMatchObject({ state: "success" });
  await moving;
  expect(await to.connection.call(["ACL", "LOG"])).toEqual([]);
}, 120_000);

test.each([
  ["many keys", 0, "many", 2000, 2000],
  ["a few large keys, in another database", 1, "few", 4, 1_000_000],
])(
  "a hash tag with %s is weighed where it is",
  async (_, database, tag, count, size) => {
    const light = Array.from({ length: 500 }, (_, i) => ["SET", `light:${i}`, i]);
    const heavy = Array.from({ length: count }, (_, i) => ["SETRANGE", `{${tag}}${i}`, size, "x"]);
    await from.connection.send([
      ["FLUSHALL"],
      ...light,
      ["SELECT", database],
      ...heavy,
      ["SELECT", 0],
    ]);
    const [slot, holdings] = [await slotOf(tag), await from.info()];
    const moving = (ranges) => {
      const sources = [{ pod: "c-0-0", ranges, dataMemory: holdings.dataMemory }];
      const intake = { shard: 1, maxMemory: 3e6, usedMemory: 1e6, sources };
      return wouldNotFit([intake], () => slotShares(from.operator, [[1, 16_383]], holdings));
    };
    expect(await moving([[slot, slot]])).toMatchObject({ reason: "InsufficientMemory" });
    expect(
      await moving([
        [1, slot - 1],
        [slot + 1, 16_383],
      ]),
    ).toBeUndefined();
  },
  120_000,
);
