// How a workload is reached: its Services, its route, and the outputs that follow from them.

import { Ingresses, Services } from "../../kube/builtin.ts";
import type { DraftMeta } from "../../kube/resource.ts";
import { formatAddress } from "../../lib/address.ts";
import { HttpRoutes } from "../gateway-api.ts";
import { nameOf, publicName, routedName, sortedEntries } from "../names.ts";
import { type Manifest, manifest, type Observed } from "../observed.ts";
import type { Networking, PortSpec, Workload } from "../spec/schema.ts";

export interface Port extends PortSpec {
  readonly name: string;
}

export interface Exposure {
  readonly name: string;
  readonly ports: readonly Port[];
  /** The names of its headless Services. Its own Service may be among them. */
  readonly hostnames: readonly string[];
  /** The port named http, or else the first TCP port by name, or else the first. */
  readonly main: Port | undefined;
  /** Its own host, served by an HTTPRoute or an Ingress. */
  readonly host: string | undefined;
  /** The workload's own Service is the load balancer, unless their ports differ. */
  readonly balancer: { readonly name: string; readonly ports: readonly Port[] } | undefined;
}

export function exposureOf(workload: Workload, networking: Networking = {}): Exposure {
  const name = nameOf(workload.id);
  const ports = sortedEntries(workload.ports).map(([key, port]) => ({ ...port, name: key }));
  const tcp = ports.filter(({ protocol }) => protocol !== "udp");
  const main = tcp.find((port) => port.name === "http") ?? tcp[0] ?? ports[0];
  const isPublic = workload.exposure === "public";
  const { domain, publishWith } = networking;
  const host = isPublic && domain && tcp.length > 0 ? `${name}.${domain}` : undefined;
  const balanced = ports.filter(({ publishedPort, protocol }) =>
    publishedPort ? publishWith !== "hostPort" : isPublic && (!host || protocol === "udp"),
  );
  const hostnames = [...new Set(workload.hostnames)];
  const isOwn =
    !hostnames.includes(name) &&
    ports.every((it) => balanced.includes(it) && outsidePort(it) === it.port);
  const balancer = { name: isOwn ? name : publicName(workload.id), ports: balanced };
  return {
    name,
    ports,
    hostnames,
    main,
    host,
    balancer: balanced.length > 0 ? balancer : undefined,
  };
}

export function protocolOf({ protocol }: PortSpec): string {
  return protocol === "udp" ? "UDP" : "TCP";
}

function outsidePort({ port, publishedPort }: PortSpec): number {
  return publishedPort ?? port;
}

export function renderExposure(
  { name, ports, hostnames, main, host, balancer }: Exposure,
  networking: Networking,
  context: { metadata(name: string): DraftMeta; selector: Record<string, string> },
): Manifest[] {
  const service = (called: string, served: readonly Port[], isOutside: boolean) =>
    manifest(Services, {
      metadata: context.metadata(called),
      spec: {
        type: isOutside ? "LoadBalancer" : "ClusterIP",
        ...(hostnames.includes(called) && { clusterIP: "None", publishNotReadyAddresses: true }),
        selector: context.selector,
        ports: served.map((port) => ({
          name: nameOf(port.name),
          protocol: protocolOf(port),
          port: isOutside ? outsidePort(port) : port.port,
          targetPort: port.port,
        })),
      },
    });
  const headless = hostnames.map((called) => service(called, ports, false));
  if (!main) return headless;
  // A headless Service also leads to Pods that are not ready, which a route must not.
  const backend = hostnames.includes(name) ? routedName(name) : name;
  const needsOwn = hostnames.includes(name) ? host : balancer?.name !== name;
  return [
    ...headless,
    ...(needsOwn ? [service(backend, ports, false)] : []),
    ...(balancer ? [service(balancer.name, balancer.ports, true)] : []),
    ...(host
      ? [renderRoute(context.metadata(name), host, { name: backend, port: main.port }, networking)]
      : []),
  ];
}

function renderRoute(
  metadata: DraftMeta,
  host: string,
  { name, port }: { name: string; port: number },
  { gateway, ingressClassName, tlsSecretName }: Networking,
): Manifest {
  if (gateway) {
    const rules = [{ backendRefs: [{ name, port }] }];
    return manifest(HttpRoutes, {
      metadata,
      spec: { parentRefs: [gateway], hostnames: [host], rules },
    });
  }
  const backend = { service: { name, port: { number: port } } };
  return manifest(Ingresses, {
    metadata,
    spec: {
      ingressClassName,
      tls: tlsSecretName ? [{ hosts: [host], secretName: tlsSecretName }] : undefined,
      rules: [{ host, http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }],
    },
  });
}

/** `endpoint` is missing while a load balancer has no address. */
export function outputsOf(
  { name, ports, main, host, balancer }: Exposure,
  { namespace, networking }: { namespace: string; networking: Networking },
  seen: Observed,
): Record<string, string> {
  if (!main) return {};
  const inside = `${name}.${namespace}.svc`;
  const outputs: Record<string, string> = { host: inside, port: String(main.port) };
  for (const port of ports) outputs[`ports.${port.name}`] = String(port.port);
  if (host) {
    const { scheme = networking.tlsSecretName ? "https" : "http" } = networking;
    outputs.endpoint = `${scheme}://${host}`;
  } else if (balancer?.ports.includes(main)) {
    const [given] = seen.get(Services, balancer.name)?.status?.loadBalancer?.ingress ?? [];
    const address = given?.hostname ?? given?.ip;
    if (address) outputs.endpoint = formatAddress({ host: address, port: outsidePort(main) });
  } else {
    outputs.endpoint = formatAddress({ host: inside, port: main.port });
  }
  return outputs;
}
