// Moving slots between two shards that have a replica each, beside `valkey-cli --cluster rebalance`.
import { $ } from "bun";
import { type Migration, migrate, migrateByKey } from "../../src/valkey/cluster/migration.ts";
import { isMyself, parseClusterNodes } from "../../src/valkey/protocol/cluster-nodes.ts";
import type { Connection, ValkeyCommand } from "../../src/valkey/protocol/connection.ts";
import { countSlots, SLOT_COUNT, type SlotRange } from "../../src/valkey/slots/slot-set.ts";
import { eventually } from "../../test/support/eventually.ts";
import { compare, interleave, type Measure } from "../suite.ts";
import { HOST, startServer } from "../valkey/local-servers.ts";

const KEYS = 200_000;
const CONFIG = `cluster-enabled yes
cluster-allow-replica-migration no
enable-debug-command yes
repl-diskless-sync-delay 0`;
/** As many keys in a MIGRATE as davit sends. */
const PIPELINE = "100";

type Mover = (migration: Migration, ranges: SlotRange[], sourcePort: number) => Promise<unknown>;

async function viewOf(connection: Connection) {
  const peers = parseClusterNodes(String(await connection.call(["CLUSTER", "NODES"])));
  return { peers, myself: peers.find(isMyself) };
}

async function secondsToMove(slots: number, move: Mover): Promise<number> {
  await using servers = new AsyncDisposableStack();
  const start = async () => servers.use(await startServer(CONFIG));
  const [from, to] = [await start(), await start()];
  const [source, target] = [from.connection, to.connection];
  await target.call(["CLUSTER", "SET-CONFIG-EPOCH", 2]);
  await source.all([
    ["CLUSTER", "SET-CONFIG-EPOCH", 1],
    ["CLUSTER", "ADDSLOTSRANGE", 0, SLOT_COUNT - 1],
    ["CLUSTER", "MEET", HOST, to.port, to.busPort],
    ["DEBUG", "POPULATE", KEYS, "key", 100],
  ]);
  const idOf = async (node: Connection) => String(await node.call(["CLUSTER", "MYID"]));
  const says = async (node: Connection, words: string, ...command: ValkeyCommand) =>
    String(await node.call(command)).includes(words);
  const nodes = [source, target];
  for (const primary of [from, to]) {
    const { connection: replica } = await start();
    nodes.push(replica);
    await replica.call(["CLUSTER", "MEET", HOST, primary.port, primary.busPort]);
    const id = await idOf(primary.connection);
    await eventually(() => replica.call(["CLUSTER", "REPLICATE", id]));
    await eventually(() => says(primary.connection, "state=online", "INFO"));
  }
  for (const node of nodes) {
    const replicas = async () => (await viewOf(node)).peers.filter((it) => it.primaryId).length;
    await eventually(async () => (await replicas()) === 2);
    await eventually(() => says(node, "cluster_state:ok", "CLUSTER", "INFO"));
  }
  const migration = {
    source,
    target,
    sourceId: await idOf(source),
    targetId: await idOf(target),
    login: { host: HOST, port: to.port, username: "default", password: "any" },
    marksBlock: true,
    guard: () => undefined,
  };
  const started = performance.now();
  await move(migration, [[0, slots - 1]], from.port);
  const left = async () => countSlots((await viewOf(source)).myself?.slots ?? []);
  await eventually(async () => (await left()) === SLOT_COUNT - slots, { everyMs: 10 });
  const seconds = (performance.now() - started) / 1000;
  const total = async () =>
    Number(await source.call(["DBSIZE"])) + Number(await target.call(["DBSIZE"]));
  await eventually(async () => (await total()) === KEYS, { timeoutMs: 10_000 });
  return seconds;
}

function rebalance(...flags: string[]): Mover {
  return ({ sourceId, targetId }, ranges, port) => {
    const moved = countSlots(ranges);
    const weights = [`${sourceId}=${SLOT_COUNT / moved - 1}`, `${targetId}=1`];
    return $`valkey-cli --cluster rebalance ${HOST}:${port} --cluster-weight ${weights} --cluster-use-empty-masters ${flags}`.quiet();
  };
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  const atomic = await interleave(5, {
    davit: () => secondsToMove(8192, (migration, ranges) => migrate(migration, ranges, true)),
    cli: () => secondsToMove(8192, rebalance("--cluster-use-atomic-slot-migration")),
  });
  const byKey = await interleave(3, {
    davit: () => secondsToMove(1024, migrateByKey),
    cli: () => secondsToMove(1024, rebalance("--cluster-pipeline", PIPELINE)),
  });
  return [
    compare({
      name: "Move 8,192 slots atomically, with replicas",
      unit: "s",
      of: { label: "davit", values: atomic.davit },
      to: { label: "valkey-cli, atomic flag", values: atomic.cli },
      target: { atMost: 1 },
    }),
    compare({
      name: "Move 1,024 slots key by key, with replicas",
      unit: "s",
      of: { label: "davit", values: byKey.davit },
      to: { label: "valkey-cli", values: byKey.cli },
      target: { atMost: 1 },
    }),
  ];
};
