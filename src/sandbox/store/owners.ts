// Keeps a claimed Pod and its NetworkPolicies from the garbage collector.
//
// A foreground deletion of a pool collects all that the pool alone owns, before davit's finalizer
// has a say. What a running sandbox needs therefore has its namespace as a second owner. The pool
// stays the controller, or `kubectl drain` would refuse the Pod.

import type { Namespace, NetworkPolicy, Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import type { Draft, OwnerReference } from "../../kube/resource.ts";
import type { SandboxPool } from "../kinds.ts";

export function ownersWhileIdle({ metadata }: Pod): OwnerReference[] {
  return (metadata.ownerReferences ?? []).filter(({ kind }) => kind !== "Namespace");
}

export function ownersWhileClaimed(pod: Pod, namespaces: Informer<Namespace>): OwnerReference[] {
  return [...ownersWhileIdle(pod), ...referenceTo(pod.metadata.namespace, namespaces)];
}

/** The collector takes a pool that is being deleted off its dependents, so it is not put back. */
export function alsoOwnedBy(
  draft: Draft<NetworkPolicy>,
  { metadata: pool }: SandboxPool,
  namespaces: Informer<Namespace>,
): Draft<NetworkPolicy> {
  const ownerReferences = [
    ...(pool.deletionTimestamp ? [] : (draft.metadata.ownerReferences ?? [])),
    ...referenceTo(pool.namespace, namespaces),
  ];
  return { ...draft, metadata: { ...draft.metadata, ownerReferences } };
}

function referenceTo(name: string, namespaces: Informer<Namespace>): OwnerReference[] {
  const uid = namespaces.get(name)?.metadata.uid;
  return uid ? [{ apiVersion: "v1", kind: "Namespace", name, uid }] : [];
}
