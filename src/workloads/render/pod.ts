// A workload's Pod.

import type { Container, PodSpec, Volume } from "../../kube/builtin.ts";
import { hashOf } from "../../lib/digest.ts";
import { filesName, nameOf, sortedEntries, valuesName, volumeClaimName } from "../names.ts";
import type { PodDefaults, Workload, WorkloadSet } from "../spec/schema.ts";
import { protocolOf } from "./exposure.ts";
import { podVolumeName, seeding } from "./seed.ts";
import type { Resolved, ResolvedValues } from "./values.ts";

/** The least time that a workload gets to pass its first check. */
const STARTUP_SECONDS = 600;

export const variableKey = ({ name }: Resolved): string => `env.${name}`;
export const fileKey = ({ name }: Resolved): string => `file.${hashOf(name)}`;

/** Kubernetes expands `$(NAME)` and `$$` in variables, commands and arguments. */
export function verbatim(text: string): string {
  return text.replaceAll("$", () => "$$");
}

/** Empty lists are spelled out, so that an item added by hand shows as drift. */
export function renderPod(
  workload: Workload,
  values: ResolvedValues,
  workloadSet: WorkloadSet,
): PodSpec {
  const { podDefaults = {}, networking } = workloadSet;
  const security = securityOf(podDefaults);
  const common = { resources: resourcesOf(workload), securityContext: security.container };
  const seeds = seeding(workload, podDefaults);
  const container: Container = {
    name: nameOf(workload.id),
    image: workload.artifact.image,
    command: (workload.command ?? []).map(verbatim),
    args: (workload.args ?? []).map(verbatim),
    env: values.variables.map((variable) => variableOf(workload, variable)),
    envFrom: [],
    ports: sortedEntries(workload.ports).map(([, port]) => ({
      containerPort: port.port,
      protocol: protocolOf(port),
      hostPort: networking?.publishWith === "hostPort" ? port.publishedPort : undefined,
    })),
    volumeMounts: [
      ...sortedEntries(workload.persistence).map(([id, { mountPath }]) => ({
        name: podVolumeName(id),
        mountPath,
      })),
      ...values.files.map((file) => ({
        name: file.isSecret ? "secret-files" : "files",
        mountPath: file.name,
        subPath: fileKey(file),
        readOnly: true,
      })),
    ],
    ...probesOf(workload),
    ...common,
  };
  return {
    enableServiceLinks: false,
    automountServiceAccountToken: false,
    securityContext: security.pod,
    imagePullSecrets: podDefaults.imagePullSecrets,
    nodeSelector: podDefaults.nodeSelector,
    tolerations: podDefaults.tolerations,
    terminationGracePeriodSeconds: podDefaults.terminationGracePeriodSeconds,
    initContainers: seeds.containers.map((seed) => ({
      ...seed,
      ...common,
      command: seed.command?.map(verbatim),
    })),
    containers: [container],
    volumes: [...volumesOf(workload, values), ...seeds.volumes],
  };
}

function variableOf({ id }: Workload, variable: Resolved) {
  const { name, bytes, isSecret } = variable;
  if (!isSecret) return { name, value: verbatim(bytes.toString()) };
  return {
    name,
    valueFrom: { secretKeyRef: { name: valuesName(id), key: variableKey(variable) } },
  };
}

function volumesOf({ id, persistence }: Workload, { files }: ResolvedValues): Volume[] {
  const volumes: Volume[] = sortedEntries(persistence).map(([volume]) => ({
    name: podVolumeName(volume),
    persistentVolumeClaim: { claimName: volumeClaimName(id, volume) },
  }));
  if (files.some((file) => !file.isSecret))
    volumes.push({ name: "files", configMap: { name: filesName(id) } });
  if (files.some((file) => file.isSecret))
    volumes.push({ name: "secret-files", secret: { secretName: valuesName(id) } });
  return volumes;
}

function resourcesOf({ resources = {} }: Workload): Container["resources"] {
  const amounts = (cpu?: number, memory?: number) =>
    cpu || memory
      ? { ...(cpu && { cpu: `${cpu}m` }), ...(memory && { memory: `${memory}Mi` }) }
      : undefined;
  return {
    requests: amounts(resources.cpuMillis, resources.memoryMiB),
    limits: amounts(resources.cpuLimitMillis, resources.memoryLimitMiB),
  };
}

/** Many images start as root and need its capabilities, so only non-root Pods are locked down. */
function securityOf({ securityContext: pod, containerSecurityContext: container }: PodDefaults) {
  if (!(container?.runAsNonRoot ?? pod?.runAsNonRoot)) return { pod, container };
  return {
    pod: { seccompProfile: { type: "RuntimeDefault" }, ...pod },
    container: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] }, ...container },
  };
}

function probesOf({ health }: Workload): Partial<Container> {
  if (!health) return {};
  const { intervalSeconds = 10, timeoutSeconds = 1, failureThreshold = 3 } = health;
  const probe = (periodSeconds: number, failures: number) => ({
    ...(health.kind === "http" && { httpGet: { port: health.port, path: health.path } }),
    ...(health.kind === "tcp" && { tcpSocket: { port: health.port } }),
    ...(health.kind === "command" && { exec: { command: health.command.map(verbatim) } }),
    periodSeconds,
    timeoutSeconds,
    failureThreshold: failures,
  });
  return {
    // Every second, so that dependents start promptly whatever the interval.
    startupProbe: probe(1, Math.max(STARTUP_SECONDS, intervalSeconds * failureThreshold)),
    readinessProbe: probe(intervalSeconds, failureThreshold),
    livenessProbe: probe(intervalSeconds, 3 * failureThreshold),
  };
}
