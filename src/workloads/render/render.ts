// From a registry to Kubernetes objects. Pure: the same input gives the same objects.

import {
  ConfigMaps,
  type Deployment,
  Deployments,
  PersistentVolumeClaims,
  type PodSpec,
  Secrets,
  secretData,
  secretValue,
} from "../../kube/builtin.ts";
import type { Draft, DraftMeta } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { ownerMarks, ownerSelector, REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import {
  DEPENDS_ON_ANNOTATION,
  filesName,
  nameOf,
  sortedEntries,
  valuesName,
  volumeClaimName,
  WORKLOAD_LABEL,
} from "../names.ts";
import { type Manifest, manifest, type Observed, type WorkloadLocation } from "../observed.ts";
import { type GraphNode, graphOf } from "../spec/graph.ts";
import type { WorkloadSet } from "../spec/schema.ts";
import { type Exposure, exposureOf, outputsOf, renderExposure } from "./exposure.ts";
import { fileKey, renderPod, variableKey } from "./pod.ts";
import { type PendingValue, type ResolvedValues, resolveValues } from "./values.ts";
import { renderClaim } from "./volumes.ts";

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
  /** Its files and secret values, then the Deployment that mounts them. */
  readonly runtime: readonly Manifest[];
}

/** In start order. The blueprint must be valid. */
export function render(
  workloadSet: WorkloadSet,
  location: WorkloadLocation,
  seen: Observed,
): Rendered[] {
  const { networking = {} } = workloadSet;
  const outputs = new Map<string, Record<string, string>>();
  const sources = { secrets: seen.secrets, outputsOf: (id: string) => outputs.get(id) ?? {} };
  return graphOf(workloadSet.workloads).nodes.map((node) => {
    const { id } = node.workload;
    const exposure = exposureOf(node.workload, networking);
    outputs.set(id, outputsOf(exposure, { namespace: location.namespace, networking }, seen));
    const values = resolveValues(node.workload, sources);
    const objects = renderWorkload(node, { workloadSet, location, seen, exposure, values });
    return { ...node, ...objects, outputs: sources.outputsOf(id), waits: values.waits };
  });
}

interface Inputs {
  readonly workloadSet: WorkloadSet;
  readonly location: WorkloadLocation;
  readonly seen: Observed;
  readonly exposure: Exposure;
  readonly values: ResolvedValues;
}

function renderWorkload({ workload, dependencies }: GraphNode, inputs: Inputs) {
  const { workloadSet, location, seen, exposure, values } = inputs;
  const { owner, namespace, ownerReferences } = location;
  const { id, replicas = 1 } = workload;
  const name = nameOf(id);
  const labels = { [WORKLOAD_LABEL]: name };
  const selector = { ...ownerSelector(owner), ...labels };
  const metadata = (of: string): DraftMeta => ({ name: of, namespace, labels, ownerReferences });

  const claims = sortedEntries(workload.persistence).map(([key, volume]) => {
    const claim = volumeClaimName(id, key);
    const live = seen.get(PersistentVolumeClaims, claim);
    return renderClaim(metadata(claim), volume, workloadSet.storageClassName, live);
  });
  const network = renderExposure(exposure, workloadSet.networking ?? {}, { metadata, selector });
  const { holders, digest } = renderValues(id, inputs, metadata);
  const pod = renderPod(workload, values, workloadSet);
  const revision = hashOf([pod, digest]);
  const marks = ownerMarks(owner);
  const deployment: Draft<Deployment> = {
    metadata: {
      ...metadata(name),
      annotations: {
        [REVISION_ANNOTATION]: revision,
        [DEPENDS_ON_ANNOTATION]: dependencies.map(nameOf).join(","),
      },
    },
    spec: {
      replicas,
      paused: false,
      revisionHistoryLimit: 1,
      strategy: strategyOf(pod),
      selector: { matchLabels: selector },
      template: {
        metadata: {
          labels: { ...marks.labels, ...labels, "app.kubernetes.io/name": name },
          annotations: { ...marks.annotations, [REVISION_ANNOTATION]: revision },
        },
        spec: pod,
      },
    },
  };
  const runtime = [...holders, manifest(Deployments, deployment)];
  return { name, replicas, revision, supporting: [...claims, ...network], runtime };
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
