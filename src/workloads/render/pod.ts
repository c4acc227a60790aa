// A workload's Pod.

import type { Container, PodSpec, Volume } from "../../kube/builtin.ts";
import { hashOf } from "../../lib/digest.ts";
import { filesName, nameOf, sortedEntries, valuesName, volumeClaimName } from "../names.ts";
import type { PodDefaults, Workload, WorkloadSet } from "../spec/schema.ts";
import { protocolOf } from "./exposure.ts";
import { mountedVolumes, renderMounts } from "./mounts.ts";
import { podVolumeName, seeding } from "./seed.ts";
import type { Resolved, ResolvedValues } from "./values.ts";
import { DATA_FOLDER } from "./volumes.ts";

/** The least time that a workload gets to pass its first check. */
const STARTUP_SECONDS = 600;
const FOR_EVER_SECONDS = 2 ** 31 - 1;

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
  stack: string,
): PodSpec {
  const { podDefaults = {}, networking } = workloadSet;
  const security = securityOf(podDefaults);
  const { user } = workload;
  const asUser = user && { runAsUser: user.uid, runAsGroup: user.gid };
  const resources = resourcesOf(workload);
  const expanded = new Set(workload.expand?.map((name) => `$(${name})`));
  const argument = (text: string) => (expanded.has(text) ? text : verbatim(text));
  const folders = renderMounts(workload, stack);
  const seeds = seeding(workload, podDefaults);
  const container: Container = {
    name: nameOf(workload.id),
    image: workload.artifact.image,
    command: (workload.command ?? []).map(argument),
    args: (workload.args ?? []).map(argument),
    workingDir: workload.workingDirectory,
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
      ...folders.mounts,
      ...values.files.map((file) => ({
        name: file.isSecret ? "secret-files" : "files",
        mountPath: file.name,
        subPath: fileKey(file),
        readOnly: true,
      })),
    ],
    ...probesOf(workload),
    resources,
    securityContext: layered(security.container, asUser, workload.securityContext),
  };
  return {
    enableServiceLinks: false,
    automountServiceAccountToken: false,
    securityContext: security.pod,
    imagePullSecrets: podDefaults.imagePullSecrets,
    nodeSelector: podDefaults.nodeSelector,
    tolerations: podDefaults.tolerations,
    topologySpreadConstraints: podDefaults.topologySpreadConstraints,
    priorityClassName: podDefaults.priorityClassName,
    restartPolicy: workload.job && "Never",
    terminationGracePeriodSeconds:
      workload.terminationGracePeriodSeconds ?? podDefaults.terminationGracePeriodSeconds,
    initContainers: seeds.containers.map((seed) => ({
      ...seed,
      resources,
      securityContext: layered(security.container, asUser, seed.securityContext),
      command: seed.command?.map(verbatim),
    })),
    containers: [container],
    volumes: [...volumesOf(workload, values), ...folders.volumes, ...seeds.volumes],
  };
}

function layered<T extends object>(...layers: (T | undefined)[]): T | undefined {
  return layers.some(Boolean) ? Object.assign({}, ...layers) : undefined;
}

/**
 * Fits a Pod to its claims. `inFolder` names its own volumes that have a data folder. This is no
 * part of the revision, which follows the user's input alone.
 */
export function fitToClaims(
  pod: PodSpec,
  workload: Workload,
  inFolder: readonly string[],
): PodSpec {
  const names = new Set(inFolder.map(podVolumeName));
  const fit = (container: Container): Container => ({
    ...container,
    volumeMounts: container.volumeMounts?.map((mount) =>
      names.has(mount.name) ? { ...mount, subPath: DATA_FOLDER } : mount,
    ),
  });
  const own = Object.keys(workload.persistence ?? {}).length;
  const { runAsUser, runAsGroup } = {
    ...pod.securityContext,
    ...pod.containers[0]?.securityContext,
  };
  // A new disk is root's. With an older claim, a group would restart a Pod whose spec is unchanged.
  const hasClaims = own + mountedVolumes(workload).length > 0;
  const needsGroup = hasClaims && runAsUser && (workload.user || inFolder.length === own);
  const group =
    needsGroup && pod.securityContext?.fsGroup === undefined
      ? { fsGroup: runAsGroup ?? runAsUser, fsGroupChangePolicy: "OnRootMismatch" }
      : undefined;
  return {
    ...pod,
    securityContext: layered<NonNullable<PodSpec["securityContext"]>>(group, pod.securityContext),
    initContainers: pod.initContainers?.map(fit),
    containers: pod.containers.map(fit),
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

function volumesOf(workload: Workload, { files }: ResolvedValues): Volume[] {
  const { id, persistence } = workload;
  const volumes: Volume[] = sortedEntries(persistence).map(([volume]) => ({
    name: podVolumeName(volume),
    persistentVolumeClaim: { claimName: volumeClaimName(id, volume) },
  }));
  const { plain, hidden } = Object.groupBy(files, (it) => (it.isSecret ? "hidden" : "plain"));
  if (plain) {
    const items = itemsOf(workload, plain);
    volumes.push({ name: "files", configMap: { name: filesName(id), items } });
  }
  if (hidden) {
    const items = itemsOf(workload, hidden);
    volumes.push({ name: "secret-files", secret: { secretName: valuesName(id), items } });
  }
  return volumes;
}

/** Undefined while every file has the default mode. */
function itemsOf({ fileModes = {}, command = [] }: Workload, files: readonly Resolved[]) {
  const items = files.map((file) => {
    const mode = fileModes[file.name] ?? (file.name === command[0] ? "0755" : undefined);
    const key = fileKey(file);
    return { key, path: key, mode: mode === undefined ? undefined : Number.parseInt(mode, 8) };
  });
  return items.some(({ mode }) => mode !== undefined) ? items : undefined;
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
  const restarts = health.restart ?? true;
  const patience = Math.max(STARTUP_SECONDS, intervalSeconds * failureThreshold);
  return {
    // Every second, so that dependents start promptly whatever the interval.
    startupProbe: probe(1, restarts ? patience : FOR_EVER_SECONDS),
    readinessProbe: probe(intervalSeconds, failureThreshold),
    livenessProbe: restarts ? probe(intervalSeconds, 3 * failureThreshold) : undefined,
  };
}
