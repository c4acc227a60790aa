// The Pods of an instance.

import type { Container, PodSpec } from "../../kube/builtin.ts";
import { hashOf } from "../../lib/digest.ts";
import { ownerMarks, REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import { EXPORTER } from "../config/credentials.ts";
import { FILES_PATH, RUN_PATH } from "../config/files.ts";
import { derivedMaxMemory } from "../config/settings.ts";
import { type InstanceSpec, REQUESTS } from "../fields.ts";
import {
  BUS_PORT,
  CONTAINER,
  headlessName,
  type InstanceObject,
  modeOf,
  portOf,
  ROLE_LABEL,
  serverSelector,
  shardSelector,
} from "../instance/layout.ts";

const RESTRICTED = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

/** A digest of what the user asked for, not of the template: a new davit restarts nothing. */
export function podRevisionOf({ spec, metadata }: InstanceObject, image: string): string {
  const { annotations = {} } = metadata;
  return hashOf({
    image,
    imagePullPolicy: spec.imagePullPolicy,
    imagePullSecrets: spec.imagePullSecrets,
    resources: spec.resources,
    antiAffinity: spec.antiAffinity,
    affinity: spec.affinity,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    topologySpreadConstraints: spec.topologySpreadConstraints,
    priorityClassName: spec.priorityClassName,
    serviceAccountName: spec.serviceAccountName,
    securityContext: spec.securityContext,
    podLabels: spec.podLabels,
    podAnnotations: spec.podAnnotations,
    exporter: spec.exporter,
    modules: spec.modules,
    ipFamily: spec.access?.ipFamily,
    restartedAt: annotations[REQUESTS.restartedAt],
    kubectlRestartedAt: annotations["kubectl.kubernetes.io/restartedAt"],
  });
}

/** What every Pod of the instance has, whatever it runs. */
export function placement(spec: InstanceSpec) {
  return {
    enableServiceLinks: false,
    automountServiceAccountToken: false,
    imagePullSecrets: spec.imagePullSecrets,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    serviceAccountName: spec.serviceAccountName,
    securityContext: {
      runAsNonRoot: spec.securityContext?.runAsUser !== 0,
      seccompProfile: { type: "RuntimeDefault" },
      ...defaultUser(spec.securityContext),
      ...spec.securityContext,
    },
  } satisfies Partial<PodSpec>;
}

/** The official image names no user. An empty context leaves the choice to the image or the platform. */
function defaultUser(given: InstanceSpec["securityContext"]) {
  const isChosen =
    given && (Object.keys(given).length === 0 || "runAsUser" in given || "runAsNonRoot" in given);
  return isChosen ? {} : { runAsUser: 999, runAsGroup: 999, fsGroup: 999 };
}

export function serverContainer({ imagePullPolicy, resources }: InstanceSpec, image: string) {
  return {
    name: CONTAINER,
    image,
    imagePullPolicy,
    resources: resources as Container["resources"],
    securityContext: RESTRICTED,
  };
}

export function podTemplate(object: InstanceObject, shard: number, image: string) {
  const { spec, metadata } = object;
  const marks = ownerMarks(object);
  const parent = metadata.ownerReferences?.find(({ kind }) => kind === "ValkeyFailover");
  const pod: PodSpec = {
    ...placement(spec),
    affinity: { ...antiAffinity(object, shard), ...spec.affinity },
    topologySpreadConstraints: spec.topologySpreadConstraints,
    priorityClassName: spec.priorityClassName,
    terminationGracePeriodSeconds: 120,
    containers: [server(object, shard, image), ...exporter(object)],
    volumes: [
      { name: "files", secret: { secretName: `${metadata.name}-files` } },
      { name: "run", emptyDir: {} },
      ...(spec.storage ? [] : [{ name: "data", emptyDir: {} }]),
    ],
  };
  return {
    metadata: {
      labels: {
        ...spec.podLabels,
        ...marks.labels,
        ...shardSelector(object, shard),
        ...serverSelector(object),
        "app.kubernetes.io/instance": parent?.name ?? metadata.name,
        ...(modeOf(object) === "sentinel" && { [ROLE_LABEL]: "sentinel" }),
      },
      annotations: {
        ...spec.podAnnotations,
        ...marks.annotations,
        [REVISION_ANNOTATION]: podRevisionOf(object, image),
      },
    },
    spec: pod,
  };
}

function server(object: InstanceObject, shard: number, image: string): Container {
  const { spec } = object;
  const mode = modeOf(object);
  const script = (name: string): string[] => ["sh", `${FILES_PATH}/${name}.sh`];
  const field = (name: string, fieldPath: string) => ({
    name,
    valueFrom: { fieldRef: { fieldPath } },
  });
  const modules = (spec.modules ?? []).flatMap(({ path, args = [] }) => [
    "--loadmodule",
    path,
    ...args,
  ]);
  return {
    ...serverContainer(spec, image),
    command: script("start"),
    // Kubernetes would expand $(NAME).
    args:
      mode === "sentinel" ? ["--sentinel"] : modules.map((arg) => arg.replaceAll("$", () => "$$")),
    env: [
      field("POD_NAME", "metadata.name"),
      field("POD_UID", "metadata.uid"),
      field("POD_IPS", "status.podIPs"),
      { name: "MODE", value: mode },
      { name: "HEADLESS_SERVICE", value: headlessName(object, shard) },
      { name: "DURABLE", value: spec.storage ? "yes" : "" },
      { name: "IP_FAMILY", value: spec.access?.ipFamily ?? "" },
      {
        name: "MAXMEMORY",
        value: mode === "sentinel" ? "" : derivedMaxMemory(spec.resources?.limits?.memory),
      },
    ],
    ports: [
      { name: "valkey", containerPort: portOf(object) },
      ...(mode === "cluster" ? [{ name: "bus", containerPort: BUS_PORT }] : []),
    ],
    // There is no liveness probe: killing a server that is merely busy would cost its data.
    readinessProbe: {
      exec: { command: script("ready") },
      periodSeconds: 10,
      timeoutSeconds: 8,
      failureThreshold: 2,
    },
    lifecycle: mode === "sentinel" ? undefined : { preStop: { exec: { command: script("stop") } } },
    volumeMounts: [
      { name: "files", mountPath: FILES_PATH, readOnly: true },
      { name: "run", mountPath: RUN_PATH },
      { name: "data", mountPath: "/data" },
    ],
  };
}

function exporter({ spec: { exporter: wanted }, metadata }: InstanceObject): Container[] {
  if (!wanted) return [];
  const secretKeyRef = { name: `${metadata.name}-files`, key: "exporter-password" };
  return [
    {
      name: "exporter",
      image: wanted.image,
      resources: wanted.resources as Container["resources"],
      securityContext: wanted.securityContext ?? RESTRICTED,
      env: [
        { name: "REDIS_ADDR", value: `unix://${RUN_PATH}/server.sock` },
        { name: "REDIS_USER", value: EXPORTER },
        { name: "REDIS_PASSWORD", valueFrom: { secretKeyRef } },
      ],
      ports: [{ name: "metrics", containerPort: 9121 }],
      volumeMounts: [{ name: "run", mountPath: RUN_PATH }],
    },
  ];
}

function antiAffinity(object: InstanceObject, shard: number): PodSpec["affinity"] {
  const preset = object.spec.antiAffinity;
  if (preset === "None") return {};
  const apart = (matchLabels: Record<string, string>) => ({
    topologyKey: "kubernetes.io/hostname",
    labelSelector: { matchLabels },
  });
  const [inShard, all] = [apart(shardSelector(object, shard)), apart(serverSelector(object))];
  const required = { Preferred: undefined, RequiredInShard: [inShard], Required: [all] }[preset];
  return {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: required,
      preferredDuringSchedulingIgnoredDuringExecution: [
        { weight: 100, podAffinityTerm: inShard },
        { weight: 10, podAffinityTerm: all },
      ],
    },
  };
}
