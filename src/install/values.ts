// The options of an install: the chart's values, which `davit manifests --values` reads too.
import { z } from "zod";
import { mapOf } from "../lib/validation.ts";

const text = (description: string, fallback = "") =>
  z.string().default(fallback).describe(description);
const flag = (description: string, fallback = false) =>
  z.boolean().default(fallback).describe(description);
const count = (description: string, fallback: number) =>
  z.int().min(0).max(999).default(fallback).describe(description);
const texts = (description: string) =>
  mapOf(z.string(), z.string()).default({}).describe(description);
// These two are Kubernetes' own types, which the API server checks.
const fields = (description: string) => z.looseObject({}).default({}).describe(description);
const list = (description: string) => z.array(z.looseObject({})).default([]).describe(description);

function group<Shape extends z.ZodRawShape>(description: string, shape: Shape) {
  const schema = z.strictObject(shape);
  return schema.prefault({} as z.input<typeof schema>).describe(description);
}

const service = (description: string) =>
  group(description, {
    type: z.enum(["ClusterIP", "NodePort", "LoadBalancer"]).default("ClusterIP"),
    annotations: texts(""),
  });

export const valuesSchema = z.strictObject({
  image: text("davit's image", "localhost/davit:dev"),
  imagePullSecrets: z
    .array(z.strictObject({ name: z.string() }))
    .default([])
    .describe("Such as [{ name: registry }]"),
  architecture: text("Of the image; davit's Pods run only on such nodes. Empty for any", "amd64"),
  replicas: count("", 2),
  routerReplicas: count(
    "Above 0, sandbox traffic goes to a Deployment of its own, with read-only rights",
    0,
  ),
  objectStoreClaim: text(
    "A PersistentVolumeClaim to mount at /var/lib/davit. It is the object store, unless config names one",
  ),
  installCrds: flag("Turn it off if `davit crds` is applied by other means", true),
  aggregateRoles: flag("Let the roles view, edit and admin cover davit's kinds", true),

  podLabels: texts("For every Pod of the install, as are the next six"),
  podAnnotations: texts(""),
  nodeSelector: texts(""),
  tolerations: list(""),
  affinity: fields(""),
  topologySpreadConstraints: list("If empty, Pods spread over nodes where they can"),
  priorityClassName: text(""),

  resources: fields(
    "For davit and its routers, as are the next six. Requests default to 100m and 192Mi",
  ),
  podSecurityContext: fields("If empty, an objectStoreClaim gets fsGroup 65532"),
  securityContext: fields("The container's"),
  extraEnv: list(""),
  extraVolumes: list(""),
  extraVolumeMounts: list(""),
  serviceAccount: group("", { annotations: texts("") }),

  service: service("The API. Unless it is a ClusterIP, it leaves out the admin port"),
  gatewayService: service("The way into sandboxes"),
  ingress: group("For api.<domain> and *.<domain>, where the domain is config.sandbox.domain", {
    enabled: flag(""),
    className: text(""),
    annotations: texts(""),
    tlsSecretName: text("A certificate for *.<domain>"),
  }),
  httpRoute: group("The same, for a Gateway", {
    enabled: flag(""),
    parentRefs: list("Such as [{ name: public, namespace: gateways }]"),
    annotations: texts(""),
  }),
  serviceMonitor: group("For the Prometheus operator", {
    enabled: flag(""),
    labels: texts(""),
    interval: text("", "30s"),
  }),
  envoy: group("Envoy in front of the routers", {
    enabled: flag(""),
    image: text("", "docker.io/envoyproxy/envoy:v1.40.2"),
    replicas: count("", 2),
    listenHost: z
      .enum(["::", "0.0.0.0"])
      .default("::")
      .describe("Both IP families. Set 0.0.0.0 if the nodes' kernel has no IPv6"),
    resources: fields("Requests default to 100m and 64Mi"),
    podSecurityContext: fields("If empty, it runs as user 65532, since its image names none"),
    service: service(""),
  }),
});

export type Values = z.output<typeof valuesSchema>;

export const DEFAULTS: Values = valuesSchema.parse({});
