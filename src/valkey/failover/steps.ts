// Carries out a failover set's plan.

import { replicationUser } from "../config/credentials.ts";
import { Connection, type ValkeyCommand } from "../protocol/connection.ts";
import { parseFields } from "../protocol/info.ts";
import { isAt, isLive, type LiveMember, type Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import type { Servers } from "../servers/servers.ts";
import { holdWritesForSync } from "../steps/fork.ts";
import type { FailoverStep } from "./plan.ts";
import { publicAddress } from "./sentinel-monitor.ts";

const HANDOVER_MS = 5000;
/** kube-proxy may send a client that reconnects at once back to the old primary. */
const DISCONNECT_AFTER_MS = [0, 150, 1000, 2000];

export type RoleChange = Exclude<FailoverStep, { kind: "restart" | "shrink" }>;

export async function changeRoles(
  { servers, members }: Snapshot,
  step: RoleChange,
): Promise<unknown> {
  const find = (name: string) => members.find(({ pod }) => pod === name);
  switch (step.kind) {
    case "promote":
      return servers.change(
        step.pod,
        ["CONFIG", "SET", "replica-priority", 100],
        ["REPLICAOF", "NO", "ONE"],
      );
    case "handover":
      return handOver(servers, find(step.from) as LiveMember, find(step.to) as Member);
    case "abort":
      return servers.change(step.pod, ["FAILOVER", "ABORT"]);
  }
}

/** The primary pauses writes, waits for the replica and steps down by itself, even if davit dies. */
async function handOver(servers: Servers, from: LiveMember, to: Member): Promise<void> {
  const address = from.server.replicas.find((it) => isAt(to, it));
  if (!address) throw new Error(`${to.pod} is not a replica of ${from.pod}`);
  using replica = await connectAsReplicator(servers, to);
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
  servers: Servers,
  { internal }: Member,
): Promise<Connection | undefined> {
  const target =
    internal &&
    servers.addressOf(internal, replicationUser(0), servers.login.passwords.replication);
  return target && Connection.open(target).catch(() => undefined);
}

/** Points every other server at the primary. A deposed primary loses what it alone was sent. */
export async function attachReplicas(
  snapshot: Snapshot,
  primary: LiveMember,
  viaSentinel: boolean,
): Promise<void> {
  const { instance, servers, members } = snapshot;
  // Sentinels repoint a replica that knows its primary by another address than they do.
  const address = viaSentinel || !primary.internal ? publicAddress(primary) : primary.internal;
  const attach = async (member: LiveMember): Promise<void> => {
    const { pod, server } = member;
    if (!isAt(primary, server.upstream)) {
      await holdWritesForSync(snapshot, primary);
      await servers.change(pod, ["REPLICAOF", address.host, address.port]);
      if (server.role === "primary") disconnectClients(snapshot, pod);
    } else if (server.upstream?.up && member.announced && !isListed(member)) {
      // A replica announces its address only as it connects.
      await servers.change(pod, ["CLIENT", "KILL", "TYPE", "master"]);
    }
  };
  const isListed = ({ announced, server }: LiveMember): boolean =>
    !server.tags.some((tag) => tag.startsWith("config:replica-announce-port")) ||
    primary.server.replicas.some(
      ({ host, port }) => host === announced?.host && port === announced.port,
    );
  await Promise.all(
    members
      .filter(isLive)
      .filter(({ pod }) => pod !== primary.pod)
      .map((member) =>
        attach(member).catch((err: unknown) =>
          instance.pass.log.warn(
            { err, pod: member.pod },
            "A server could not be made to follow the primary",
          ),
        ),
      ),
  );
}

/** Makes the clients of a former primary connect anew, and so find the new one. */
export function disconnectClients({ servers, instance }: Snapshot, pod: string): void {
  const { leader } = instance.context;
  const kill: ValkeyCommand[] = [
    ["CLIENT", "KILL", "TYPE", "normal"],
    ["CLIENT", "KILL", "TYPE", "pubsub"],
  ];
  const disconnect = async (): Promise<void> => {
    for (const ms of DISCONNECT_AFTER_MS) {
      await leader.clock.sleep(ms, leader.signal);
      if (await servers.connection(pod).isPrimary()) return;
      leader.assertLeading();
      await servers.connection(pod).send(kill);
    }
  };
  // If the server has gone, so have its clients.
  disconnect().catch(() => undefined);
}
