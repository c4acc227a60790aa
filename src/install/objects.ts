// The objects of an install. `davit manifests` fills them with values, and the Helm chart is
// written by filling them with template expressions, so they never branch on an input.
import type { Container, PodSpec, Volume } from "../kube/builtin.ts";
import type { Rights } from "./rights.ts";

export const PORTS = {
  admin: 8081,
  api: 8080,
  gateway: 8000,
  extProc: 9002,
  controlPlane: 9003,
  envoy: 8092,
} as const;
export const CONFIG_MAP = "davit";
export const CONFIG_FILE = "davit.yaml";
const CONFIG_FOLDER = "/etc/davit";
export const CONFIG_PATH = `${CONFIG_FOLDER}/${CONFIG_FILE}`;
/** Long enough for Services and Envoy's DNS to drop a stopping Pod. */
const SHUTDOWN_DELAY = "7s";

export interface Inputs {
  readonly namespace: string;
  readonly image: string;
  readonly agentImage: string;
  readonly architecture: string;
  readonly pullSecrets: { name: string }[];
  readonly replicas: number;
  readonly configText: string;
  readonly configDigest: string;
  /** From `storeVolume`. */
  readonly storeVolume: Volume;
  /** As JSON. */
  readonly routerAddresses: string;
  readonly routerReplicas: number;
  /** Which Pods get sandbox traffic: `davit`, or `davit-router`. */
  readonly routerName: string;
  readonly envoyImage: string;
  readonly envoyReplicas: number;
  readonly envoyConfigText: string;
  readonly envoyConfigDigest: string;
  readonly rights: Rights;
  readonly routerRights: Rights;
}

/** Mounted at /var/lib/davit. With no claim it is read-only, so that nothing is stored where it would be lost. */
export function storeVolume(claimName: string | undefined): Volume {
  const name = "objects";
  return claimName ? { name, persistentVolumeClaim: { claimName } } : { name, downwardAPI: {} };
}

export interface InstallObject {
  readonly [field: string]: unknown;
  readonly kind: string;
}

/** By what switches each group on. */
export function installObjects(
  inputs: Inputs,
): Record<"always" | "sandbox" | "routers" | "envoy", InstallObject[]> {
  const { namespace, routerName } = inputs;
  const service = (
    name: string,
    selects: string,
    ports: Record<string, number>,
    more: object = {},
  ): InstallObject => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: metadataOf(name, namespace),
    spec: {
      selector: selectorOf(selects),
      ports: Object.entries(ports).map(([name, port]) => ({ name, port })),
      ...more,
    },
  });
  const configMap = (name: string, data: object): InstallObject => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadataOf(name, namespace),
    data,
  });
  return {
    always: [
      ...account("davit", namespace, inputs.rights),
      configMap(CONFIG_MAP, { [CONFIG_FILE]: inputs.configText }),
      ...workload(
        "davit",
        inputs,
        inputs.replicas,
        davitPod("davit", inputs, [`--set=sandbox.routers=${inputs.routerAddresses}`]),
      ),
      service("davit", "davit", { api: PORTS.api, admin: PORTS.admin }),
    ],
    sandbox: [
      service("davit-gateway", routerName, { gateway: PORTS.gateway }),
      service("davit-ext-proc", routerName, { "ext-proc": PORTS.extProc }, { clusterIP: "None" }),
    ],
    routers: [
      ...account("davit-router", namespace, inputs.routerRights),
      ...workload(
        "davit-router",
        inputs,
        inputs.routerReplicas,
        davitPod("davit-router", { ...inputs, storeVolume: storeVolume(undefined) }, [
          "--router-only",
        ]),
      ),
      // A router that is draining still knows which sandboxes are in use.
      service(
        "davit-router",
        "davit-router",
        { "control-plane": PORTS.controlPlane },
        { clusterIP: "None", publishNotReadyAddresses: true },
      ),
    ],
    envoy: [
      configMap("davit-envoy", { "envoy.yaml": inputs.envoyConfigText }),
      ...workload("davit-envoy", inputs, inputs.envoyReplicas, envoyPod(inputs)),
      service("davit-envoy", "davit-envoy", { http: PORTS.envoy }),
    ],
  };
}

export function routerAddress(namespace: string): string {
  return `davit-router.${namespace}.svc:${PORTS.controlPlane}`;
}

export function extProcHost(namespace: string): string {
  return `davit-ext-proc.${namespace}.svc`;
}

function selectorOf(name: string): Record<string, string> {
  return { "davit.dev/component": name };
}

