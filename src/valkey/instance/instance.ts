// One pass's handle on an instance of any of the three kinds.
import { Secrets, secretData } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { type Draft, type DraftMeta, type KubeObject, keyOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { Stall } from "../../lib/errors.ts";
import { type Health, stalled } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { statusPatch } from "../../runtime/controller/reconciler.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import { isOwnedBy, ownerReference } from "../../runtime/ownership/marks.ts";
import type { World } from "../world.ts";
import { type InstanceObject, modeOf } from "./layout.ts";

export type SecretValues = Readonly<Record<string, string | undefined>>;

export class Instance<T extends InstanceObject = InstanceObject> {
  /** What only the user can mend. The pass goes on without it, so the servers are still healed. */
  readonly problems: Health[] = [];
  #resourceVersion: string;

  constructor(
    readonly world: World,
    readonly object: T,
    readonly pass: Pass,
  ) {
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

  /** For an object that goes with the instance. */
  meta(name: string, more: Pick<DraftMeta, "labels" | "annotations"> = {}): DraftMeta {
    return { ...more, ...this.ref(name), ownerReferences: [ownerReference(this.object)] };
  }

  apply<K extends KubeObject>(cache: Informer<K>, draft: Draft<K>): Promise<K> {
    return applyOwned(this.pass.kube, cache.resource, draft, { owner: this.object, cache });
  }

  /** The values of the instance's Secret `<name>-<suffix>`; none if it is missing or another's. */
  async readSecret(suffix: string): Promise<SecretValues> {
    const secret = await this.world.secretValues.get(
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
      cache: this.world.secrets,
    });
  }

  /** Turns a `Stall`, or a refusal by the API server, into a problem and gives undefined. */
  async attempt<R>(work: () => Promise<R>): Promise<R | undefined> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof Stall) this.problems.push(stalled(error.reason, error.message));
      else if (hasStatus(error, 400, 403, 422))
        this.problems.push(
          stalled("Refused", `The API server refused a request: ${error.message}`),
        );
      else throw error;
      return undefined;
    }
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
    this.world.leader.assertLeading();
  };

  async #patch(patch: object, subresource?: string): Promise<void> {
    const { clusters, failovers, sentinels } = this.world;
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
export function checkNameIsFree({ world, object, name }: Instance): void {
  const rivals = [world.clusters, world.failovers, world.sentinels]
    .flatMap((cache) => cache.get(object.metadata) ?? [])
    .filter(({ kind }) => kind !== object.kind);
  const secret = world.secrets.get({ ...object.metadata, name: `${name}-auth` });
  const age = ({ metadata, kind }: KubeObject): string => `${metadata.creationTimestamp} ${kind}`;
  const first = rivals.find((it) => (secret ? isOwnedBy(secret, it) : age(it) < age(object)));
  if (first) {
    const message = `The ${first.kind} ${name} had this name first. Choose another.`;
    throw new Stall("NameTaken", message);
  }
}
