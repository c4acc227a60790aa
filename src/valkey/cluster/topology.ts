// What the views of all the nodes add up to.

import type { Peer } from "../protocol/cluster-nodes.ts";
import type { ClusterView, LiveMember, Member } from "../servers/member.ts";
import { countSlots, formatRanges, SlotSet } from "../slots/slot-set.ts";

export type ClusterNode = LiveMember & ClusterView & { readonly id: string };

export interface Shard {
  readonly index: number;
  readonly members: readonly Member[];
  readonly nodes: readonly ClusterNode[];
  /** The node that holds its slots or, while it has none, the one that is to get them. */
  readonly primary: ClusterNode | undefined;
  /** What its nodes claim for themselves. */
  readonly slots: SlotSet;
}

export interface ClusterTopology {
  readonly members: readonly Member[];
  /** The members that answered. */
  readonly nodes: readonly ClusterNode[];
  readonly byId: ReadonlyMap<string, ClusterNode>;
  /** By index, with no gaps. */
  readonly shards: readonly Shard[];
  /** The ids that a node lists and none has, each with the slots that no node has taken from it. */
  readonly absent: ReadonlyMap<string, SlotSet>;
  /** The slots that no view gives to anyone. */
  readonly unowned: SlotSet;
  /** All nodes know each other and agree on every slot, under epochs that differ. */
  readonly agreed: boolean;
}

export const isPrimary = (node: ClusterNode): boolean => node.server.role === "primary";
export const hasSlots = (node: ClusterNode): boolean => node.myself.slots.length > 0;

export function peerOf(viewer: ClusterNode, id: string): Peer | undefined {
  return viewer.peers.find((peer) => peer.id === id);
}

export function topologyOf(members: readonly Member[], wantedShards: number): ClusterTopology {
  const nodes = members.flatMap(({ server, ...member }): ClusterNode[] =>
    server?.cluster ? [{ ...member, server, ...server.cluster, id: server.cluster.myself.id }] : [],
  );
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const count = Math.max(wantedShards, ...members.map(({ shard }) => shard + 1));
  const claimed = SlotSet.of(nodes.flatMap(({ myself }) => myself.slots));
  const listed = nodes.flatMap(({ peers }) => peers.filter((p) => !p.flags.includes("handshake")));
  const absent = new Map<string, SlotSet>();
  for (const [id, entries] of Map.groupBy(listed, (peer) => peer.id)) {
    if (!byId.has(id)) absent.set(id, SlotSet.of(entries.flatMap((p) => p.slots)).minus(claimed));
  }
  return {
    members,
    nodes,
    byId,
    absent,
    shards: Array.from({ length: count }, (_, index) => shardOf(index, members, nodes)),
    unowned: SlotSet.all().minus(SlotSet.of(listed.flatMap(({ slots }) => slots))),
    agreed: isAgreed(nodes),
  };
}

function shardOf(index: number, members: readonly Member[], all: readonly ClusterNode[]): Shard {
  const nodes = all.filter(({ shard }) => shard === index);
  const weight = (node: ClusterNode): number[] => [
    Number(hasSlots(node)),
    hasSlots(node) ? node.myself.epoch : 0,
    node.server.keys,
    Number(!node.terminating),
    nodes.filter(({ myself }) => myself.primaryId === node.id).length,
    -node.ordinal,
  ];
  const [primary] = nodes.filter(isPrimary).sort((a, b) => {
    const [left, right] = [weight(a), weight(b)];
    return right.map((value, i) => value - (left[i] ?? 0)).find(Boolean) ?? 0;
  });
  return {
    index,
    members: members.filter(({ shard }) => shard === index),
    nodes,
    primary,
    slots: SlotSet.of(nodes.flatMap(({ myself }) => myself.slots)),
  };
}

function isAgreed(nodes: readonly ClusterNode[]): boolean {
  const layouts = nodes.map(({ peers }) =>
    peers
      .filter(({ slots }) => countSlots(slots) > 0)
      .map(({ id, slots }) => `${id} ${formatRanges(slots)}`)
      .sort()
      .join(),
  );
  const epochs = nodes.filter(hasSlots).map(({ myself }) => myself.epoch);
  const knowsAll = ({ peers }: ClusterNode): boolean => {
    const roles = new Map(peers.map((peer) => [peer.id, peer.primaryId ?? "-"]));
    return nodes.every(({ id, myself }) => roles.get(id) === (myself.primaryId ?? "-"));
  };
  return (
    new Set(layouts).size === 1 && new Set(epochs).size === epochs.length && nodes.every(knowsAll)
  );
}
