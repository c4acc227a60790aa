// The Services of an instance, and the addresses that its Pods have outside the Pod network.

import { isIP } from "node:net";
import { type Pod, type Service, Services } from "../../kube/builtin.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { problemOf } from "../../runtime/controller/outcomes.ts";
import type { Settings } from "../config/settings.ts";
import type { ValkeyFailover } from "../failover/kind.ts";
import type { InstanceSpec } from "../fields.ts";
import type { Instance } from "../instance/instance.ts";
import {
  BUS_PORT,
  headlessName,
  POD_NAME_LABEL,
  portOf,
  SHARD_LABEL,
  serverSelector,
  shardSelector,
} from "../instance/layout.ts";
import { compareVersions } from "../protocol/info.ts";
import type { Announced, PodFacts } from "../servers/member.ts";

const PER_POD_LABEL = "davit.dev/pod";

/** Whether each Pod has a Service, and announces that in place of its own IP. */
export function hasPodServices({ spec, mode, object }: Instance): boolean {
  if (!isInternal(spec)) return true;
  return mode !== "sentinel" && (spec.access?.podServices ?? object.status?.podServices ?? false);
}

function isInternal({ access }: InstanceSpec): boolean {
  return (access?.type ?? "ClusterIP") === "ClusterIP";
}

function hasSentinels(spec: InstanceSpec): boolean {
  const { sentinel, sentinelRef, externalSentinels } = spec as ValkeyFailover["spec"];
  return Boolean(sentinel || sentinelRef || externalSentinels);
}

/**
 * Redirects and Sentinels give out IPs, which a client checks against the certificate. A Pod's
 * changes with each restart, and a Service's does not. An instance that has run keeps what it gave.
 */
export async function choosePodServices(instance: Instance): Promise<void> {
  const { spec, mode, caches, object } = instance;
  const isIssued = spec.tls !== undefined && !spec.tls.secretName;
  const isNew = caches.statefulSets.of(object).length === 0 && !object.status?.version;
  if (isNew && isIssued && (mode === "cluster" || hasSentinels(spec)))
    await instance.record({ podServices: true });
}

/** By Pod, the cluster IP that it announces. */
export function stableAddresses(instance: Instance): [pod: string, ip: string][] {
  if (!isInternal(instance.spec) || !hasPodServices(instance)) return [];
  return instance.caches.services
    .of(instance.object)
    .flatMap(({ metadata, spec }): [string, string][] =>
      metadata.labels?.[PER_POD_LABEL] && spec?.clusterIP ? [[metadata.name, spec.clusterIP]] : [],
    )
    .sort();
}

function serviceSpec({ object, spec }: Instance, selector: Record<string, string>) {
  const family = spec.access?.ipFamily;
  const port = portOf(object);
  return {
    selector: { ...serverSelector(object), ...selector },
    ipFamilies: family && [family],
    ports: [{ name: "valkey", port, targetPort: port }],
  };
}

export async function applyHeadlessService(instance: Instance, shard: number): Promise<void> {
  const { object, caches } = instance;
  await instance.apply(caches.services.cache, {
    metadata: instance.meta(headlessName(object, shard), {
      labels: { [SHARD_LABEL]: String(shard) },
    }),
    spec: {
      ...serviceSpec(instance, shardSelector(object, shard)),
      clusterIP: "None",
      publishNotReadyAddresses: true,
    },
  });
}

export function applyClientService(
  instance: Instance,
  name: string,
  selector: Record<string, string> = {},
): Promise<Health | undefined> {
  const { type = "ClusterIP", annotations } = instance.spec.access ?? {};
  const metadata = instance.meta(name, { annotations });
  const spec = { ...serviceSpec(instance, selector), type };
  return problemOf(() => instance.apply(instance.caches.services.cache, { metadata, spec }));
}

