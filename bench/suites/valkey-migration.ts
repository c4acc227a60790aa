// Moving half the slots of 200,000 keys between two primaries, beside `valkey-cli --cluster rebalance`.
import { $ } from "bun";
import {
  type Migration,
  migrateAtomically,
  migrateByKey,
} from "../../src/valkey/cluster/migration.ts";
import { isMyself, parseClusterNodes } from "../../src/valkey/protocol/cluster-nodes.ts";
import type { Connection } from "../../src/valkey/protocol/connection.ts";
import { countSlots } from "../../src/valkey/slots/slot-set.ts";
import { eventually } from "../../test/support/eventually.ts";
import { compare, interleave, type Measure } from "../suite.ts";
import { HOST, startServer } from "../valkey/local-servers.ts";

const KEYS = 200_000;
const HALF = [[8192, 16_383]] as const;
const CONFIG = "cluster-enabled yes\ncluster-allow-replica-migration no\nenable-debug-command yes";

type Mover = (migration: Migration, sourcePort: number) => Promise<unknown>;

async function viewOf(connection: Connection) {
  const peers = parseClusterNodes(String(await connection.call(["CLUSTER", "NODES"])));
  return { peers, myself: peers.find(isMyself) };
}

async function secondsToMove(move: Mover): Promise<number> {
  await using from = await startServer(CONFIG);
  await using to = await startServer(CONFIG);
  const [source, target] = [from.connection, to.connection];
  await target.call(["CLUSTER", "SET-CONFIG-EPOCH", 2]);
  await source.all([
    ["CLUSTER", "SET-CONFIG-EPOCH", 1],
    ["CLUSTER", "ADDSLOTSRANGE", 0, 16_383],
    ["CLUSTER", "MEET", HOST, to.port, to.busPort],
    ["DEBUG", "POPULATE", KEYS, "key", 100],
  ]);
  for (const node of [source, target])
    await eventually(async () =>
      String(await node.call(["CLUSTER", "INFO"])).includes("cluster_state:ok"),
    );
  const migration = {
    source,
    target,
    sourceId: String(await source.call(["CLUSTER", "MYID"])),
    targetId: String(await target.call(["CLUSTER", "MYID"])),
    login: { host: HOST, port: to.port, username: "default", password: "any" },
    marksBlock: false,
    guard: () => undefined,
  };
  const started = performance.now();
  await move(migration, from.port);
  await eventually(async () => countSlots((await viewOf(source)).myself?.slots ?? []) === 8192, {
    everyMs: 10,
  });
  const seconds = (performance.now() - started) / 1000;
  const total = async () =>
    Number(await source.call(["DBSIZE"])) + Number(await target.call(["DBSIZE"]));
  await eventually(async () => (await total()) === KEYS, { timeoutMs: 10_000 });
  return seconds;
}

function rebalance(...flags: string[]): Mover {
  return (_, port) =>
    $`valkey-cli --cluster rebalance ${HOST}:${port} --cluster-use-empty-masters ${flags}`.quiet();
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  const atomic = await interleave(5, {
    davit: () => secondsToMove((migration) => migrateAtomically(migration, HALF)),
    cli: () => secondsToMove(rebalance("--cluster-use-atomic-slot-migration")),
  });
  const legacy = await interleave(2, {
    davit: () => secondsToMove((migration) => migrateByKey(migration, HALF)),
    cli: () => secondsToMove(rebalance()),
  });
  return [
    compare({
      name: "Move 8,192 slots atomically",
      unit: "s",
      of: { label: "davit", values: atomic.davit },
      to: { label: "valkey-cli, atomic flag", values: atomic.cli },
      target: { atMost: 2 },
    }),
    compare({
      name: "Move 8,192 slots key by key",
      unit: "s",
      of: { label: "valkey-cli", values: legacy.cli },
      to: { label: "davit", values: legacy.davit },
      target: { atLeast: 5 },
    }),
  ];
};
