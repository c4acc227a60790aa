// The NetworkPolicies that keep a workspace from being reached around its login. Pure.

import type { NetworkPolicy } from "../../kube/builtin.ts";
import type { Draft } from "../../kube/resource.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import type { Backend } from "../routing/provider.ts";
import { LOGIN_LABEL } from "./marks.ts";

export const FENCE_NAME = "davit-login";
const labels = { [LOGIN_LABEL]: "true" };

/** It covers every Pod, since any of them could pass a request on. */
export function fence(
  namespace: string,
  router: { readonly namespace: string; readonly cidrs: readonly string[] },
): Draft<NetworkPolicy> {
  const from = [
    { podSelector: {} },
    {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": router.namespace } },
      podSelector: { matchLabels: { "davit.dev/component": "davit" } },
    },
    ...router.cidrs.map((cidr) => ({ ipBlock: { cidr } })),
  ];
  return {
    metadata: { namespace, name: FENCE_NAME, labels },
    spec: { podSelector: {}, policyTypes: ["Ingress"], ingress: [{ from }] },
  };
}

/** Opens the one port of a TCP or SSH endpoint, which the Gateway reaches directly. */
export function opening(endpoint: string, backend: Backend): Draft<NetworkPolicy> | undefined {
  if (backend.problem !== undefined || !backend.service.spec?.selector) return undefined;
  const { metadata, spec } = backend.service;
  const port = backend.port.targetPort ?? backend.port.port;
  return {
    metadata: { namespace: metadata.namespace, name: fitName(`davit-open-${endpoint}`), labels },
    spec: {
      podSelector: { matchLabels: spec.selector },
      policyTypes: ["Ingress"],
      ingress: [{ ports: [{ protocol: "TCP", port }] }],
    },
  };
}
