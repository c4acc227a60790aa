// How long writes fail during a handover and after a primary dies, beside Sentinel with no davit.
import { Services } from "../../src/kube/builtin.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { Connection, type ServerAddress } from "../../src/valkey/protocol/connection.ts";
import { kube } from "../../test/support/cluster.ts";
import { eventually } from "../../test/support/eventually.ts";
import { startValkeyRig, VALKEY } from "../../test/support/valkey.ts";
import { budget, compare, type Measure, type Row } from "../suite.ts";
import { HOST, startServer } from "../valkey/local-servers.ts";

const ROUNDS = 3;
const DOWN_AFTER_MS = 5000;
const GIVE_UP_MS = 100;
const FULL = { handover: ROUNDS, killed: ROUNDS, frozen: ROUNDS };
const SHORT = { handover: 1, killed: 1, frozen: 0 };

/** A frozen server is one whose machine has died: nothing restarts it, and no connection closes. */
const FAULTS = { handover: undefined, killed: "SIGKILL", frozen: "SIGSTOP" } as const;
type Fault = keyof typeof FAULTS;

/** The longest time between two acknowledged writes, for a client that reconnects at each failure. */
async function outageMs(
  locate: () => Promise<ServerAddress>,
  disturb: () => Promise<unknown>,
): Promise<number> {
  const acknowledged: number[] = [];
  let isOver = false;
  const session = async (): Promise<void> => {
    const opening = locate().then(Connection.open);
    const opened = await Promise.race([opening, Bun.sleep(GIVE_UP_MS)]);
    if (!opened) return void opening.then((late) => late.close()).catch(() => undefined);
    using connection = opened;
    for (; !isOver; await Bun.sleep(2)) {
      await connection.call(["INCR", "count"], { timeoutMs: 500 });
      acknowledged.push(performance.now());
    }
  };
  const writing = (async () => {
    while (!isOver) await session().catch(() => Bun.sleep(5));
  })();
  const more = async (count: number): Promise<void> => {
    const goal = acknowledged.length + count;
    await eventually(() => acknowledged.length >= goal);
  };
  try {
    await more(50);
    await disturb();
    await more(1000);
  } finally {
    isOver = true;
    await writing;
  }
  return Math.max(...acknowledged.slice(1).map((at, i) => at - (acknowledged[i] as number)));
}

async function bareOutage(fault: Fault): Promise<number> {
  await using servers = new AsyncDisposableStack();
  const primary = servers.use(await startServer("repl-diskless-sync-delay 0"));
  const replica = servers.use(await startServer(`replicaof ${HOST} ${primary.port}`));
  await eventually(async () =>
    String(await replica.connection.call(["ROLE"])).includes("connected"),
  );
  const config = `sentinel monitor bare ${HOST} ${primary.port} 2
    sentinel down-after-milliseconds bare ${DOWN_AFTER_MS}
    sentinel failover-timeout bare 30000`;
  const sentinels: Connection[] = [];
  for (let i = 0; i < 3; i++)
    sentinels.push(servers.use(await startServer(config, "--sentinel")).connection);
  for (const sentinel of sentinels)
    await eventually(async () =>
      /other-sentinels,2/.test(String(await sentinel.call(["SENTINEL", "MASTER", "bare"]))),
    );
  const first = sentinels[0] as Connection;
  const locate = async (): Promise<ServerAddress> => {
    const [, port] = (await first.call([
      "SENTINEL",
      "GET-MASTER-ADDR-BY-NAME",
      "bare",
    ])) as string[];
    return { host: HOST, port: Number(port) };
  };
  return await outageMs(locate, async () => {
    const signal = FAULTS[fault];
    if (signal) primary.signal(signal);
    else await first.call(["SENTINEL", "FAILOVER", "bare", "COORDINATED"]);
    await eventually(async () => (await locate()).port === replica.port);
  });
}

/** Clients use the read-write Service, so kube-proxy's delay is part of the figure. */
async function managedOutages(
  rig: Awaited<ReturnType<typeof startValkeyRig>>,
  name: string,
  fields: object,
  rounds: Record<Fault, number>,
) {
  const monitor = { downAfter: `${DOWN_AFTER_MS}ms` };
  const set = await rig.create(ValkeyFailovers, name, { image: VALKEY, monitor, ...fields });
  await set.until();
  const host =
    (await kube.get(Services, { ...set.ref, name: `${name}-rw` }))?.spec?.clusterIP ?? "";
  const target = { host, port: 6379, ...(await set.login()) };
  const results: Record<Fault, number[]> = { handover: [], killed: [], frozen: [] };
  for (const fault of Object.keys(FAULTS) as Fault[]) {
    for (let round = 0; round < rounds[fault]; round++) {
      const [primary, signal] = [await set.primary(), FAULTS[fault]];
      const disturb = async (): Promise<void> => {
        await (signal ? set.crash(primary, signal) : rig.cli("failover", name));
        await eventually(async () => (await set.primary()) !== primary);
      };
      results[fault].push(await outageMs(async () => target, disturb));
      // A new Pod, since a container that is killed again and again is restarted ever later.
      if (signal) await rig.kubectl("delete", "pod", primary, "--grace-period=1");
      await set.untilCurrent();
    }
  }
  await rig.clear();
  return results;
}

/** Against budgets, so that the gate needs no Sentinels. It trips if a step waits for a timeout. */
function gated(policy: string, { handover, killed }: Record<Fault, number[]>): Row[] {
  const row = (name: string, values: number[], ms: number, gate: number) =>
    compare({
      name: `Write outage, ${name}`,
      unit: "ms",
      of: { label: `${policy} policy`, values },
      to: budget(ms, values.length),
      target: { atMost: 1 },
      gate: { atMost: gate },
    });
  return [row("handover", handover, 1000, 4), row("primary killed", killed, DOWN_AFTER_MS, 1)];
}

export const measure: Measure = async ({ gate }) => {
  await using cleanup = new AsyncDisposableStack();
  const rig = cleanup.adopt(await startValkeyRig(), (it) => it.stop());
  if (gate) return gated("davit", await managedOutages(rig, "davit", {}, SHORT));
  const bare: Record<Fault, number[]> = { handover: [], killed: [], frozen: [] };
  for (let round = 0; round < ROUNDS; round++)
    for (const fault of Object.keys(FAULTS) as Fault[]) bare[fault].push(await bareOutage(fault));
  const rows: Row[] = [];
  for (const [policy, fields] of Object.entries({ davit: {}, Sentinel: { sentinel: {} } })) {
    const results = await managedOutages(rig, policy.toLowerCase(), fields, FULL);
    const row = (name: string, fault: Fault) => ({
      name: `Write outage, ${name}`,
      unit: "ms",
      of: { label: `${policy} policy`, values: results[fault] },
      to: { label: "bare Sentinel", values: bare[fault] },
    });
    const target = policy === "davit" ? { atMost: 1 } : undefined;
    rows.push(
      ...gated(policy, results),
      compare(row("handover", "handover")),
      compare({ ...row("primary killed", "killed"), target }),
      compare({ ...row("primary frozen", "frozen"), target }),
    );
  }
  return rows;
};
