// The ways to reach an install.
import {
  type Inputs,
  type InstallObject,
  labelsOf,
  metadataOf,
  PORTS,
  selectorOf,
} from "./inputs.ts";
import type { Values } from "./values.ts";

const port = (name: string, number: number) => ({ name, port: number });

export function services({ namespace, values, ifSet, equals }: Inputs) {
  const service = (name: string, selects: string, spec: object, metadata = {}): InstallObject => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: metadataOf(name, namespace, metadata),
    spec: { selector: selectorOf(selects), ...spec },
  });
  const front = (name: string, selects: string, ports: unknown, given: Values["service"]) =>
    service(
      name,
      selects,
      { type: given.type, ipFamilyPolicy: "PreferDualStack", ports },
      { annotations: given.annotations },
    );
  const routing = ifSet(values.routerReplicas, "davit-router", "davit");
  const api = port("api", PORTS.api);
  // The admin port asks for no key, so it stays inside the cluster.
  const apiPorts = ifSet(
    equals(values.service.type, "ClusterIP"),
    [api, port("admin", PORTS.admin)],
    [api],
  );
  return {
    api: front("davit", "davit", apiPorts, values.service),
    gateway: front(
      "davit-gateway",
      routing,
      [port("gateway", PORTS.gateway)],
      values.gatewayService,
    ),
    envoy: front("davit-envoy", "davit-envoy", [port("http", PORTS.envoy)], values.envoy.service),
    workspaces: service("davit-workspaces", "davit", { ports: [port("http", PORTS.workspaces)] }),
    extProc: service("davit-ext-proc", routing, {
      ports: [port("ext-proc", PORTS.extProc)],
      clusterIP: "None",
    }),
    router: service("davit-router", "davit-router", {
      ports: [port("control-plane", PORTS.controlPlane)],
      clusterIP: "None",
      // A router that is draining still knows which sandboxes are in use.
      publishNotReadyAddresses: true,
    }),
  };
}

/** As the E2B SDKs expect them, given the domain. */
function hostsOf({ domain, values, ifSet }: Inputs) {
  const { enabled } = values.envoy;
  return [
    { name: "davit-api", host: `api.${domain}`, service: "davit", port: PORTS.api },
    {
      name: "davit-sandboxes",
      host: `*.${domain}`,
      service: ifSet(enabled, "davit-envoy", "davit-gateway"),
      port: ifSet<number>(enabled, PORTS.envoy, PORTS.gateway),
    },
  ];
}

export function ingress(inputs: Inputs): InstallObject {
  const { namespace, values, ifSet, merge } = inputs;
  const { annotations, className, tlsSecretName: secretName } = values.ingress;
  const hosts = hostsOf(inputs);
  const rules = hosts.map(({ host, service: name, port: number }) => ({
    host,
    http: {
      paths: [{ path: "/", pathType: "Prefix", backend: { service: { name, port: { number } } } }],
    },
  }));
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata: metadataOf("davit", namespace, { annotations }),
    spec: merge(
      { rules },
      ifSet(className, { ingressClassName: className }, {}),
      ifSet(secretName, { tls: [{ hosts: hosts.map(({ host }) => host), secretName }] }, {}),
    ),
  };
}

export function httpRoutes(inputs: Inputs): InstallObject[] {
  const { annotations, parentRefs } = inputs.values.httpRoute;
  return hostsOf(inputs).map(({ name, host, service, port }) => ({
    apiVersion: "gateway.networking.k8s.io/v1",
    kind: "HTTPRoute",
    metadata: metadataOf(name, inputs.namespace, { annotations }),
    spec: { parentRefs, hostnames: [host], rules: [{ backendRefs: [{ name: service, port }] }] },
  }));
}

export function serviceMonitor({ namespace, values, merge }: Inputs): InstallObject[] {
  const { labels, interval } = values.serviceMonitor;
  const name = "davit-metrics";
  return [
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: metadataOf(name, namespace, { labels: labelsOf(name) }),
      spec: {
        clusterIP: "None",
        // davit and its routers, Ready or not. Envoy has no port of this name.
        selector: { "app.kubernetes.io/part-of": "davit" },
        publishNotReadyAddresses: true,
        ports: [{ ...port("admin", PORTS.admin), targetPort: "admin" }],
      },
    },
    {
      apiVersion: "monitoring.coreos.com/v1",
      kind: "ServiceMonitor",
      metadata: metadataOf("davit", namespace, { labels: merge(labelsOf("davit"), labels) }),
      spec: { selector: { matchLabels: labelsOf(name) }, endpoints: [{ port: "admin", interval }] },
    },
  ];
}
