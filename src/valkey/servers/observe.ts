// The first step of every pass: what the Pods and their servers are now.
//
// It uses the passwords and the certificate that the servers were last given, from the Secret
// `<name>-files`. So nothing that the user or another controller can break, such as a missing
// Secret or a bad image, stands between a failure and its failover.

import { isIP } from "node:net";
import type { Pod } from "../../kube/builtin.ts";
import { containerStatus, isPodReady, startObstacles } from "../../kube/pod-status.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { messageOf } from "../../lib/errors.ts";
import { REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import { resolveCredentials, storedPasswords } from "../config/credentials.ts";
import type { Instance } from "../instance/instance.ts";
import { checkNameIsFree } from "../instance/instance.ts";
import type { InstanceObject } from "../instance/layout.ts";
import {
  CONTAINER,
  claimNameOf,
  ordinalOf,
  portOf,
  shardOf,
  statefulSetName,
} from "../instance/layout.ts";
import { resolveTls, storedTls } from "../tls/material.ts";
import { podRevisionOf } from "../workloads/pod-template.ts";
import { announcedBy, hasPodServices } from "../workloads/services.ts";
import type { Sizes } from "../workloads/stateful-sets.ts";
import { PRIMARY_SINCE_ANNOTATION } from "../workloads/volumes.ts";
import type { ServerLinks } from "./links.ts";
import type { Member, Observation, PodFacts } from "./member.ts";
import { Servers } from "./servers.ts";

export async function observe(
  instance: Instance,
  links: ServerLinks,
  sizes: Sizes,
): Promise<{ servers: Servers; observations: Observation[] }> {
  checkNameIsFree(instance);
  const files = await instance.readSecret("files");
  // Before the files are first written, or after they were deleted, there is only the long way.
  const passwords = storedPasswords(files) ?? (await resolveCredentials(instance, files));
  const tls = storedTls(files) ?? (await resolveTls(instance, files)).tls;
  const servers = new Servers({ passwords, tls }, instance.guard);
  const facts = podFacts(instance, sizes);
  const idOf = ({ uid, internal }: PodFacts): string => `${uid}@${internal?.host}`;
  const kept = links.keep(instance.id, facts.map(idOf));
  const observeOne = async (pod: PodFacts): Promise<Observation> => {
    const link = kept.get(idOf(pod));
    if (!link || !pod.internal) return { ...pod, silence: whyDown(pod) };
    try {
      return { ...pod, replies: await servers.read(pod.pod, pod.internal, link, instance.mode) };
    } catch (error) {
      return { ...pod, silence: pod.running ? messageOf(error) : whyDown(pod) };
    }
  };
  return { servers, observations: await Promise.all(facts.map(observeOne)) };
}

/** Every Pod that should exist, and those that still do. */
function podFacts(instance: Instance, sizes: Sizes): PodFacts[] {
  const { caches, object } = instance;
  const revision = podRevisionOf(object, instance.image);
  const absent = { running: false, ready: false, terminating: false, outdated: false };
  const facts = new Map<string, PodFacts>();
  for (const [shard, size] of sizes) {
    for (let ordinal = 0; ordinal < size; ordinal++) {
      const pod = `${statefulSetName(object, shard)}-${ordinal}`;
      facts.set(pod, { pod, shard, ordinal, ...absent });
    }
  }
  for (const pod of caches.pods.of(object)) {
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
  const [obstacle] = startObstacles(pod).filter(
    ({ container }) => (container?.name ?? CONTAINER) === CONTAINER,
  );
  const host = podIp(pod, access?.ipFamily);
  const service = hasPodServices(instance)
    ? instance.caches.services.cache.get(metadata)
    : undefined;
  const claim = instance.caches.volumeClaims.cache.get(instance.ref(claimNameOf(metadata.name)));
  const isLosingVolume = !!instance.spec.storage && !!claim?.metadata.deletionTimestamp;
  const limits = pod.spec.containers.find(({ name }) => name === CONTAINER)?.resources?.limits;
  const { state, lastState } = containerStatus(pod, CONTAINER) ?? {};
  return {
    pod: metadata.name,
    shard,
    ordinal: ordinalOf(pod),
    uid: metadata.uid,
    nodeName: pod.spec.nodeName,
    nodeIp: status?.hostIP,
    ips: status?.podIPs?.map(({ ip }) => ip),
    phase: status?.phase,
    obstacle: obstacle && { cause: obstacle.cause, reason: obstacle.reason },
    internal: host ? { host, port: portOf(instance.object) } : undefined,
    announced: announcedBy(service, pod, access?.host),
    exitCode: (state?.terminated ?? lastState?.terminated)?.exitCode,
    running: state?.running !== undefined,
    ready: isPodReady(pod),
    terminating: metadata.deletionTimestamp !== undefined,
    outdated: isLosingVolume || metadata.annotations?.[REVISION_ANNOTATION] !== revision,
    isLosingVolume,
    wasPrimarySince: Number(claim?.metadata.annotations?.[PRIMARY_SINCE_ANNOTATION]) || undefined,
    memoryLimit: parseQuantity(limits?.memory ?? 0) || undefined,
  };
}

function whyDown({ uid, obstacle }: PodFacts): string {
  if (!uid) return "it does not exist yet";
  return obstacle ? `it is not running (${obstacle.reason})` : "it is not running";
}

/** An instance as one pass has seen it. */
export interface Snapshot<T extends InstanceObject = InstanceObject> {
  readonly instance: Instance<T>;
  readonly servers: Servers;
  readonly members: readonly Member[];
}
