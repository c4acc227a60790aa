// Whether a route can attach to a listener, and whether that listener works.

import type { Namespace } from "../../kube/builtin.ts";
import {
  GATEWAY_GROUP,
  type Gateway,
  type GatewayRoute,
  type Listener,
  pointsAt,
  type StatusCondition,
} from "../../workloads/gateway-api.ts";

type RouteKinds = readonly { group?: string; kind: string }[];

interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

interface AllowedRoutes {
  namespaces?: { from?: string; selector?: Selector };
  kinds?: RouteKinds;
}

interface ListenerStatus {
  name: string;
  supportedKinds?: RouteKinds;
  conditions?: StatusCondition[];
}

/** With no `namespace`, whether it may admit one other than the Gateway's. */
export function admits(gateway: Gateway, listener: Listener, namespace?: Namespace): boolean {
  const { namespaces: { from = "Same", selector } = {}, kinds = [] }: AllowedRoutes =
    listener.allowedRoutes ?? {};
  if (kinds.length > 0 && !servesOurKind(listener, kinds)) return false;
  if (from === "Same") return namespace?.metadata.name === gateway.metadata.namespace;
  if (from !== "Selector") return from === "All";
  return !namespace || (selector !== undefined && selects(selector, namespace));
}

function servesOurKind({ protocol }: Listener, kinds: RouteKinds): boolean {
  const wanted = protocol === "TCP" ? "TCPRoute" : "HTTPRoute";
  return kinds.some(
    ({ group = GATEWAY_GROUP, kind }) => group === GATEWAY_GROUP && kind === wanted,
  );
}

function selects(
  { matchLabels = {}, matchExpressions = [] }: Selector,
  { metadata: { labels = {} } }: Namespace,
): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const isThere = Object.hasOwn(labels, key);
      if (operator === "Exists" || operator === "DoesNotExist")
        return isThere === (operator === "Exists");
      return (isThere && values?.includes(labels[key] ?? "") === true) === (operator === "In");
    })
  );
}

/** What the Gateway says is wrong with a listener. One that it says nothing of is given a chance. */
export function faultOf({ status }: Gateway, listener: Listener): string | undefined {
  const { listeners = [] } = (status ?? {}) as { listeners?: ListenerStatus[] };
  const { conditions = [], supportedKinds } =
    listeners.find((it) => it.name === listener.name) ?? {};
  const fault = conditions.find(({ type, status, reason }) => {
    if (type === "Conflicted") return status === "True";
    // A kind that it does not know takes nothing from those that it does.
    if (type === "ResolvedRefs") return status === "False" && reason !== "InvalidRouteKinds";
    return status === "False" && (type === "Accepted" || type === "Programmed");
  });
  const named = `The Gateway's listener ${listener.name}`;
  if (fault) return `${named} does not work: ${fault.message || fault.reason}`;
  return supportedKinds && !servesOurKind(listener, supportedKinds)
    ? `${named} does not support this kind of route.`
    : undefined;
}

/** Whether the Gateway has turned down this version of a route, wherever on it that asks to be. */
export function isTurnedDown(route: GatewayRoute, gateway: Gateway): boolean {
  const verdicts = (route.status?.parents ?? [])
    .filter(({ parentRef }) => pointsAt(parentRef, route, gateway.metadata))
    .flatMap(({ conditions = [] }) => conditions)
    .filter((it) => it.type === "Accepted" && it.observedGeneration === route.metadata.generation);
  return verdicts.length > 0 && verdicts.every(({ status }) => status === "False");
}
