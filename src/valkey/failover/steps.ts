// Carries out a failover set's plan.
import { sleep } from "../../lib/backoff.ts";
import { replicationUser } from "../instance/credentials.ts";
import { isAt, isLive, type LiveMember, type Member } from "../instance/member.ts";
import type { Upkeep } from "../instance/upkeep.ts";
import { Connection, type ValkeyCommand } from "../protocol/connection.ts";
import { parseFields } from "../protocol/info.ts";
import type { FailoverStep } from "./plan.ts";
import { publicAddress } from "./sentinel-monitor.ts";

const HANDOVER_MS = 5000;
/** kube-proxy may send a client that reconnects at once back to the old primary. */
const DISCONNECT_AFTER_MS = [0, 150, 1000, 2000];

export async function takeStep(
  upkeep: Upkeep,
  members: readonly Member[],
  step: FailoverStep,
): Promise<unknown> {
  const { servers } = upkeep;
  const find = (name: string) => members.find(({ pod }) => pod === name);
  switch (step.kind) {
    case "promote":
      return servers.change(
        step.pod,
        ["CONFIG", "SET", "replica-priority", 100],
        ["REPLICAOF", "NO", "ONE"],
      );
    case "handover":
      return handOver(upkeep, find(step.from) as LiveMember, find(step.to) as Member);
    case "abort":
      return servers.change(step.pod, ["FAILOVER", "ABORT"]);
    case "restart":
      return upkeep.restart(find(step.pod));
    case "shrink":
      return upkeep.shrink(step.shard, step.size);
  }
}

/** The primary pauses writes, waits for the replica and steps down by itself, even if davit dies. */
async function handOver(upkeep: Upkeep, from: LiveMember, to: Member): Promise<void> {
  const { servers } = upkeep;
  const address = from.server.replicas.find((it) => isAt(to, it));
  if (!address) throw new Error(`${to.pod} is not a replica of ${from.pod}`);
  using replica = await connectAsReplicator(upkeep, to);
  await servers.change(from.pod, [
    "FAILOVER",
    "TO",
    address.host,
    address.port,
    "TIMEOUT",
    HANDOVER_MS,
  ]);
  for (
    const until = performance.now() + HANDOVER_MS * 1.5;
    performance.now() < until;
    await Bun.sleep(5)
  ) {
    // Unasked, a replica reports its offset once a second, and writes would stay paused until then.
    // The command has no reply, so it takes a connection of its own.
    replica?.send([["REPLCONF", "GETACK", "*"]]).catch(() => undefined);
    const info = parseFields(
      String(await servers.connection(from.pod).call(["INFO", "replication"])),
    );
    if (info.get("master_failover_state") !== "no-failover") continue;
    if (info.get("role") === "slave") return;
    break;
  }
  throw new Error(`${to.pod} did not catch up in time`);
}

async function connectAsReplicator(
  { servers, credentials }: Upkeep,
  { internal }: Member,
): Promise<Connection | undefined> {
  const login = { username: replicationUser(0), password: credentials.replication };
  const target = internal && { ...internal, ...servers.login, ...login };
  return target && Connection.open(target).catch(() => undefined);
}

/** Points every other server at the primary. A deposed primary loses what it alone was sent. */
export async function attachReplicas(
  upkeep: Upkeep,
  members: readonly Member[],
  primary: LiveMember,
  viaSentinel: boolean,
): Promise<void> {
  // Sentinels repoint a replica that knows its primary by another address than they do.
  const address = viaSentinel || !primary.internal ? publicAddress(primary) : primary.internal;
  const attach = async (member: LiveMember): Promise<void> => {
    const { pod, server } = member;
    if (!isAt(primary, server.upstream)) {
      await upkeep.servers.change(pod, ["REPLICAOF", address.host, address.port]);
      if (server.role === "primary") disconnectClients(upkeep, pod);
    } else if (server.upstream?.up && member.announced && !isListed(member)) {
      // A replica announces its address only as it connects.
      await upkeep.servers.change(pod, ["CLIENT", "KILL", "TYPE", "master"]);
    }
  };
  const isListed = ({ announced, server }: LiveMember): boolean =>
    !server.tags.some((tag) => tag.startsWith("config:replica-announce-port")) ||
    primary.server.replicas.some(
      ({ host, port }) => host === announced?.host && port === announced.port,
    );
  await Promise.allSettled(
    members
      .filter(isLive)
      .filter(({ pod }) => pod !== primary.pod)
      .map(attach),
  );
}

/** Makes the clients of a former primary connect anew, and so find the new one. */
export function disconnectClients({ servers, instance }: Upkeep, pod: string): void {
  const { leader } = instance.world;
  const kill: ValkeyCommand[] = [
    ["CLIENT", "KILL", "TYPE", "normal"],
    ["CLIENT", "KILL", "TYPE", "pubsub"],
  ];
  const disconnect = async (): Promise<void> => {
    for (const ms of DISCONNECT_AFTER_MS) {
      await sleep(ms, leader.signal);
      const [role] = (await servers.connection(pod).call(["ROLE"])) as string[];
      if (role !== "slave") return;
      leader.assertLeading();
      await servers.connection(pod).send(kill);
    }
  };
  // If the server has gone, so have its clients.
  disconnect().catch(() => undefined);
}
