// Which host or listener each endpoint gets. Pure, but for the reservations that it is given.

import type { Namespace } from "../../kube/builtin.ts";
import { byAge, keyOf } from "../../kube/resource.ts";
import { formatAddress } from "../../lib/address.ts";
import {
  type Gateway,
  type GatewayRoute,
  type Listener,
  pointsAt,
} from "../../workloads/gateway-api.ts";
import type { AccessEndpoint } from "../kinds.ts";
import { admits, isTurnedDown } from "./attachment.ts";
import {
  NO_TCP_ROUTES,
  noTcpListener,
  noWebListener,
  type UsableListeners,
  usableListenersOf,
} from "./listeners.ts";

export interface AddressInputs {
  readonly name: string;
  readonly namespace: string;
  readonly gateway: Gateway;
  /** A namespace on the Gateway's cluster. */
  findNamespace(name: string): Namespace | undefined;
  /** The workspace's own HTTPRoutes. */
  readonly webRoutes: readonly GatewayRoute[];
  /** Everyone's HTTPRoutes for a host. */
  routesFor(host: string): readonly GatewayRoute[];
  /** Everyone's. Undefined if the cluster does not serve them. */
  readonly tcpRoutes: readonly GatewayRoute[] | undefined;
  /** Takes a host or port for a route that no cache shows yet. False if another route has just done so. */
  reserve(slot: string, route: string): boolean;
}

export type Assignment = { endpoint: AccessEndpoint } & (
  | { listener: Listener; host?: string; url: string; problem?: undefined }
  | { problem: string }
);

export function assignAddresses(
  endpoints: readonly AccessEndpoint[],
  situation: AddressInputs,
): Assignment[] {
  const offer = offerTo(situation);
  const labels = hostLabels(endpoints, situation);
  return endpoints.map((endpoint) =>
    endpoint.protocol === "HTTP"
      ? assignHost(endpoint, labels.get(endpoint.name) ?? "", offer, situation)
      : assignPort(endpoint, offer, situation),
  );
}

export function offerTo(situation: AddressInputs): UsableListeners {
  const { gateway, namespace, webRoutes, tcpRoutes = [] } = situation;
  const own = [...webRoutes, ...tcpRoutes.filter((it) => it.metadata.namespace === namespace)];
  const held = own.flatMap((route) => parentsOn(route, gateway).map((it) => it.sectionName));
  return usableListenersOf(gateway, situation.findNamespace(namespace), held);
}

/** The first HTTP endpoint gets the bare name. One that has a route keeps its label, in any order. */
function hostLabels(
  endpoints: readonly AccessEndpoint[],
  { name, webRoutes }: AddressInputs,
): Map<string, string> {
  const web = endpoints.filter(({ protocol }) => protocol === "HTTP").map((it) => it.name);
  const routeOf = (endpoint: string) =>
    webRoutes.find(({ metadata }) => metadata.name === endpoint);
  const holder = web.find((it) => routeOf(it)?.spec.hostnames?.[0]?.startsWith(`${name}.`));
  const [first = ""] = web;
  const isSuffixed = routeOf(first)?.spec.hostnames?.[0]?.startsWith(`${name}-${first}.`);
  const bare = holder ?? (isSuffixed ? undefined : first);
  return new Map(web.map((it) => [it, it === bare ? name : `${name}-${it}`]));
}

function assignHost(
  endpoint: AccessEndpoint,
  label: string,
  { web, domain }: UsableListeners,
  situation: AddressInputs,
): Assignment {
  const { gateway, namespace } = situation;
  if (!web) return { endpoint, problem: noWebListener(gateway) };
  if (label.length > 63)
    return {
      endpoint,
      problem: `The host label ${label} has more than 63 characters. Shorten the workspace's or the endpoint's name.`,
    };
  const host = `${label}.${domain}`;
  const key = keyOf({ namespace, name: endpoint.name });
  // A listener for this very host gets all its requests on that port, whichever routes it has.
  const exact = gateway.spec.listeners?.find((it) => it.hostname === host && it.port === web.port);
  const isOpen = (it: Listener) =>
    it.protocol === web.protocol && admits(gateway, it, situation.findNamespace(namespace));
  if (exact && !isOpen(exact))
    return {
      endpoint,
      problem: `The host ${host} is taken by the Gateway's listener ${exact.name}. Choose another name for this workspace.`,
    };
  const holder = oldest(
    situation
      .routesFor(host)
      .filter((route) => gateway.spec.listeners?.some((it) => holds(route, it, situation))),
  );
  if (holder ? keyOf(holder.metadata) !== key : !situation.reserve(host, key)) {
    const by = holder ? `the HTTPRoute ${keyOf(holder.metadata)}` : "another workspace";
    return {
      endpoint,
      problem: `The host ${host} is taken by ${by}. Choose another name for this workspace.`,
    };
  }
  const url = new URL(`${web.protocol.toLowerCase()}://${host}:${web.port}`).origin;
  return { endpoint, listener: exact ?? web, host, url };
}

function assignPort(
  endpoint: AccessEndpoint,
  { pool, address }: UsableListeners,
  situation: AddressInputs,
): Assignment {
  const { gateway, namespace, tcpRoutes } = situation;
  const named = `The Gateway ${keyOf(gateway.metadata)}`;
  if (!tcpRoutes) return { endpoint, problem: NO_TCP_ROUTES };
  if (pool.length === 0) return { endpoint, problem: noTcpListener(gateway) };
  if (!address) return { endpoint, problem: `${named} has no address yet.` };
  const key = keyOf({ namespace, name: endpoint.name });
  // Of two routes on one listener only the older gets traffic, though both may show Accepted.
  const holderOf = (listener: Listener) => {
    const holder = oldest(tcpRoutes.filter((route) => holds(route, listener, situation)));
    return holder && keyOf(holder.metadata);
  };
  const listener =
    pool.find((it) => holderOf(it) === key) ??
    pool.find((it) => !holderOf(it) && situation.reserve(String(it.port), key));
  if (!listener)
    return {
      endpoint,
      problem: `The port pool is exhausted: all ${pool.length} TCP listeners of ${keyOf(gateway.metadata)} are taken. Add one, or wait for one to be freed.`,
    };
  const url = `${endpoint.protocol.toLowerCase()}://${formatAddress({ host: address, port: listener.port })}`;
  return { endpoint, listener, url };
}

function parentsOn(route: GatewayRoute, gateway: Gateway) {
  return (route.spec.parentRefs ?? []).filter((parent) =>
    pointsAt(parent, route, gateway.metadata),
  );
}

/** Another's route that cannot attach takes nothing. The workspace's own keeps its place to retry. */
function holds(route: GatewayRoute, listener: Listener, situation: AddressInputs): boolean {
  const { gateway } = situation;
  const { namespace } = route.metadata;
  if (!attaches(route, gateway, listener)) return false;
  if (namespace === situation.namespace) return true;
  if (isTurnedDown(route, gateway)) return false;
  return admits(gateway, listener, situation.findNamespace(namespace));
}

/** A route attaches by a listener's name, by its port, or, with neither, to every listener. */
function attaches(route: GatewayRoute, gateway: Gateway, { name, port }: Listener): boolean {
  return parentsOn(route, gateway).some(
    (it) => (it.sectionName ?? name) === name && (it.port ?? port) === port,
  );
}

function oldest(routes: readonly GatewayRoute[]): GatewayRoute | undefined {
  return routes.toSorted(byAge)[0];
}
