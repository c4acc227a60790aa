// The class as it was when a workspace started, so that an edit can wait for its next start.
//
// It is kept in `ws-<name>`, where the team cannot write. It is kept under either policy, because
// one edit may both choose `OnNextStart` and change an image.

import { gunzipSync, gzipSync } from "node:zlib";
import { type ConfigMap, ConfigMaps } from "../kube/builtin.ts";
import { hashOf } from "../lib/digest.ts";
import { problemOf } from "../runtime/controller/outcomes.ts";
import { applyOwned } from "../runtime/ownership/apply.ts";
import { isOwnedBy, REVISION_ANNOTATION } from "../runtime/ownership/marks.ts";
import type { ClusterLink } from "./clusters/cluster.ts";
import type { Workspace, WorkspaceClass } from "./kinds.ts";
import { namespaceOf } from "./namespace.ts";

type ClassSpec = WorkspaceClass["spec"];

const NAME = "davit-started-class";
const CLASS_ANNOTATION = "davit.dev/workspace-class";
/** Compressed, as a class may be larger than a ConfigMap. */
const KEY = "spec.json.gz";
/** Above any class. On another cluster, the record is in its tenant's hands. */
const MAX_BYTES = 4 * 1024 * 1024;

const revisions = new WeakMap<WorkspaceClass, string>();

/** The class to run: `current` itself, unless a running workspace is to stay as it started. */
export async function classToRun(
  { cluster, kube }: ClusterLink,
  workspace: Workspace,
  current: WorkspaceClass,
  isRunning: boolean,
): Promise<WorkspaceClass> {
  const cache = await cluster.managed(ConfigMaps);
  const ref = { namespace: namespaceOf(workspace), name: NAME };
  const { spec, metadata } = current;
  const revision = revisions.getOrInsertComputed(current, () => hashOf(startFieldsOf(spec)));
  const record = cache.get(ref);
  const noted = record && isOwnedBy(record, workspace) ? record.metadata.annotations : undefined;
  const isSameClass = noted?.[CLASS_ANNOTATION] === metadata.name;
  if (isSameClass && noted?.[REVISION_ANNOTATION] === revision) return current;
  const waits = spec.updatePolicy === "OnNextStart";
  const started = waits && isRunning && isSameClass && record && specIn(record);
  if (started) return { ...current, spec: asStarted(spec, started) };
  if (Object.keys(spec.workloads ?? {}).length === 0) return current;

  const annotations = { [CLASS_ANNOTATION]: metadata.name, [REVISION_ANNOTATION]: revision };
  const packed = gzipSync(JSON.stringify(spec)).toString("base64");
  const draft = { metadata: { ...ref, annotations }, binaryData: { [KEY]: packed } };
  const write = () => applyOwned(kube, ConfigMaps, draft, { owner: workspace, cache });
  // A quota that refuses the record must not stall a workspace that has no need of it.
  await (waits ? write() : problemOf(write));
  return current;
}

/** What Pods are made from, and where in them the endpoints lead. */
function startFieldsOf(spec: ClassSpec) {
  const { workloads, podDefaults, storageClassName, extendedResources, accessEndpoints } = spec;
  const backends = accessEndpoints.map(({ name, port, serviceName }) => [name, port, serviceName]);
  return { workloads, podDefaults, storageClassName, extendedResources, backends };
}

/** An endpoint that is removed, or gets a filter, does so at once: that may be what protects it. */
function asStarted(current: ClassSpec, started: ClassSpec): ClassSpec {
  const { backends: _, ...ofPods } = startFieldsOf(started);
  const accessEndpoints = current.accessEndpoints.flatMap((endpoint) => {
    const before = started.accessEndpoints.find(({ name }) => name === endpoint.name);
    return before ? [{ ...endpoint, port: before.port, serviceName: before.serviceName }] : [];
  });
  return { ...current, ...ofPods, accessEndpoints };
}

function specIn({ binaryData }: ConfigMap): ClassSpec | undefined {
  try {
    const packed = Buffer.from(binaryData?.[KEY] ?? "", "base64");
    const text = gunzipSync(packed, { maxOutputLength: MAX_BYTES }).toString();
    const spec = JSON.parse(text) as ClassSpec;
    return Array.isArray(spec.accessEndpoints) ? spec : undefined;
  } catch {
    // A damaged record is as good as none, and is replaced.
    return undefined;
  }
}
