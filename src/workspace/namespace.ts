// A workspace's namespace. Whoever holds it holds the workspace's name on that cluster.

import { type Namespace, Namespaces, PersistentVolumeClaims } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { DraftMeta } from "../kube/resource.ts";
import { hashOf } from "../lib/digest.ts";
import { reconciling, stalled } from "../runtime/controller/conditions.ts";
import type { Checked } from "../runtime/controller/outcomes.ts";
import { applyOwned } from "../runtime/ownership/apply.ts";
import { isOwnedBy, type Owner, ownerKeys } from "../runtime/ownership/marks.ts";
import type { ClusterLink } from "./clusters/cluster.ts";
import { WorkspaceDeployments } from "./kinds.ts";

export const INSTALLATION_LABEL = "davit.dev/installation";
export const NAMESPACE_PREFIX = "ws-";
/** On a namespace whose workspace was deleted with `--cascade=orphan`. The sweep passes over it. */
export const ORPHANED_ANNOTATION = "davit.dev/orphaned";

export function isOrphaned({ metadata }: Namespace): boolean {
  return metadata.annotations?.[ORPHANED_ANNOTATION] !== undefined;
}

/** A workspace, or what a namespace's marks say of one. */
export type NamedWorkspace = Owner & {
  readonly status?: { readonly namespace?: string | undefined } | undefined;
};

/** In its namespace and its hosts: its own name, unless another team had that first. */
export function publicNameOf(workspace: NamedWorkspace): string {
  const second = secondNameOf(workspace);
  return workspace.status?.namespace === NAMESPACE_PREFIX + second
    ? second
    : workspace.metadata.name;
}

export function namespaceOf(workspace: NamedWorkspace): string {
  return NAMESPACE_PREFIX + publicNameOf(workspace);
}

function secondNameOf({ metadata: { namespace, name } }: Owner): string {
  return `${name.slice(0, 53)}-${hashOf([namespace, name], 6)}`;
}

/**
 * For a workspace that has no namespace yet: the one of its second name, if another team holds the
 * first, or if its own retained volumes wait there.
 */
export async function secondNamespaceFor(
  links: readonly ClusterLink[],
  owner: NamedWorkspace,
  installation: string,
): Promise<string | undefined> {
  if (owner.status?.namespace) return undefined;
  const second = NAMESPACE_PREFIX + secondNameOf(owner);
  const caches = await Promise.all(links.map(({ cluster }) => cluster.cache(Namespaces)));
  const live = (name: string) =>
    caches
      .flatMap((cache) => cache.get(name) ?? [])
      .filter(({ metadata }) => !metadata.deletionTimestamp);
  const isOwn = (namespace: Namespace) => isHeldBy(namespace, owner, installation);
  const first = live(NAMESPACE_PREFIX + owner.metadata.name);
  if (first.some(isOwn)) return undefined;
  const isTaken = first.some((it) => it.metadata.labels?.[INSTALLATION_LABEL] === installation);
  return isTaken || live(second).some(isOwn) ? second : undefined;
}

export function isHeldBy(namespace: Namespace, owner: Owner, installation: string): boolean {
  return (
    isOwnedBy(namespace, owner) && namespace.metadata.labels?.[INSTALLATION_LABEL] === installation
  );
}

/** Read from the server. Undefined if it is gone, on its way out, or someone else's. */
export async function heldNamespace(
  kube: KubeClient,
  owner: Owner,
  installation: string,
): Promise<Namespace | undefined> {
  const namespace = await kube.get(Namespaces, { name: namespaceOf(owner) });
  const isLive = namespace && !namespace.metadata.deletionTimestamp;
  return isLive && isHeldBy(namespace, owner, installation) ? namespace : undefined;
}

export async function ensureNamespace(
  link: ClusterLink,
  owner: Owner,
  installation: string,
  marks: Pick<DraftMeta, "labels" | "annotations">,
): Promise<Checked<Namespace>> {
  const name = namespaceOf(owner);
  const cache = await link.cluster.cache(Namespaces);
  const live = cache.get(name);
  const where = `The namespace ${name}${link.name ? ` on the cluster ${link.name}` : ""}`;
  if (live?.metadata.deletionTimestamp)
    return { problem: reconciling("NamespaceTerminating", `${where} is still being deleted.`) };
  if (live && !isHeldBy(live, owner, installation))
    return {
      problem: stalled(
        "Conflict",
        `${where} ${holderOf(live, installation)}. Choose another name for this workspace.`,
      ),
    };
  if (live && isOrphaned(live)) {
    const metadata = { uid: live.metadata.uid, annotations: { [ORPHANED_ANNOTATION]: null } };
    cache.absorb(await link.kube.patch(Namespaces, { name }, { metadata }));
  }
  const metadata = {
    ...marks,
    name,
    labels: { ...marks.labels, [INSTALLATION_LABEL]: installation },
  };
  return { value: await applyOwned(link.kube, Namespaces, { metadata }, { owner, cache }) };
}

function holderOf(namespace: Namespace, installation: string): string {
  const [workspace] = ownerKeys(WorkspaceDeployments.kind)(namespace);
  if (!workspace) return "exists and was not made by davit";
  if (namespace.metadata.labels?.[INSTALLATION_LABEL] !== installation)
    return "belongs to another installation of davit";
  return `belongs to the workspace ${workspace}, or holds its retained volumes`;
}

/** Deletes it unless it holds a volume, whoever made that. True if it was deleted. */
export async function releaseNamespace(kube: KubeClient, namespace: Namespace): Promise<boolean> {
  const claims = await kube.list(PersistentVolumeClaims, {
    namespace: namespace.metadata.name,
    metadataOnly: true,
  });
  if (claims.some(({ metadata }) => !metadata.deletionTimestamp)) return false;
  return kube.delete(Namespaces, namespace);
}