export async function applyPodServices(
  instance: Instance,
  members: readonly PodFacts[],
): Promise<void> {
  const { caches, object, spec, mode, pass } = instance;
  const pods = hasPodServices(instance) ? members.map(({ pod }) => pod) : [];
  for (const pod of pods) {
    const base = serviceSpec(instance, { [POD_NAME_LABEL]: pod });
    const bus = mode === "cluster" ? [{ name: "bus", port: BUS_PORT, targetPort: BUS_PORT }] : [];
    const needsBus = compareVersions(object.status?.version ?? "9.0", "9.0") < 0;
    await instance.apply(caches.services.cache, {
      metadata: instance.meta(pod, {
        labels: { [PER_POD_LABEL]: pod },
        annotations: spec.access?.annotations,
      }),
      spec: {
        ...base,
        type: spec.access?.type,
        ports: [...base.ports, ...(needsBus ? bus : [])],
        publishNotReadyAddresses: true,
      },
    });
  }
  for (const service of caches.services.of(object)) {
    const pod = service.metadata.labels?.[PER_POD_LABEL];
    if (pod && !pods.includes(pod)) await pass.kube.delete(Services, service);
  }
}

/** Undefined until the Service has its address. */
export function announcedBy(
  service: Service | undefined,
  pod: Pod,
  host: string | undefined,
): Announced | undefined {
  const { type, clusterIP, ports = [], ipFamilies = [] } = service?.spec ?? {};
  const ingress = service?.status?.loadBalancer?.ingress?.[0];
  const nodeIps = pod.status?.hostIPs?.map(({ ip }) => ip) ?? [];
  const nodeIp = nodeIps.find((ip) => `IPv${isIP(ip)}` === ipFamilies[0]) ?? pod.status?.hostIP;
  const at = {
    ClusterIP: clusterIP,
    NodePort: host ?? nodeIp,
    LoadBalancer: ingress?.ip ?? ingress?.hostname,
  }[type ?? ""];
  const [port, busPort] = ports.map((it) => (type === "NodePort" ? it.nodePort : it.port));
  return at && port ? { host: at, port, busPort } : undefined;
}

/** Sentinels take no host names, and would lose sight of a replica that announced one. */
export function isHiddenFromSentinels(
  spec: InstanceSpec,
  announced: Announced | undefined,
): boolean {
  return hasSentinels(spec) && announced !== undefined && !isIP(announced.host);
}

/** What a data server needs in order to give out its outside address. */
export function announceSettings(
  { mode, spec }: Instance,
  announced: Announced | undefined,
  version: string,
): Settings {
  if (!announced || mode === "sentinel") return {};
  const { host, busPort } = announced;
  const port = String(announced.port);
  if (isHiddenFromSentinels(spec, announced)) return {};
  if (mode === "failover") return { "replica-announce-ip": host, "replica-announce-port": port };
  const portKey = spec.tls ? "tls-port" : "port";
  const isNew = compareVersions(version, "9.0") >= 0;
  if (!isIP(host)) {
    const byName = {
      "cluster-announce-hostname": host,
      "cluster-preferred-endpoint-type": "hostname",
    };
    return isNew ? { ...byName, [`cluster-announce-client-${portKey}`]: port } : byName;
  }
  if (isNew)
    return {
      [`cluster-announce-client-ipv${isIP(host)}`]: host,
      [`cluster-announce-client-${portKey}`]: port,
    };
  // An older server has one address for clients and peers alike.
  if (!busPort) return {};
  return {
    "cluster-announce-ip": host,
    [`cluster-announce-${portKey}`]: port,
    "cluster-announce-bus-port": String(busPort),
  };
}

/** What the keys of `announceSettings` are when nothing is announced. */
export function unannounced(ip: string): Settings {
  return {
    "replica-announce-ip": ip,
    "replica-announce-port": "0",
    "cluster-announce-ip": ip,
    "cluster-announce-port": "0",
    "cluster-announce-tls-port": "0",
    "cluster-announce-bus-port": "0",
    "cluster-announce-hostname": "",
    "cluster-preferred-endpoint-type": "ip",
    "cluster-announce-client-ipv4": "",
    "cluster-announce-client-ipv6": "",
    "cluster-announce-client-port": "0",
    "cluster-announce-client-tls-port": "0",
  };
}
