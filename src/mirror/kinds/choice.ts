// Which kinds may be mirrored, and whether one is in use.
import { ConfigMaps, Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { DiscoveredResource, Discovery } from "../../kube/discovery.ts";
import { apiVersionOf, type Resource } from "../../kube/resource.ts";
import { GROUP } from "../../runtime/kinds/kind.ts";
import type { MirrorFinding } from "../model.ts";
import { kindEntries, type MirrorSettings } from "../settings.ts";
import { DISCOVER, groupKindOf, kindNameOf, parseKindName } from "./names.ts";

const NEEDED_VERBS = ["get", "list", "watch", "create", "update", "delete"];

/** Kubernetes makes these itself, often with the labels of their parent. */
const GENERATED = new Set([
  ...["Pod", "Event", "Event.events.k8s.io", "Endpoints", "EndpointSlice.discovery.k8s.io"],
  ...["ReplicaSet.apps", "ControllerRevision.apps", "Lease.coordination.k8s.io"],
  "CSIStorageCapacity.storage.k8s.io",
]);

/** A copy of one of these grants rights, runs code, takes storage or changes what is allowed. */
const POWERFUL_KINDS = new Set([
  ...["ServiceAccount", "ReplicationController", "PodTemplate", "PersistentVolumeClaim"],
  ...["ResourceQuota", "LimitRange"],
]);
const POWERFUL_GROUPS = [
  ...["apps", "batch", "autoscaling", "policy", "authorization.k8s.io", "resource.k8s.io"],
  ...["gateway.networking.k8s.io", "storage.k8s.io", "cert-manager.io", "external-secrets.io"],
  ...["argoproj.io", "fluxcd.io", "tekton.dev", "knative.dev", "keda.sh", "kubevirt.io"],
  ...["kyverno.io", "cilium.io", "projectcalico.org", "security.istio.io", "longhorn.io"],
];
const POWERFUL_NAMES = /(Policy|Role|RoleBinding|Grant|Deployment|StatefulSet|DaemonSet|Job)$/;

export interface KindChoice {
  readonly allowed: readonly Resource[];
  /** What `discover` passes over until it is named. */
  readonly withheld: readonly Resource[];
  /** By kind name: those that are named and cannot be mirrored. */
  readonly problems: ReadonlyMap<string, MirrorFinding>;
}

/** Secrets and ConfigMaps, if they are wanted. They need no discovery. */
export function coreKinds(settings: MirrorSettings): Resource[] {
  const entries = kindEntries(settings);
  return [Secrets, ConfigMaps].filter(
    (kind) => entries.includes(DISCOVER) || entries.includes(kindNameOf(kind)),
  );
}

export function chooseKinds(settings: MirrorSettings, { resources, stale }: Discovery): KindChoice {
  const entries = kindEntries(settings);
  const allowed: Resource[] = [];
  const withheld: Resource[] = [];
  const problems = new Map<string, MirrorFinding>();
  const seen = new Set<string>();
  for (const name of entries.filter((entry) => entry !== DISCOVER)) {
    const served = resources.find((resource) => kindNameOf(resource) === name);
    seen.add(groupKindOf(parseKindName(name)));
    if (served && canMirror(served)) allowed.push(served);
    else if (!stale.has(apiVersionOf(parseKindName(name)))) {
      const why = served ? "is not a namespaced kind that can be written" : "is not served";
      problems.set(name, { reason: "KindNotServed", message: `${name} ${why}` });
    }
  }
  for (const resource of entries.includes(DISCOVER) ? resources : []) {
    const name = groupKindOf(resource);
    if (seen.has(name) || !canMirror(resource) || GENERATED.has(name)) continue;
    seen.add(name);
    (isPowerful(resource) ? withheld : allowed).push(resource);
  }
  return { allowed, withheld, problems };
}

export function notNamed(resource: Resource): MirrorFinding {
  const message = `${kindNameOf(resource)} has sources, and is mirrored only if mirror.kinds names it`;
  return { reason: "KindNotNamed", message };
}

function canMirror({ namespaced, verbs, group }: DiscoveredResource): boolean {
  return namespaced && group !== GROUP && NEEDED_VERBS.every((verb) => verbs.includes(verb));
}

function isPowerful(resource: Resource): boolean {
  return (
    POWERFUL_KINDS.has(groupKindOf(resource)) ||
    POWERFUL_NAMES.test(resource.kind) ||
    POWERFUL_GROUPS.some((group) => `.${resource.group}`.endsWith(`.${group}`))
  );
}

/** Reads at most one object's metadata. */
export async function hasAny(kube: KubeClient, resource: Resource, labelSelector: string) {
  const options = { labelSelector, metadataOnly: true, pageSize: 1 };
  for await (const { items } of kube.pages(resource, options)) if (items.length > 0) return true;
  return false;
}
