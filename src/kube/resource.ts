// How kinds and objects are named and typed.

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** The metadata that a writer chooses. */
export interface DraftMeta {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
  uid?: string;
  resourceVersion?: string;
}

export interface ObjectMeta extends DraftMeta {
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  generation?: number;
  deletionTimestamp?: string;
}

/** An object as the API server returned it. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

export interface NamespacedObject extends KubeObject {
  metadata: ObjectMeta & { namespace: string };
}

/** An object on its way to the API server. The client adds `apiVersion` and `kind`. */
export type Draft<T> = Omit<T, "apiVersion" | "kind" | "metadata" | "status"> & {
  metadata: DraftMeta;
};

/** One of the client library's model types, as it really is in JSON. */
export type Wire<T> = T extends Date
  ? string
  : T extends readonly (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Key in keyof T as Key extends `_${infer Name}` ? Name : Key]: Wire<T[Key]> }
      : T;

export interface Resource<T extends KubeObject = KubeObject> {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set: it carries the objects' type. */
  readonly type?: T;
}

/** Names one object. An object's `metadata` is one. */
export interface Ref {
  readonly namespace?: string | undefined;
  readonly name: string;
}

export function defineResource<T extends KubeObject>(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: "Namespaced" | "Cluster" = "Namespaced",
): Resource<T> {
  const slash = apiVersion.indexOf("/");
  const group = slash < 0 ? "" : apiVersion.slice(0, slash);
  const version = apiVersion.slice(slash + 1);
  return { group, version, kind, plural, namespaced: scope === "Namespaced" };
}

export function apiVersionOf({ group, version }: Pick<Resource, "group" | "version">): string {
  return group ? `${group}/${version}` : version;
}

/** As kubectl writes it: `pods`, `deployments.apps`. */
export function fullNameOf({ group, plural }: Resource): string {
  return group ? `${plural}.${group}` : plural;
}

export function pathOf(resource: Resource, ref: Partial<Ref> = {}, subresource?: string): string {
  let path = `${resource.group ? "/apis" : "/api"}/${apiVersionOf(resource)}`;
  if (resource.namespaced && ref.namespace) path += `/namespaces/${segment(ref.namespace)}`;
  path += `/${resource.plural}`;
  if (ref.name !== undefined) path += `/${segment(ref.name)}`;
  return subresource ? `${path}/${subresource}` : path;
}

// Names come from users. One of these three would address the collection or its parent instead.
function segment(name: string): string {
  if (name === "" || name === "." || name === "..") throw new Error(`"${name}" is not a name`);
  return encodeURIComponent(name);
}

/** `namespace/name`, or the name alone for a cluster-wide object. */
export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function refOf(key: string): Ref {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Orders two resourceVersions of one kind. They are integers of any length. */
export function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}

/** The oldest first, and by key within one second, which is how the Gateway API settles conflicts. */
export function byAge(a: KubeObject, b: KubeObject): number {
  const rank = ({ metadata }: KubeObject) => `${metadata.creationTimestamp} ${keyOf(metadata)}`;
  return rank(a) < rank(b) ? -1 : 1;
}
