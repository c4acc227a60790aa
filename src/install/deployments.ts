// The Pods of an install.
import {
  CONFIG_FOLDER,
  CONFIG_MAP,
  CONFIG_PATH,
  type Inputs,
  type InstallObject,
  labelsOf,
  metadataOf,
  PORTS,
  STORE_FOLDER,
  selectorOf,
} from "./inputs.ts";

/** Long enough for Services and Envoy's DNS to drop a stopping Pod. */
const SHUTDOWN_DELAY_SECONDS = 7;
/** The image's user. OpenShift refuses a Pod that names it, so it is named only where needed. */
const USER = 65_532;

const RESTRICTED_POD = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } };
const RESTRICTED_CONTAINER = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

interface Workload {
  readonly name: string;
  readonly replicas: number;
  readonly configDigest: string;
  readonly spec: object;
}

function deployment(
  { name, replicas, configDigest, spec }: Workload,
  { namespace, values, merge, ifSet }: Inputs,
): InstallObject[] {
  const metadata = metadataOf(name, namespace);
  const selector = { matchLabels: selectorOf(name) };
  const overNodes = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector: selector,
  };
  const spread = values.topologySpreadConstraints;
  const template = {
    metadata: {
      labels: merge(values.podLabels, { ...labelsOf(name), ...selectorOf(name) }),
      annotations: merge(values.podAnnotations, { "davit.dev/config-digest": configDigest }),
    },
    spec: {
      ...spec,
      enableServiceLinks: false,
      imagePullSecrets: values.imagePullSecrets,
      tolerations: values.tolerations,
      affinity: values.affinity,
      priorityClassName: values.priorityClassName,
      topologySpreadConstraints: ifSet<object[]>(spread, spread, [overNodes]),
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

function davitContainer(inputs: Inputs, lastArgument: string): object {
  const { values, merge, concat } = inputs;
  const { envoy: _, ...listeners } = PORTS;
  const fixed = {
    namespace: inputs.namespace,
    leaderElection: true,
    ...Object.fromEntries(
      Object.entries(listeners).map(([listener, port]) => [`listen.${listener}`, `[::]:${port}`]),
    ),
    "sandbox.agentImage": inputs.agentImage,
    "sandbox.shutdownDelay": `${SHUTDOWN_DELAY_SECONDS}s`,
    "workspace.login.shutdownDelay": `${SHUTDOWN_DELAY_SECONDS}s`,
  };
  const probe = (path: string) => ({ httpGet: { path, port: "admin" }, timeoutSeconds: 5 });
  return {
    name: "davit",
    image: values.image,
    args: [
      "run",
      `--config=${CONFIG_PATH}`,
      ...Object.entries(fixed).map(([key, value]) => `--set=${key}=${value}`),
      lastArgument,
    ],
    env: values.extraEnv,
    ports: Object.entries(listeners).map(([listener, containerPort]) => ({
      name: listener.replace(/[A-Z]/, "-$&").toLowerCase(),
      containerPort,
    })),
    readinessProbe: { ...probe("/readyz"), periodSeconds: 2 },
    livenessProbe: { ...probe("/healthz"), failureThreshold: 6 },
    resources: merge({ requests: { cpu: "100m", memory: "192Mi" } }, values.resources),
    securityContext: merge(RESTRICTED_CONTAINER, values.securityContext),
    volumeMounts: concat<object>(
      [
        { name: "config", mountPath: CONFIG_FOLDER, readOnly: true },
        { name: "objects", mountPath: STORE_FOLDER },
      ],
      values.extraVolumeMounts,
    ),
  };
}

export function davitDeployment(name: "davit" | "davit-router", inputs: Inputs): InstallObject[] {
  const { values, merge, concat, ifSet } = inputs;
  const { architecture, podSecurityContext } = values;
  const isRouter = name === "davit-router";
  const claimName = isRouter ? "" : values.objectStoreClaim;
  // With no claim it is read-only, so that nothing is stored where it would be lost.
  const store = ifSet<object>(
    claimName,
    { name: "objects", persistentVolumeClaim: { claimName } },
    { name: "objects", downwardAPI: {} },
  );
  // A new volume belongs to root.
  const forStore = ifSet(claimName, { fsGroup: USER, fsGroupChangePolicy: "OnRootMismatch" }, {});
  // Keys and certificates that the config file names come from the Secret, and lie beside it.
  const sources = [
    { configMap: { name: CONFIG_MAP } },
    { secret: { name: "davit-files", optional: true } },
  ];
  const role = isRouter ? "--router-only" : `--set=sandbox.routers=${inputs.routerAddresses}`;
  const spec = {
    serviceAccountName: name,
    nodeSelector: merge(
      ifSet(architecture, { "kubernetes.io/arch": architecture }, {}),
      values.nodeSelector,
    ),
    securityContext: merge(RESTRICTED_POD, ifSet(podSecurityContext, podSecurityContext, forStore)),
    containers: [davitContainer(inputs, role)],
    volumes: concat<object>(
      [{ name: "config", projected: { sources } }, store],
      values.extraVolumes,
    ),
  };
  const replicas = isRouter ? values.routerReplicas : values.replicas;
  return deployment({ name, replicas, configDigest: inputs.configDigest, spec }, inputs);
}

export function envoyDeployment(inputs: Inputs): InstallObject[] {
  const { values, merge, ifSet, envoyConfigDigest: configDigest } = inputs;
  const { image, replicas, resources, podSecurityContext: given } = values.envoy;
  const container = {
    name: "envoy",
    image,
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
    lifecycle: { preStop: { sleep: { seconds: SHUTDOWN_DELAY_SECONDS } } },
    resources: merge({ requests: { cpu: "100m", memory: "64Mi" } }, resources),
    securityContext: RESTRICTED_CONTAINER,
    volumeMounts: [{ name: "config", mountPath: "/etc/envoy", readOnly: true }],
  };
  const spec = {
    automountServiceAccountToken: false,
    nodeSelector: values.nodeSelector,
    securityContext: merge(
      RESTRICTED_POD,
      ifSet(given, given, { runAsUser: USER, runAsGroup: USER }),
    ),
    containers: [container],
    volumes: [{ name: "config", configMap: { name: "davit-envoy" } }],
  };
  return deployment({ name: "davit-envoy", replicas, configDigest, spec }, inputs);
}
