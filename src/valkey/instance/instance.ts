// One instance of any of the three kinds, for one pass: its names, and its reads and writes in
// Kubernetes. It decides nothing and talks to no server.

import { isUtf8 } from "node:buffer";
import { Secrets, secretData, secretValue } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { type Draft, type DraftMeta, type KubeObject, keyOf } from "../../kube/resource.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { statusPatch } from "../../runtime/controller/reconciler.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import { isOwnedBy, ownerReference } from "../../runtime/ownership/marks.ts";
import type { Leader } from "../../runtime/part.ts";
import type { ValkeyCaches } from "../caches.ts";
import { hostOf, type InstanceObject, modeOf } from "./layout.ts";

export type SecretValues = Readonly<Record<string, string | undefined>>;

const MAX_PASSWORD_BYTES = 1024;

export interface InstanceContext {
  readonly leader: Leader;
  readonly caches: ValkeyCaches;
  readonly clusterDomain: string;
}

export class Instance<T extends InstanceObject = InstanceObject> {
  readonly caches: ValkeyCaches;
  /** What its servers run throughout this pass. It lags `spec.image` while that is checked. */
  readonly image: string;
  #resourceVersion: string;

  constructor(
    readonly context: InstanceContext,
    readonly object: T,
    readonly pass: Pass,
  ) {
    this.caches = context.caches;
    this.image = object.status?.image ?? object.spec.image;
    this.#resourceVersion = object.metadata.resourceVersion;
  }

  get name(): string {
    return this.object.metadata.name;
  }

  /** `Kind/namespace/name` */
  get id(): string {
    return `${this.object.kind}/${keyOf(this.object.metadata)}`;
  }

  get spec(): T["spec"] {
    return this.object.spec;
  }

  get mode() {
    return modeOf(this.object);
  }

  ref(name: string) {
    return { namespace: this.object.metadata.namespace, name };
  }

  host(service: string): string {
    return hostOf(service, this.object, this.context.clusterDomain);
  }

  /** For an object that goes with the instance. */
  meta(name: string, more: Pick<DraftMeta, "labels" | "annotations"> = {}): DraftMeta {
    return { ...more, ...this.ref(name), ownerReferences: [ownerReference(this.object)] };
  }

  apply<K extends KubeObject>(cache: Informer<K>, draft: Draft<K>): Promise<K> {
    return applyOwned(this.pass.kube, cache.resource, draft, { owner: this.object, cache });
  }

  /** The values of the instance's Secret `<name>-<suffix>`; none if it is missing or another's. */
  async readSecret(suffix: string): Promise<SecretValues> {
    const secret = await this.caches.secretValues.fetch(
      this.pass.kube,
      this.ref(`${this.name}-${suffix}`),
    );
    return secret && isOwnedBy(secret, this.object) ? decode(secret.data) : {};
  }

  async writeSecret(suffix: string, values: SecretValues, more?: Parameters<Instance["meta"]>[1]) {
    const present = Object.entries(values).filter(([, value]) => value !== undefined);
    const data = secretData(Object.fromEntries(present) as Record<string, string>);
    const draft = { metadata: this.meta(`${this.name}-${suffix}`, more), data };
    await applyOwned(this.pass.kube, Secrets, draft, {
      owner: this.object,
      cache: this.caches.secrets,
    });
  }

  /** A value that the user has to provide. */
  async requiredValue(name: string, key: string): Promise<string> {
    const secret = await this.caches.secretValues.fetch(this.pass.kube, this.ref(name));
    if (!secret) throw new Stall("SecretNotFound", `The Secret ${name} does not exist.`);
    const value = secretValue(secret, key);
    if (value?.length && isUtf8(value)) return value.toString();
    throw new Stall("InvalidSecret", `The Secret ${name} needs the key ${key}, with UTF-8 text.`);
  }

  async password(name: string): Promise<string> {
    const password = await this.requiredValue(name, "password");
    if (Buffer.byteLength(password) <= MAX_PASSWORD_BYTES) return password;
    const message = `The password in the Secret ${name} is longer than ${MAX_PASSWORD_BYTES} bytes.`;
    throw new Stall("InvalidSecret", message);
  }

  warn(reason: string, message: string): void {
    this.context.leader.events.warning(this.object, reason, message);
  }

  /** Writes status now. It fails with 409 if the object has changed since this pass read it. */
  async record(fields: Partial<NonNullable<T["status"]>>): Promise<void> {
    const changes = statusPatch(this.object.status ?? {}, fields);
    if (changes.length === 0) return;
    const condition = {
      op: "replace",
      path: "/metadata/resourceVersion",
      value: this.#resourceVersion,
    };
    await this.#patch([condition, ...changes], "status");
  }

  request(annotation: string): string | undefined {
    return this.object.metadata.annotations?.[annotation];
  }

  async clearRequest(annotation: string): Promise<void> {
    if (this.request(annotation) === undefined) return;
    const resourceVersion = this.#resourceVersion;
    await this.#patch({ metadata: { resourceVersion, annotations: { [annotation]: null } } });
  }

  /** Call it right before each command that changes a server. */
  readonly guard = (): void => {
    this.pass.signal.throwIfAborted();
    this.context.leader.assertLeading();
  };

  async #patch(patch: object, subresource?: string): Promise<void> {
    const { clusters, failovers, sentinels } = this.caches;
    const caches = { cluster: clusters, failover: failovers, sentinel: sentinels };
    const cache = caches[this.mode] as unknown as Informer<T>;
    const written = await this.pass.kube.patch(cache.resource, this.object.metadata, patch, {
      subresource,
    });
    cache.absorb(written);
    this.#resourceVersion = written.metadata.resourceVersion;
    this.object.status = written.status;
  }
}

export function decode(data: Record<string, string> = {}): SecretValues {
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]),
  );
}

/** Instances of different kinds would share the names of their Secrets and Services. */
export function checkNameIsFree({ caches, object, name }: Instance): void {
  const rivals = [caches.clusters, caches.failovers, caches.sentinels]
    .flatMap((cache) => cache.get(object.metadata) ?? [])
    .filter(({ kind }) => kind !== object.kind);
  const secret = caches.secrets.get({ ...object.metadata, name: `${name}-auth` });
  const age = ({ metadata, kind }: KubeObject): string => `${metadata.creationTimestamp} ${kind}`;
  const first = rivals.find((it) => (secret ? isOwnedBy(secret, it) : age(it) < age(object)));
  if (first) {
    const message = `The ${first.kind} ${name} had this name first. Choose another.`;
    throw new Stall("NameTaken", message);
  }
}
