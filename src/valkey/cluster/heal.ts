// The steps that make a cluster whole: addresses, failed primaries, replicas and ghosts. A ghost is
// a node id that peers still list and that no Pod can have.
//
// A node that does not answer may be gone, or only cut off with the newest data. So a step that
// forgets a node or discards keys first asks which silent Pods could be that node, and waits if
// there is one.

import { reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { REQUESTS } from "../fields.ts";
import { isSuspected, type Peer } from "../protocol/cluster-nodes.ts";
import type { Member } from "../servers/member.ts";
import { formatRanges, type SlotSet } from "../slots/slot-set.ts";
import type { ClusterDecision, ClusterInput, Meeting } from "./step.ts";
import {
  type ClusterNode,
  type ClusterTopology,
  hasSlots,
  isPrimary,
  peerOf,
  type Shard,
} from "./topology.ts";

const MAX_MEETINGS = 256;

/** MEET both joins a new node and corrects an address. It changes nothing else. */
export function meetings({ nodes }: ClusterTopology): Meeting[] {
  const staying = nodes.filter(({ terminating }) => !terminating);
  const isInTouch = (peer: Peer | undefined, { internal, announced }: ClusterNode): boolean =>
    peer?.connected === true &&
    !isSuspected(peer) &&
    (peer.host === internal?.host || peer.host === announced?.host);
  const found: Meeting[] = [];
  for (const from of staying) {
    const peers = new Map(from.peers.map((peer) => [peer.id, peer]));
    for (const to of staying) {
      if (to !== from && !isInTouch(peers.get(to.id), to))
        found.push({ from: from.pod, to: to.pod });
    }
    if (found.length >= MAX_MEETINGS) break;
  }
  return found;
}

/** The silent Pods that may be the node with this id. If there is none, that node is gone. */
function mayBe(id: string, { members, nodes }: ClusterTopology, input: ClusterInput): Member[] {
  const silent = members.filter(({ server }) => !server);
  const known = silent.filter(({ pod }) => input.lastIds[pod] === id);
  const shard = nodes.find(({ myself }) => myself.primaryId === id)?.shard;
  if (known.length > 0) return known;
  return silent.filter(
    (m) => !input.lastIds[m.pod] && (input.durable || m.running) && m.shard === (shard ?? m.shard),
  );
}

export function dataLost(slots: SlotSet): ClusterDecision {
  const message = `No server has the data of slots ${formatRanges(slots.ranges())}. Restore their volumes, or serve them empty with the annotation ${REQUESTS.acceptDataLoss}=true.`;
  return { health: stalled("DataLost", message) };
}

/** One decision for each absent primary that had slots, or has left keys on a replica. */
export function replaceFailed(topology: ClusterTopology, input: ClusterInput): ClusterDecision[] {
  return [...topology.absent].flatMap(([id, slots]) => {
    const replicas = topology.nodes.filter(({ myself }) => myself.primaryId === id);
    // With no slots, it may still have been importing its first.
    const holdsImports = replicas.some(
      ({ server, shard }) => server.keys > 0 && topology.shards[shard]?.slots.size === 0,
    );
    if (slots.size === 0 && !holdsImports) return [];
    return [replacePrimary({ id, slots, replicas }, topology, input)];
  });
}

function replacePrimary(
  { id, slots, replicas }: { id: string; slots: SlotSet; replicas: ClusterNode[] },
  topology: ClusterTopology,
  input: ClusterInput,
): ClusterDecision {
  const suspects = mayBe(id, topology, input);
  const isWarm = ({ server }: ClusterNode): number => Number(server.upstream?.hasSynced);
  const [best] = replicas
    .filter((node) => isWarm(node) || node.server.keys > 0)
    .sort(
      (a, b) =>
        isWarm(b) - isWarm(a) || b.server.offset - a.server.offset || b.server.keys - a.server.keys,
    );
  const absentOwners = [...topology.absent.values()].filter(({ size }) => size > 0).length;
  const canElect = slots.size > 0 && topology.nodes.filter(hasSlots).length > absentOwners;
  const promote = ({ pod }: ClusterNode): ClusterDecision => ({
    health: reconciling("FailingOver", `Promoting ${pod}, whose primary is gone.`),
    step: { kind: "promote", pod, mode: canElect ? "FORCE" : "TAKEOVER" },
  });

  if (suspects.length > 0) {
    // With no majority there is no election. It takes davit, the peers and Kubernetes all to miss it.
    const views = topology.nodes.flatMap((node) => peerOf(node, id) ?? []);
    const isDown = suspects.every(({ ready }) => !ready) && views.every(isSuspected);
    if (best && isWarm(best) && isDown && !canElect) return promote(best);
    return waitFor(suspects, "a primary");
  }
  // A Pod that was deleted by force may still be running.
  if (best?.server.upstream?.up && !topology.nodes.some((n) => suspectedBy(n, id)))
    return { health: reconciling("FailingOver", `Waiting for ${best.pod} to miss its primary.`) };
  if (best) return promote(best);

  const silent = topology.members.filter((m) => !m.server && (input.durable || m.running));
  const unheard = silent.filter(({ shard }) => topology.shards[shard]?.slots.size === 0);
  if (unheard.length > 0) return waitFor(unheard, "the last copy of some slots");
  // A cluster on retained volumes has data before it is seen to have formed.
  const hadData = input.formed || topology.nodes.some(({ server }) => server.keys > 0);
  if (hadData && !input.acceptDataLoss) return dataLost(slots);
  const health = reconciling("GivingUpData", "Forgetting a primary whose data is lost.");
  const [empty] = replicas;
  return { health, step: empty ? { kind: "reset", pod: empty.pod } : forget(id, topology) };
}

function suspectedBy(viewer: ClusterNode, id: string): boolean {
  const peer = peerOf(viewer, id);
  return peer !== undefined && isSuspected(peer);
}

function waitFor([member]: readonly Member[], what: string): ClusterDecision {
  const message = `${member?.pod} may be ${what}, and does not answer: ${member?.silence}.`;
  return { health: reconciling("WaitingForPod", message) };
}

function forget(id: string, { nodes }: ClusterTopology) {
  const pods = nodes.filter((node) => peerOf(node, id)).map(({ pod }) => pod);
  return { kind: "forget", id, pods } as const;
}

/** REPLICATE discards what a node holds, so each case in which that could matter is passed over. */
export function attachReplica(
  shard: Shard,
  topology: ClusterTopology,
  input: ClusterInput,
): ClusterDecision | undefined {
  const { primary, nodes, index, members } = shard;
  if (index >= input.shards && shard.slots.size === 0) return undefined;
  if (!primary) {
    // An older server that gives away its last slot becomes a replica of the receiver.
    const stray = nodes.find(
      ({ myself }) => topology.byId.get(myself.primaryId ?? "")?.myself.slots.length,
    );
    const health = reconciling("Joining", `Shard ${index} needs a primary.`);
    return stray && nodes.length === members.length
      ? { health, step: { kind: "reset", pod: stray.pod } }
      : undefined;
  }
  const mayHaveAnother = members.some((m) => !m.server && input.lastIds[m.pod]);
  if (primary.terminating || (!hasSlots(primary) && mayHaveAnother)) return undefined;
  const isSpare = (node: ClusterNode): boolean => {
    if (isPrimary(node)) return !hasSlots(node) && node.server.keys === 0;
    const followed = node.myself.primaryId ?? "";
    if (followed === primary.id || topology.absent.get(followed)?.size) return false;
    return hasSlots(primary) || node.server.keys === 0 || topology.byId.has(followed);
  };
  const knowsPrimary = (node: ClusterNode) => peerOf(node, primary.id)?.flags.includes("master");
  const spare = nodes.find((n) => n !== primary && !n.terminating && isSpare(n) && knowsPrimary(n));
  return (
    spare && {
      health: reconciling("Joining", `Making ${spare.pod} a replica of ${primary.pod}.`),
      step: { kind: "replicate", pod: spare.pod, primary: primary.pod },
    }
  );
}

export function forgetGhost(
  topology: ClusterTopology,
  input: ClusterInput,
): ClusterDecision | undefined {
  const isGhost = (id: string): boolean =>
    mayBe(id, topology, input).length === 0 &&
    topology.nodes.every((node) => node.myself.primaryId !== id && !peerOf(node, id)?.slots.length);
  const id = [...topology.absent.keys()].find(isGhost);
  if (id === undefined) return undefined;
  return {
    health: reconciling("Forgetting", "Forgetting a node that is gone."),
    step: forget(id, topology),
  };
}
