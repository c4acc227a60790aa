// The marks by which davit knows its own objects.
import { isMirror } from "../../kube/copies.ts";
import type { KubeObject, OwnerReference } from "../../kube/resource.ts";
import { fitName } from "../kinds/names.ts";

export const MANAGED_BY_LABEL = "app.kubernetes.io/managed-by";

/** Selects what any part made. Watch with it, and the parts share one informer per kind. */
export const MANAGED = `${MANAGED_BY_LABEL}=davit`;

/** Holds `Kind/namespace/name`. It has no UID, so what outlives an owner passes to its successor. */
export const OWNER_ANNOTATION = "davit.dev/owner";

/** A digest of the user's input that a Pod or its template was made from. */
export const REVISION_ANNOTATION = "davit.dev/revision";

/** An object of one of our kinds, or just its identity. */
export interface Owner {
  readonly kind: string;
  readonly metadata: { readonly namespace?: string | undefined; readonly name: string };
}

/** `SandboxPool` gives `davit.dev/sandbox-pool`. */
export function ownerLabel(kind: string): string {
  return `davit.dev/${kind.replace(/(?<=.)[A-Z]/g, "-$&").toLowerCase()}`;
}

/** The label that selects an owner's objects within a namespace. */
export function ownerSelector({ kind, metadata }: Owner): Record<string, string> {
  return { [ownerLabel(kind)]: fitName(metadata.name) };
}

export function ownerMarks(owner: Owner): {
  labels: Record<string, string>;
  annotations: Record<string, string>;
} {
  return {
    labels: { [MANAGED_BY_LABEL]: "davit", ...ownerSelector(owner) },
    annotations: { [OWNER_ANNOTATION]: identityOf(owner) },
  };
}

/** Makes Kubernetes delete an object with its owner. Both must be in one namespace. */
export function ownerReference({ apiVersion, kind, metadata }: KubeObject): OwnerReference {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
}

export function isOwnedBy(object: KubeObject, owner: Owner): boolean {
  return object.metadata.annotations?.[OWNER_ANNOTATION] === identityOf(owner) && !isMirror(object);
}

/** The queue key of the object's owner, if that is of `kind`. Made for `follow` and `index`. */
export function ownerKeys(kind: string): (object: KubeObject) => string[] {
  return (object) => {
    const identity = object.metadata.annotations?.[OWNER_ANNOTATION];
    if (!identity?.startsWith(`${kind}/`) || isMirror(object)) return [];
    return [identity.slice(kind.length + 1).replace(/^\//, "")];
  };
}

/** The value of `OWNER_ANNOTATION`. */
export function identityOf({ kind, metadata }: Owner): string {
  return `${kind}/${metadata.namespace ?? ""}/${metadata.name}`;
}
