// The Gateway API's CRDs, and a Gateway.
import type { Ref } from "../../src/kube/resource.ts";
import { Gateways } from "../../src/workloads/gateway-api.ts";
import { kube, kubectl } from "./cluster.ts";
import { eventually } from "./eventually.ts";

const GROUP = "gateway.networking.k8s.io";

const open = (properties: object = {}) => ({
  type: "object",
  "x-kubernetes-preserve-unknown-fields": true,
  properties,
});
const list = (items: object, more = {}) => ({ type: "array", items, ...more });
const text = (value: string) => ({ type: "string", default: value });

/** Only the defaults that a Gateway counts on, and that davit must not mistake for drift. */
const routeSpec = (rule: object = {}) =>
  open({
    parentRefs: list(open({ group: text(GROUP), kind: text("Gateway") })),
    rules: list(
      open({
        backendRefs: list(
          open({ group: text(""), kind: text("Service"), weight: { type: "integer", default: 1 } }),
        ),
        ...rule,
      }),
    ),
  });

function crd(
  kind: string,
  plural: string,
  versions: string[],
  spec = open(),
  scope = "Namespaced",
) {
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${plural}.${GROUP}`,
      annotations: { "api-approved.kubernetes.io": "unapproved, a stand-in for tests" },
    },
    spec: {
      group: GROUP,
      scope,
      names: { kind, plural },
      versions: versions.map((name, i) => ({
        name,
        served: true,
        storage: i === 0,
        subresources: { status: {} },
        schema: { openAPIV3Schema: open({ spec }) },
      })),
    },
  };
}

const everyPath = [{ path: { type: "PathPrefix", value: "/" } }];
const STAND_INS = [
  crd("GatewayClass", "gatewayclasses", ["v1"], open(), "Cluster"),
  crd("Gateway", "gateways", ["v1"]),
  crd(
    "HTTPRoute",
    "httproutes",
    ["v1"],
    routeSpec({ matches: list(open(), { default: everyPath }) }),
  ),
  crd("TCPRoute", "tcproutes", ["v1alpha2"], routeSpec()),
  crd("GRPCRoute", "grpcroutes", ["v1"]),
  crd("TLSRoute", "tlsroutes", ["v1", "v1alpha2"]),
  crd("ReferenceGrant", "referencegrants", ["v1", "v1beta1"]),
  crd("BackendTLSPolicy", "backendtlspolicies", ["v1"]),
];

/** Upstream's CRDs from the folder $GATEWAY_API_CRDS, or else stand-ins that validate nothing. */
export async function installGatewayApi(): Promise<void> {
  const folder = process.env.GATEWAY_API_CRDS;
  if (!folder)
    console.warn(
      "\n*** GATEWAY_API_CRDS is not set: using minimal stand-ins for the Gateway API's CRDs. Routes are NOT validated against the real schemas. ***\n",
    );
  const standIns = JSON.stringify({ apiVersion: "v1", kind: "List", items: STAND_INS });
  await kubectl(["apply", "--server-side", "--force-conflicts", "-f", folder || "-"], standIns);
  const names = STAND_INS.map(({ metadata }) => `crd/${metadata.name}`);
  await eventually(() => kubectl(["wait", "--for=condition=Established", ...names]));
}

export function gatewayOf(name: string, listeners: object[]) {
  return {
    apiVersion: `${GROUP}/v1`,
    kind: "Gateway",
    metadata: { name },
    spec: {
      gatewayClassName: "traefik",
      listeners: listeners.map((it) => ({ allowedRoutes: { namespaces: { from: "All" } }, ...it })),
    },
  };
}

/** For a Gateway that no controller serves. */
export async function markProgrammed(gateway: Ref): Promise<void> {
  const conditions = [
    {
      type: "Programmed",
      status: "True",
      reason: "Programmed",
      message: "",
      lastTransitionTime: "2026-01-01T00:00:00Z",
    },
  ];
  await kube.patch(Gateways, gateway, { status: { conditions } }, { subresource: "status" });
}
