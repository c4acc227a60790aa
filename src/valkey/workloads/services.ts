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

export function isExposed({ spec }: Instance): boolean {
  return (spec.access?.type ?? "ClusterIP") !== "ClusterIP";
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
  const pods = isExposed(instance) ? members.map(({ pod }) => pod) : [];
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
  const { type, ports = [], ipFamilies = [] } = service?.spec ?? {};
  const ingress = service?.status?.loadBalancer?.ingress?.[0];
  const nodeIps = pod.status?.hostIPs?.map(({ ip }) => ip) ?? [];
  const nodeIp = nodeIps.find((ip) => `IPv${isIP(ip)}` === ipFamilies[0]) ?? pod.status?.hostIP;
  const at = type === "NodePort" ? (host ?? nodeIp) : (ingress?.ip ?? ingress?.hostname);
  const [port, busPort] = ports.map((it) => (type === "NodePort" ? it.nodePort : it.port));
  return at && port ? { host: at, port, busPort } : undefined;
}

/** Sentinels take no host names, and would lose sight of a replica that announced one. */
export function isHiddenFromSentinels(
  spec: InstanceSpec,
  announced: Announced | undefined,
): boolean {
  const { sentinel, sentinelRef, externalSentinels } = spec as ValkeyFailover["spec"];
  return Boolean(
    (sentinel || sentinelRef || externalSentinels) && announced && !isIP(announced.host),
  );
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
