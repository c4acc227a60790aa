// One Pod and its server, as plain data.
import type { StartObstacle } from "../../kube/pod-status.ts";
import type { Address } from "../../lib/address.ts";
import { messageOf } from "../../lib/errors.ts";
import { isMyself, type Peer, parseClusterNodes } from "../protocol/cluster-nodes.ts";
import { parseFields, parseInfo, type ServerInfo } from "../protocol/info.ts";
import { type AclUser, parseAclList, parseRecords, type ReplyFields } from "../protocol/replies.ts";

/**
 * A user that cannot log in. Its key patterns are tags that say which Pod a server is in and what
 * it has been given, so davit need remember nothing, and a restart resets them with the rest.
 */
export const STATE_USER = "davit-state";

export interface Announced extends Address {
  readonly busPort: number | undefined;
}

/** What Kubernetes says. A Pod that should exist and does not has no `uid`. */
export interface PodFacts {
  readonly pod: string;
  readonly shard: number;
  readonly ordinal: number;
  readonly uid?: string | undefined;
  readonly nodeName?: string | undefined;
  readonly nodeIp?: string | undefined;
  readonly ips?: readonly string[] | undefined;
  readonly phase?: string | undefined;
  /** Why its server's container is not running. */
  readonly obstacle?: Pick<StartObstacle, "cause" | "reason"> | undefined;
  /** How its server's container last ended. */
  readonly exitCode?: number | undefined;
  /** Where davit and the other servers reach it. */
  readonly internal?: Address | undefined;
  /** Where clients outside the Pod network reach it. */
  readonly announced?: Announced | undefined;
  readonly running: boolean;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** It needs a restart to match the spec. */
  readonly outdated: boolean;
  /** Its claim has been deleted, so the volume goes when the Pod does. */
  readonly isLosingVolume?: boolean;
  /** When its volume became the primary's, if it was that as an earlier set was deleted. */
  readonly wasPrimarySince?: number | undefined;
  /** In bytes. */
  readonly memoryLimit?: number | undefined;
}

export interface Replies {
  readonly info: unknown;
  readonly acl: unknown;
  readonly nodes?: unknown;
  readonly state?: unknown;
  readonly migrations?: unknown;
  readonly fingerprint?: string | undefined;
}

export interface Observation extends PodFacts {
  readonly replies?: Replies;
  readonly silence?: string;
}

export interface ClusterView {
  readonly myself: Peer;
  peers: readonly Peer[];
  /** It answers CLUSTERDOWN, as a primary does for up to 5 s after it first sees a majority. */
  readonly isDown: boolean;
  /** An atomic migration is running. */
  readonly migrating: boolean;
  /** Its latest exports, if they failed: to which node id, how many in a row, and why the last did. */
  readonly failedMoves?: { to: string; count: number; message: string } | undefined;
}

export interface Server extends ServerInfo {
  readonly tags: readonly string[];
  readonly users: readonly AclUser[];
  readonly fingerprint?: string | undefined;
  readonly cluster?: ClusterView | undefined;
}

/** With no `server`, nothing is known of what the Pod holds, and `silence` says why. */
export interface Member extends PodFacts {
  readonly server?: Server | undefined;
  readonly silence?: string | undefined;
}

export type LiveMember = Member & { readonly server: Server };

export function isLive(member: Member | undefined): member is LiveMember {
  return member?.server !== undefined;
}

/** A cluster's primary with neither slots nor keys. */
export function isEmptyPrimary({ server }: Member): boolean {
  return (
    server?.role === "primary" && server.keys === 0 && server.cluster?.myself.slots.length === 0
  );
}

/** It is alive, and in a script or function that has run for longer than `busy-reply-threshold`. */
export function isBusy({ silence }: Member): boolean {
  return silence?.startsWith("BUSY ") ?? false;
}

export function isAt(member: Member, address: Address | undefined): boolean {
  return [member.internal, member.announced].some(
    (own) => own && own.host === address?.host && own.port === address.port,
  );
}

export function tagValues(server: Server, prefix: string): string[] {
  return server.tags
    .filter((tag) => tag.startsWith(`${prefix}:`))
    .map((tag) => tag.slice(prefix.length + 1));
}

export function readObservation({ replies, ...facts }: Observation): Member {
  if (!replies) return facts;
  try {
    const server = readReplies(replies);
    // Pod IPs are reused, and a sibling has the same password.
    if (!server.tags.includes(`pod:${facts.uid}`)) throw new Error("another Pod has its address");
    return {
      ...facts,
      server,
      outdated: facts.outdated || tagValues(server, "restart").length > 0,
    };
  } catch (error) {
    return { ...facts, silence: messageOf(error) };
  }
}

function readReplies({ info, acl, nodes, state, migrations, fingerprint }: Replies): Server {
  const users = parseAclList(acl);
  const rules = users.find(({ name }) => name === STATE_USER)?.rules ?? [];
  return {
    ...parseInfo(String(info)),
    tags: rules.filter((rule) => rule.startsWith("~")).map((rule) => rule.slice(1)),
    users: users.filter(({ name }) => name !== STATE_USER),
    fingerprint,
    cluster:
      nodes === undefined ? undefined : readCluster(String(nodes), String(state), migrations),
  };
}

function readCluster(nodes: string, state: string, migrations: unknown): ClusterView {
  const peers = parseClusterNodes(nodes);
  const jobs = parseRecords(migrations ?? []);
  return {
    myself: peers.find(isMyself) as Peer,
    peers,
    isDown: parseFields(state).get("cluster_state") !== "ok",
    migrating: jobs.some(({ state = "" }) => !["success", "failed", "cancelled"].includes(state)),
    failedMoves: failedMovesIn(jobs),
  };
}

/** The jobs are listed newest first. */
function failedMovesIn(jobs: readonly ReplyFields[]): ClusterView["failedMoves"] {
  const exports = jobs.filter(({ operation }) => operation === "EXPORT");
  const { target_node: to = "", message = "" } = exports[0] ?? {};
  const other = exports.findIndex((job) => job.state !== "failed" || job.target_node !== to);
  const count = other < 0 ? exports.length : other;
  return count > 0 ? { to, count, message } : undefined;
}
