// Where an instance's data is, for as long as it stays there. Backups and restores start from this.

import { type Health, reconciling } from "../../runtime/controller/conditions.ts";
import type { Checked } from "../../runtime/controller/outcomes.ts";
import { topologyOf } from "../cluster/topology.ts";
import type { PrimaryRecord } from "../failover/kind.ts";
import { isAt, isLive, type LiveMember, type Member } from "../servers/member.ts";
import { formatRanges, SLOT_COUNT, type SlotRange } from "../slots/slot-set.ts";
import { mayNotFork } from "../steps/rollout.ts";

export interface DataShard {
  readonly primary: LiveMember;
  /** In sync, with the one that is furthest first. */
  readonly replicas: readonly LiveMember[];
  /** Undefined outside a cluster. */
  readonly slots: readonly SlotRange[] | undefined;
}

export function shardsOfCluster(members: readonly Member[]): Checked<DataShard[]> {
  const { nodes, shards, agreed } = topologyOf(members, 0);
  if (nodes.some(({ migrating, myself }) => migrating || myself.open.length > 0))
    return { problem: waiting("Slots are moving.") };
  const found = shards.flatMap(({ primary, slots, nodes: own }) => {
    if (!primary || slots.size === 0) return [];
    const following = own.filter(({ myself }) => myself.primaryId === primary.id);
    return [
      { primary, replicas: inSync(following), slots: primary.myself.slots, size: slots.size },
    ];
  });
  if (found.reduce((sum, { size }) => sum + size, 0) !== SLOT_COUNT)
    return { problem: waiting("Some slots have no primary that answers.") };
  return agreed ? { value: found } : { problem: waiting("The nodes do not agree on the slots.") };
}

export function shardsOfFailover(
  members: readonly Member[],
  record: PrimaryRecord | undefined,
): Checked<DataShard[]> {
  const primary = members.find(({ pod }) => pod === record?.pod);
  if (!isLive(primary) || primary.server.role !== "primary" || record?.next)
    return { problem: waiting("There is no primary that answers.") };
  const following = members.filter(isLive).filter(({ server }) => isAt(primary, server.upstream));
  return { value: [{ primary, replicas: inSync(following), slots: undefined }] };
}

function inSync(following: readonly LiveMember[]): LiveMember[] {
  return following
    .filter(({ server, terminating }) => server.upstream?.up && !terminating)
    .sort((a, b) => b.server.offset - a.server.offset);
}

function waiting(message: string): Health {
  return reconciling("WaitingForInstance", message);
}

/** A slot that moved away and back leaves a higher epoch, and a server that restarted a new run id. */
export function isUnmoved(before: readonly DataShard[], after: readonly DataShard[] = []): boolean {
  const describe = (shards: readonly DataShard[]): string =>
    shards
      .map(({ primary: { server }, slots = [] }) =>
        [server.runId, server.cluster?.myself.epoch, formatRanges(slots)].join(" "),
      )
      .join();
  return describe(before) === describe(after);
}

/** The server to read a shard from. Undefined if that would put its only copy at risk. */
export function sourceOf({ primary, replicas }: DataShard, durable: boolean) {
  return replicas[0] ?? (durable || !mayNotFork(primary) ? primary : undefined);
}
