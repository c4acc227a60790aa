// Looks at an instance's Pods, and talks to the very processes that it saw.

import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { isPodReady, type Pod } from "../../kube/builtin.ts";
import { messageOf } from "../../lib/errors.ts";
import { REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import { CommandError, type Connection, type ValkeyCommand } from "../protocol/connection.ts";
import { OPERATOR } from "./credentials.ts";
import type { Instance } from "./instance.ts";
import { CONTAINER, ordinalOf, portOf, shardOf, statefulSetName } from "./layout.ts";
import type { Observation, PodFacts, Replies } from "./member.ts";
import { announcedBy, isExposed } from "./services.ts";
import type { Sizes } from "./workloads.ts";

export const OBSERVE_MS = 1500;

/** Every Pod that should exist, and those that still do. */
export function podFacts(instance: Instance, sizes: Sizes, revision: string): PodFacts[] {
  const { world, object } = instance;
  const absent = { running: false, ready: false, terminating: false, outdated: false };
  const facts = new Map<string, PodFacts>();
  for (const [shard, size] of sizes) {
    for (let ordinal = 0; ordinal < size; ordinal++) {
      const pod = `${statefulSetName(object, shard)}-${ordinal}`;
      facts.set(pod, { pod, shard, ordinal, ...absent });
    }
  }
  for (const pod of world.pods.of(object)) {
    const { name } = pod.metadata;
    const shard = shardOf(pod);
    if (shard === undefined) continue;
    const seen = factsOf(instance, pod, shard, revision);
    facts.set(name, { ...seen, terminating: seen.terminating || !facts.has(name) });
  }
  return [...facts.values()].sort((a, b) => a.shard - b.shard || a.ordinal - b.ordinal);
}

export function podIp({ status }: Pod, family: string | undefined): string | undefined {
  return status?.podIPs?.find(({ ip }) => `IPv${isIP(ip)}` === family)?.ip ?? status?.podIP;
}

function factsOf(instance: Instance, pod: Pod, shard: number, revision: string): PodFacts {
  const { metadata, status } = pod;
  const { access } = instance.spec;
  const state = status?.containerStatuses?.find(({ name }) => name === CONTAINER)?.state;
  const host = podIp(pod, access?.ipFamily);
  const service = isExposed(instance) ? instance.world.services.cache.get(metadata) : undefined;
  return {
    pod: metadata.name,
    shard,
    ordinal: ordinalOf(pod),
    uid: metadata.uid,
    nodeName: pod.spec.nodeName,
    nodeIp: status?.hostIP,
    ips: status?.podIPs?.map(({ ip }) => ip),
    phase: status?.phase,
    waitingFor:
      state?.waiting?.reason ??
      status?.conditions?.find(({ type }) => type === "PodScheduled")?.reason,
    internal: host ? { host, port: portOf(instance.object) } : undefined,
    announced: announcedBy(service, pod, access?.host),
    running: state?.running !== undefined,
    ready: isPodReady(pod),
    terminating: metadata.deletionTimestamp !== undefined,
    outdated: metadata.annotations?.[REVISION_ANNOTATION] !== revision,
  };
}

function whyDown({ uid, waitingFor }: PodFacts): string {
  if (!uid) return "it does not exist yet";
  // The two reasons alternate, and each change would be a write.
  const reason = waitingFor?.replace("ErrImagePull", "ImagePullBackOff");
  return reason ? `it is not running (${reason})` : "it is not running";
}

export class Servers {
  readonly #connections = new Map<string, Connection>();

  constructor(
    readonly instance: Instance,
    readonly login: { readonly password: string; readonly tls: ConnectionOptions | undefined },
  ) {}

  observe(facts: readonly PodFacts[]): Promise<Observation[]> {
    const idOf = ({ uid, internal }: PodFacts): string => `${uid}@${internal?.host}`;
    const links = this.instance.world.links.keep(this.instance.id, facts.map(idOf));
    const observeOne = async (pod: PodFacts): Promise<Observation> => {
      const link = links.get(idOf(pod));
      if (!link || !pod.internal) return { ...pod, silence: whyDown(pod) };
      try {
        const target = { ...pod.internal, ...this.login, username: OPERATOR };
        const { connection, replies } = await link.observe(target, async (connection) => ({
          connection,
          replies: await this.#read(connection),
        }));
        this.#connections.set(pod.pod, connection);
        return { ...pod, replies };
      } catch (error) {
        return { ...pod, silence: pod.running ? messageOf(error) : whyDown(pod) };
      }
    };
    return Promise.all(facts.map(observeOne));
  }

  connection(pod: string): Connection {
    const connection = this.#connections.get(pod);
    if (!connection) throw new Error(`${pod} did not answer`);
    return connection;
  }

  /** Throws at the first refusal. */
  change(pod: string, ...commands: ValkeyCommand[]): Promise<unknown[]> {
    this.instance.guard();
    return this.connection(pod).all(commands);
  }

  /** Gives a `CommandError` for each command that was refused. */
  tryChange(pod: string, ...commands: ValkeyCommand[]): Promise<unknown[]> {
    this.instance.guard();
    return this.connection(pod).send(commands);
  }

  async #read(connection: Connection): Promise<Replies> {
    const options = { timeoutMs: OBSERVE_MS };
    const commands: ValkeyCommand[] = [["INFO"], ["ACL", "LIST"]];
    if (this.instance.mode === "cluster") commands.push(["CLUSTER", "NODES"]);
    const [info, acl, nodes] = await connection.all(commands, options);
    const replies = { info, acl, nodes, fingerprint: connection.fingerprint };
    if (nodes === undefined || !/valkey_version:(9|\d\d)\./.test(String(info))) return replies;
    const [migrations] = await connection.send([["CLUSTER", "GETSLOTMIGRATIONS"]], options);
    if (migrations instanceof CommandError) throw migrations;
    return { ...replies, migrations };
  }
}