function labelsOf(name: string): Record<string, string> {
  return { "app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "davit" };
}

function metadataOf(name: string, namespace?: string): object {
  return { name, namespace, labels: labelsOf("davit") };
}

function account(name: string, namespace: string, rights: Rights): InstallObject[] {
  const apiGroup = "rbac.authorization.k8s.io";
  const grant = (
    kind: "ClusterRole" | "Role",
    role: string,
    scope: string | undefined,
    rules: unknown,
  ): InstallObject[] => [
    { apiVersion: `${apiGroup}/v1`, kind, metadata: metadataOf(role, scope), rules },
    {
      apiVersion: `${apiGroup}/v1`,
      kind: `${kind}Binding`,
      metadata: metadataOf(role, scope),
      roleRef: { apiGroup, kind, name: role },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    },
  ];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: metadataOf(name, namespace) },
    ...grant("ClusterRole", `${name}.${namespace}`, undefined, rights.cluster),
    ...grant("Role", name, namespace, rights.ownNamespace),
  ];
}

interface PodParts {
  readonly digest: string;
  readonly spec: PodSpec;
}

function workload(
  name: string,
  inputs: Inputs,
  replicas: number,
  { digest, spec }: PodParts,
): InstallObject[] {
  const metadata = metadataOf(name, inputs.namespace);
  const selector = { matchLabels: selectorOf(name) };
  const template = {
    metadata: {
      labels: { ...labelsOf(name), ...selectorOf(name) },
      annotations: { "davit.dev/config-digest": digest },
    },
    spec: {
      ...spec,
      enableServiceLinks: false,
      imagePullSecrets: inputs.pullSecrets,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: 65_532,
        runAsGroup: 65_532,
        fsGroup: 65_532,
        fsGroupChangePolicy: "OnRootMismatch",
        seccompProfile: { type: "RuntimeDefault" },
      },
      topologySpreadConstraints: [
        {
          maxSkew: 1,
          topologyKey: "kubernetes.io/hostname",
          whenUnsatisfiable: "ScheduleAnyway",
          labelSelector: selector,
        },
      ],
    },
  };
  const strategy = { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } };
  return [
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas, selector, strategy, template },
    },
    {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata,
      spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow" },
    },
  ];
}

const LOCKED_DOWN: Container["securityContext"] = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

function davitPod(name: string, inputs: Inputs, args: string[]): PodParts {
  const { envoy: _, ...listeners } = PORTS;
  const fixed = {
    namespace: inputs.namespace,
    leaderElection: true,
    ...Object.fromEntries(
      Object.entries(listeners).map(([listener, port]) => [`listen.${listener}`, `:${port}`]),
    ),
    "sandbox.agentImage": inputs.agentImage,
    "sandbox.shutdownDelay": SHUTDOWN_DELAY,
  };
  const probe = (path: string) => ({ httpGet: { path, port: "admin" }, timeoutSeconds: 5 });
  const container: Container = {
    name: "davit",
    image: inputs.image,
    args: [
      "run",
      `--config=${CONFIG_PATH}`,
      ...Object.entries(fixed).map(([key, value]) => `--set=${key}=${value}`),
      ...args,
    ],
    ports: Object.entries(listeners).map(([listener, containerPort]) => ({
      name: listener.replace(/[A-Z]/, "-$&").toLowerCase(),
      containerPort,
    })),
    readinessProbe: { ...probe("/readyz"), periodSeconds: 2 },
    livenessProbe: { ...probe("/healthz"), failureThreshold: 6 },
    resources: { requests: { cpu: "100m", memory: "192Mi" } },
    securityContext: LOCKED_DOWN,
    volumeMounts: [
      { name: "config", mountPath: CONFIG_FOLDER, readOnly: true },
      { name: "objects", mountPath: "/var/lib/davit" },
    ],
  };
  // Keys and certificates that the config file names come from the Secret, and lie beside it.
  const sources = [
    { configMap: { name: CONFIG_MAP } },
    { secret: { name: "davit-files", optional: true } },
  ];
  return {
    digest: inputs.configDigest,
    spec: {
      serviceAccountName: name,
      nodeSelector: { "kubernetes.io/arch": inputs.architecture },
      containers: [container],
      volumes: [{ name: "config", projected: { sources } }, inputs.storeVolume],
    },
  };
}

function envoyPod(inputs: Inputs): PodParts {
  const container: Container = {
    name: "envoy",
    image: inputs.envoyImage,
    command: [
      "envoy",
      "--config-path",
      "/etc/envoy/envoy.yaml",
      "--disable-hot-restart",
      "--concurrency",
      "2",
    ],
    ports: [{ name: "http", containerPort: PORTS.envoy }],
    readinessProbe: { tcpSocket: { port: "http" }, periodSeconds: 2 },
    lifecycle: { preStop: { sleep: { seconds: 7 } } },
    resources: { requests: { cpu: "100m", memory: "64Mi" } },
    securityContext: LOCKED_DOWN,
    volumeMounts: [{ name: "config", mountPath: "/etc/envoy", readOnly: true }],
  };
  return {
    digest: inputs.envoyConfigDigest,
    spec: {
      automountServiceAccountToken: false,
      containers: [container],
      volumes: [{ name: "config", configMap: { name: "davit-envoy" } }],
    },
  };
}
