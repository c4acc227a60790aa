// From a registry to Kubernetes objects. Pure: the same input gives the same objects.

import {
  ConfigMaps,
  Deployments,
  PersistentVolumeClaims,
  type PodSpec,
  Secrets,
  secretData,
  secretValue,
} from "../../kube/builtin.ts";
import type { DraftMeta } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { ownerMarks, ownerSelector, REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import { Jobs } from "../jobs.ts";
import {
  DEPENDS_ON_ANNOTATION,
  filesName,
  jobName,
  nameOf,
  SHARING_LABEL,
  STACK_VOLUME,
  sortedEntries,
  valuesName,
  volumeClaimName,
  WORKLOAD_LABEL,
} from "../names.ts";
import {
  isStack,
  type Manifest,
  manifest,
  type Observed,
  type WorkloadLocation,
} from "../observed.ts";
import { type GraphNode, graphOf } from "../spec/graph.ts";
import type { StackVolume, Workload, WorkloadSet } from "../spec/schema.ts";
import { type Exposure, exposureOf, outputsOf, renderExposure } from "./exposure.ts";
import { mountedVolumes, sharedVolumes } from "./mounts.ts";
import { fileKey, fitToClaims, renderPod, variableKey } from "./pod.ts";
import { type PendingValue, type ResolvedValues, resolveValues } from "./values.ts";
import { hasDataFolder, renderClaim } from "./volumes.ts";

const SALT_KEY = "salt";

export interface Rendered extends GraphNode {
  readonly name: string;
  readonly replicas: number;
  readonly revision: string;
  readonly outputs: Readonly<Record<string, string>>;
  /** What its values lack. While there is one, `runtime` must not be applied. */
  readonly waits: readonly PendingValue[];
  /** Volumes, Services and routes, which need not wait for anything. */
  readonly supporting: readonly Manifest[];
  /** Its files and secret values, then the Deployment or Job that mounts them. */
  readonly runtime: readonly Manifest[];
}

/** In start order. The blueprint must be valid. */
export function render(
  workloadSet: WorkloadSet,
  location: WorkloadLocation,
  seen: Observed,
): Rendered[] {
  const { networking = {} } = workloadSet;
  const { nodes } = graphOf(workloadSet.workloads);
  const exposed = nodes.map((node) => ({ node, exposure: exposureOf(node.workload, networking) }));
  const place = { namespace: location.namespace, networking };
  const outputs = new Map(
    exposed.map(({ node, exposure }) => [node.workload.id, outputsOf(exposure, place, seen)]),
  );
  const sources = { secrets: seen.secrets, outputsOf: (id: string) => outputs.get(id) ?? {} };
  const shared = sharedVolumes(workloadSet.workloads);
  return exposed.map(({ node, exposure }) => {
    const values = resolveValues(node.workload, sources);
    const objects = renderWorkload(node, { workloadSet, location, seen, exposure, values, shared });
    return {
      ...node,
      ...objects,
      outputs: sources.outputsOf(node.workload.id),
      waits: values.waits,
    };
  });
}

interface Inputs {
  readonly workloadSet: WorkloadSet;
  readonly location: WorkloadLocation;
  readonly seen: Observed;
  readonly exposure: Exposure;
  readonly values: ResolvedValues;
  readonly shared: ReadonlySet<string>;
}

function renderWorkload({ workload, dependencies }: GraphNode, inputs: Inputs) {
  const { workloadSet, location, exposure } = inputs;
  const { owner, namespace, ownerReferences } = location;
  const name = nameOf(workload.id);
  const labels = { [WORKLOAD_LABEL]: name };
  const selector = { ...ownerSelector(owner), ...labels };
  const metadata = (of: string): DraftMeta => ({ name: of, namespace, labels, ownerReferences });

  const network = renderExposure(exposure, workloadSet.networking ?? {}, { metadata, selector });
  const supporting = [...renderClaims(workload, inputs, metadata), ...network];
  const { holders, digest } = renderValues(workload.id, inputs, metadata);
  const { template, revision } = renderTemplate(workload, inputs, digest);
  const annotations = {
    [REVISION_ANNOTATION]: revision,
    [DEPENDS_ON_ANNOTATION]: dependencies.map(nameOf).join(","),
  };
  const scaledTo = scaledByOthers(workload, inputs);
  const replicas = workload.replicas ?? scaledTo ?? 1;
  const runner = workload.job
    ? manifest(Jobs, {
        metadata: { ...metadata(jobName(workload.id, revision)), annotations },
        spec: { backoffLimit: workload.job.retries ?? 0, podReplacementPolicy: "Failed", template },
      })
    : manifest(Deployments, {
        metadata: { ...metadata(name), annotations },
        spec: {
          // Left out of an apply, a count that another has set stays, and davit's own returns to 1.
          replicas: scaledTo ? undefined : replicas,
          paused: false,
          revisionHistoryLimit: 1,
          strategy: strategyOf(template.spec),
          selector: { matchLabels: selector },
          template,
        },
      });
  return { name, replicas, revision, supporting, runtime: [...holders, runner] };
}

function scaledByOthers(workload: Workload, { location, seen }: Inputs): number | undefined {
  const { id, replicas, persistence = {}, ports = {} } = workload;
  const mustBeAlone =
    Object.keys(persistence).length + mountedVolumes(workload).length > 0 ||
    Object.values(ports).some(({ publishedPort }) => publishedPort);
  if (replicas !== undefined || mustBeAlone || workload.job || !isStack(location)) return undefined;
  const present = seen.get(Deployments, nameOf(id))?.spec?.replicas ?? 0;
  return present > 1 ? present : undefined;
}

/** Each workload that mounts a stack's volume has its claim, so none starts on a stranger's. */
function renderClaims(
  workload: Workload,
  { workloadSet: { volumes = {}, storageClassName }, location, seen }: Inputs,
  metadata: (name: string) => DraftMeta,
): Manifest[] {
  const claim = (meta: DraftMeta, volume: StackVolume) =>
    renderClaim(meta, volume, storageClassName, seen.get(PersistentVolumeClaims, meta.name));
  const own = sortedEntries(workload.persistence).map(([key, volume]) =>
    claim(metadata(volumeClaimName(workload.id, key)), volume),
  );
  const labels = { [WORKLOAD_LABEL]: STACK_VOLUME };
  const ofStack = mountedVolumes(workload).flatMap((key) => {
    const name = volumeClaimName(location.owner.metadata.name, key);
    return volumes[key] ? claim({ ...metadata(name), labels }, volumes[key]) : [];
  });
  return [...own, ...ofStack];
}

function renderTemplate(workload: Workload, inputs: Inputs, digest: string) {
  const { workloadSet, location, seen, values, shared } = inputs;
  const { owner } = location;
  const name = nameOf(workload.id);
  const sharing = mountedVolumes(workload).some((volume) => shared.has(volume))
    ? { ...ownerSelector(owner), [SHARING_LABEL]: "true" }
    : undefined;
  const together = {
    labelSelector: { matchLabels: sharing },
    topologyKey: "kubernetes.io/hostname",
  };
  const { labels, annotations, affinity } = workloadSet.podDefaults ?? {};
  const required = affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const podAffinity = {
    ...affinity?.podAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: [...required, together],
  };
  const pod: PodSpec = {
    ...renderPod(workload, values, workloadSet, owner.metadata.name),
    affinity: sharing ? { ...affinity, podAffinity } : affinity,
  };
  const revision = hashOf([
    pod,
    digest,
    ...(labels || annotations ? [{ labels, annotations }] : []),
  ]);
  const inFolder = Object.keys(workload.persistence ?? {}).filter(
    (key) =>
      isStack(location) &&
      hasDataFolder(seen.get(PersistentVolumeClaims, volumeClaimName(workload.id, key))),
  );
  const marks = ownerMarks(owner);
  const metadata = {
    labels: {
      ...labels,
      ...marks.labels,
      ...sharing,
      [WORKLOAD_LABEL]: name,
      "app.kubernetes.io/name": name,
    },
    annotations: { ...annotations, ...marks.annotations, [REVISION_ANNOTATION]: revision },
  };
  return { revision, template: { metadata, spec: fitToClaims(pod, workload, inFolder) } };
}

/** The ConfigMap and the Secret, and a digest that changes when what they hold does. */
function renderValues(id: string, { values, seen }: Inputs, metadata: (name: string) => DraftMeta) {
  const holders: Manifest[] = [];
  const plain = values.files.filter((file) => !file.isSecret);
  const files = Object.fromEntries(plain.map((file) => [fileKey(file), file.bytes.toString()]));
  if (plain.length > 0)
    holders.push(manifest(ConfigMaps, { metadata: metadata(filesName(id)), data: files }));

  const hidden = [
    ...values.variables.filter((it) => it.isSecret).map((it) => [variableKey(it), it.bytes]),
    ...values.files.filter((it) => it.isSecret).map((it) => [fileKey(it), it.bytes]),
  ];
  if (hidden.length === 0) return { holders, digest: hashOf(files) };
  // The digest shows in the Deployment. With a salt that only readers of Secrets can know, it is
  // of no use for testing guesses.
  const live = seen.get(Secrets, valuesName(id));
  const salt = (live && secretValue(live, SALT_KEY)) ?? hashOf(values.sources, 32);
  const data = secretData({ ...Object.fromEntries(hidden), [SALT_KEY]: salt });
  holders.push(manifest(Secrets, { metadata: metadata(valuesName(id)), data }));
  return { holders, digest: hashOf([files, data]) };
}

/** Two Pods can share neither a volume nor a node's port, so the old one goes first. */
function strategyOf({ volumes = [], containers }: PodSpec) {
  const isExclusive =
    volumes.some((volume) => volume.persistentVolumeClaim) ||
    containers.some(({ ports = [] }) => ports.some((port) => port.hostPort));
  // The defaults are spelled out: left to the server, they would stay and block Recreate.
  const rollingUpdate = { maxSurge: "25%", maxUnavailable: 0 };
  return isExclusive ? { type: "Recreate" } : { type: "RollingUpdate", rollingUpdate };
}
