// What a Gateway offers to workspaces.

import type { Namespace } from "../../kube/builtin.ts";
import { keyOf, type Ref } from "../../kube/resource.ts";
import type { Gateway, Listener } from "../../workloads/gateway-api.ts";
import { admits, faultOf } from "./attachment.ts";

export const NO_GATEWAY_API =
  "The Gateway API's CRDs are not installed. Install them and a Gateway, or set workspace.provider to nodePort.";
export const NO_TCP_ROUTES =
  "The TCPRoute CRD is not installed. Install the Gateway API's experimental channel, or its release 1.6 or later.";

export interface UsableListeners {
  /** The first HTTPS listener with a wildcard host, or else the first such HTTP listener. */
  readonly web: Listener | undefined;
  readonly domain: string | undefined;
  /** The TCP listeners, by ascending port. */
  readonly pool: readonly Listener[];
  /** The host in TCP and SSH URLs. */
  readonly address: string | undefined;
}

/**
 * With no `namespace`, for any workspace. A listener in `held`, which the workspace is on, is kept
 * through a fault: a certificate that lapses must not move it to plain HTTP.
 */
export function usableListenersOf(
  gateway: Gateway,
  namespace?: Namespace,
  held: readonly (string | undefined)[] = [],
): UsableListeners {
  const open = (gateway.spec.listeners ?? []).filter(
    (it) => admits(gateway, it, namespace) && (held.includes(it.name) || !faultOf(gateway, it)),
  );
  const wildcard = (protocol: string) =>
    open.find((it) => it.protocol === protocol && it.hostname?.startsWith("*."));
  const web = wildcard("HTTPS") ?? wildcard("HTTP");
  const domain = web?.hostname?.slice(2);
  const pool = open.filter(({ protocol }) => protocol === "TCP").sort((a, b) => a.port - b.port);
  return { web, domain, pool, address: domain ?? gateway.status?.addresses?.[0]?.value };
}

export function gatewayProblem(
  gateway: Gateway | undefined,
  ref: Ref,
  role = "Gateway",
): string | undefined {
  const setting = role === "Gateway" ? "workspace.gateway" : "workspace.mesh.waypoint";
  if (!gateway)
    return `The ${role} ${keyOf(ref)} does not exist. Create it, or correct ${setting} in davit's config.`;
  const programmed = gateway.status?.conditions?.find(({ type }) => type === "Programmed");
  if (programmed?.status === "True") return undefined;
  return `The ${role} ${keyOf(ref)} is not Programmed (${programmed?.message || "no status"}). Check its GatewayClass and that its controller runs.`;
}

const OPEN =
  "with allowedRoutes.namespaces.from set to All, or to a Selector that matches the workspace's namespace";

export function noWebListener(gateway: Gateway): string {
  return `The Gateway ${keyOf(gateway.metadata)} has no listener for workspaces' hosts. Add an HTTPS or HTTP listener for a host such as *.example.com, ${OPEN}.${firstFault(gateway, /^HTTP/)}`;
}

export function noTcpListener(gateway: Gateway): string {
  return `The Gateway ${keyOf(gateway.metadata)} has no TCP listeners for workspaces. Add one for each port to hand out, ${OPEN}.${firstFault(gateway, /^TCP/)}`;
}

function firstFault(gateway: Gateway, protocol: RegExp): string {
  const listeners = (gateway.spec.listeners ?? []).filter((it) => protocol.test(it.protocol));
  const [fault] = listeners.flatMap((it) => faultOf(gateway, it) ?? []);
  return fault ? ` ${fault}` : "";
}
