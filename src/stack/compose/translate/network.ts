// The names by which other services find a service, and its ports.
import { DNS_LABEL } from "../../../runtime/kinds/names.ts";
import { nameOf } from "../../../workloads/names.ts";
import { isMap } from "../../../workloads/spec/check.ts";
import type { PortSpec, Workload } from "../../../workloads/spec/schema.ts";
import type { Place } from "../findings.ts";
import { entriesOf, type Model, placeOf, type Service } from "../read/model.ts";
import type { Subject } from "./context.ts";

const LOOPBACK = /^(127\.|::1$|localhost$)/;

/** `usesName` tells whether any service seems to connect to a name. */
export function hostnamesOf(
  { id, service, place }: Subject,
  model: Model,
  usesName: (name: string) => boolean,
): string[] {
  const names: [string, Place][] = [[id, place]];
  for (const field of ["container_name", "hostname"] as const)
    if (service[field]) names.push([service[field], placeOf(service, field)]);
  for (const [, { aliases = [] }, at] of entriesOf(service.networks))
    names.push(...aliases.map((alias): [string, Place] => [alias, at]));
  for (const other of Object.values(model.services ?? {})) {
    for (const [target, alias] of (other.links ?? []).map((link) => link.split(":")))
      if (target === id && alias) names.push([alias, placeOf(other, "links")]);
  }
  const usable = names.flatMap(([name, at]) => {
    if (isHostname(name.toLowerCase())) return name.toLowerCase();
    const rule =
      "a host name in a cluster starts with a letter, and has only letters, digits and dashes";
    if (usesName(name))
      at.refuse(`${name} seems to be used as a host, but ${rule}; call it ${nameOf(name)}`);
    else at.note(`${name} cannot be looked up, since ${rule}`);
    return name === id && isHostname(nameOf(id)) ? nameOf(id) : [];
  });
  return [...new Set(usable)];
}

function isHostname(name: string): boolean {
  return DNS_LABEL.test(name) && /^\D/.test(name) && name.length <= 63;
}

/** A port is open to the outside only if the file says so in davit's own words. */
export function portsOf({ service }: Subject, model: Model): Pick<Workload, "ports" | "exposure"> {
  const isPublic = service["x-davit"]?.exposure === "public";
  const outsideField = isPublic && canPublish(service, model) ? "publishedPort" : "localPort";
  const ports: Record<string, PortSpec> = {};
  for (const [, { target, published, host_ip = "", protocol }, place] of entriesOf(service.ports)) {
    const isUdp = protocol === "udp";
    const fault = faultOf(protocol, isPublic && LOOPBACK.test(host_ip));
    if (fault) place.refuse(fault);
    else if (
      Object.values(ports).some((it) => it.port === target && Boolean(it.protocol) === isUdp)
    )
      place.note(`only the first mapping of port ${target} is used`);
    else {
      const name = isUdp || ports.http ? `${protocol}-${target}` : "http";
      const outside = Number.parseInt(published ?? "", 10) || undefined;
      ports[name] = {
        port: target,
        ...(isUdp && { protocol }),
        [outsideField]: outside,
      };
    }
    if (isUdp && !isPublic)
      place.note("is reached only inside the cluster: UDP cannot be forwarded");
  }
  return { ports, exposure: isPublic ? "public" : undefined };
}

/** With a domain, the service is reached by its host instead. */
function canPublish({ deploy, scale }: Service, model: Model): boolean {
  const { networking } = model["x-davit"] ?? {};
  return !(isMap(networking) && networking.domain) && (deploy?.replicas ?? scale ?? 1) <= 1;
}

function faultOf(protocol: string, wouldOpenLoopback: boolean): string | undefined {
  if (protocol === "sctp") return "only TCP and UDP ports are supported";
  if (!wouldOpenLoopback) return undefined;
  return "is for this machine alone, but a public service opens all its ports; remove one or the other";
}

export function checkNetworks(model: Model): void {
  const joined = Object.values(model.services ?? {}).map(({ networks = { default: {} } }) =>
    Object.keys(networks).sort().join(),
  );
  if (new Set(joined).size > 1 && model.networks)
    placeOf(model, "networks").note(
      "services on different networks are not kept apart; a NetworkPolicy can do that",
    );
  for (const [, service] of entriesOf(model.services)) {
    for (const [name, , place] of entriesOf(service.networks))
      if (name !== "default" && !Object.hasOwn(model.networks ?? {}, name))
        place.refuse(`there is no network "${name}"; add it under the top-level networks`);
  }
}
