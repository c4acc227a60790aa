// As much of the Gateway API as davit uses.
import { defineResource, type NamespacedObject, type Ref } from "../kube/resource.ts";

export const GATEWAY_GROUP = "gateway.networking.k8s.io";

export interface StatusCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
}

export interface Listener {
  name: string;
  protocol: string;
  port: number;
  hostname?: string;
  allowedRoutes?: { namespaces?: { from?: string } };
}

export interface Gateway extends NamespacedObject {
  spec: { listeners?: Listener[] };
  status?: { conditions?: StatusCondition[]; addresses?: { value: string }[] };
}

export interface ParentRef {
  kind?: string | undefined;
  name: string;
  namespace?: string | undefined;
  sectionName?: string | undefined;
  port?: number | undefined;
}

export interface GatewayRoute extends NamespacedObject {
  spec: {
    parentRefs?: ParentRef[];
    hostnames?: string[];
    rules?: {
      backendRefs?: { name: string; namespace?: string | undefined; port: number }[];
      filters?: object[] | undefined;
    }[];
  };
  status?: { parents?: { parentRef: ParentRef; conditions?: StatusCondition[] }[] };
}

export const Gateways = defineResource<Gateway>(`${GATEWAY_GROUP}/v1`, "Gateway", "gateways");
export const HttpRoutes = defineResource<GatewayRoute>(
  `${GATEWAY_GROUP}/v1`,
  "HTTPRoute",
  "httproutes",
);
/** Its version differs between releases: find it by discovery. */
export const TcpRoutes = defineResource<GatewayRoute>(
  `${GATEWAY_GROUP}/v1`,
  "TCPRoute",
  "tcproutes",
);

export function pointsAt(parent: ParentRef, route: GatewayRoute, gateway: Ref): boolean {
  return (
    (parent.kind ?? "Gateway") === "Gateway" &&
    parent.name === gateway.name &&
    (parent.namespace ?? route.metadata.namespace) === gateway.namespace
  );
}

export type RouteStatus =
  { state: "accepted" } | { state: "pending" | "rejected"; message: string };

/** What the Gateway says of this generation of a route of ours, on the listener that it names. */
export function routeStatusOf(route: GatewayRoute): RouteStatus {
  const [wanted = { name: "" }] = route.spec.parentRefs ?? [];
  const gateway = { name: wanted.name, namespace: wanted.namespace ?? route.metadata.namespace };
  const current = (route.status?.parents ?? [])
    .filter(({ parentRef }) => pointsAt(parentRef, route, gateway))
    .filter(({ parentRef }) => parentRef.sectionName === wanted.sectionName)
    .flatMap(({ conditions = [] }) => conditions)
    .filter(({ observedGeneration }) => observedGeneration === route.metadata.generation);
  const needed = ["Accepted", "ResolvedRefs"].map((type) => current.find((it) => it.type === type));
  const refusal = needed.find((condition) => condition?.status === "False");
  if (refusal) {
    const why = [refusal.reason, refusal.message].filter(Boolean).join(": ");
    return { state: "rejected", message: `The Gateway rejected the route: ${why}` };
  }
  if (needed.every((condition) => condition?.status === "True")) return { state: "accepted" };
  return { state: "pending", message: "The Gateway has not accepted the route yet." };
}
