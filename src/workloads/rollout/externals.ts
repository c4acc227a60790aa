// What a registry refers to outside itself: Secrets, and the services that publish some of them.

import { type Secret, Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { KubeObject, Ref } from "../../kube/resource.ts";
import { SecretCache } from "../../kube/secret-cache.ts";
import { AVAILABLE, healthOf } from "../../runtime/controller/conditions.ts";
import type { AnyCustom, Kind } from "../../runtime/kinds/kind.ts";
import type { Leader } from "../../runtime/part.ts";
import { secretNamesOf, valkeysOf } from "../spec/references.ts";
import type { Registry } from "../spec/schema.ts";

export interface Externals {
  readonly secrets: ReadonlyMap<string, Secret>;
  /** The names of the services that do not serve. One in another namespace is not among them. */
  readonly unavailable: ReadonlySet<string>;
}

export class ExternalReader {
  readonly secrets: SecretCache;
  #services: Informer<AnyCustom>[] | undefined;

  /**
   * An object of one of `serviceKinds` publishes the Secret `<name>-connection`, and reports Available.
   * `onChange` names a Secret that has changed, or whose service has. It is not told of the first state.
   */
  constructor(
    readonly leader: Leader,
    readonly serviceKinds: readonly Kind[],
    readonly onChange: (secret: Ref) => void,
  ) {
    const index = leader.watch(Secrets, { metadataOnly: true });
    this.secrets = new SecretCache(index);
    this.#report(index, "");
  }

  async read(kube: KubeClient, namespace: string, workloads: Registry): Promise<Externals> {
    const names = Object.values(workloads).flatMap(valkeysOf);
    const informers = names.length > 0 ? await this.#watchServices() : [];
    const isUnavailable = (name: string) =>
      informers.some((informer) => {
        const service = informer.get({ namespace, name });
        return service && !isAvailable(service);
      });
    const secrets = await this.secrets.readAll(kube, namespace, secretNamesOf(workloads));
    return { secrets, unavailable: new Set(names.filter(isUnavailable)) };
  }

  /** Their CRDs need not be installed. */
  async #watchServices(): Promise<Informer<AnyCustom>[]> {
    this.#services ??= this.serviceKinds.map((kind) => {
      const informer = this.leader.watch(kind);
      this.#report(informer, "-connection");
      return informer;
    });
    await Promise.all(this.#services.map((informer) => informer.whenSettled()));
    return this.#services;
  }

  #report<T extends KubeObject>(informer: Informer<T>, suffix: string): void {
    let isAttached = false;
    informer.subscribe((next, previous) => {
      const changed = (next ?? previous)?.metadata;
      if (isAttached && changed)
        this.onChange({ namespace: changed.namespace, name: changed.name + suffix });
    }, this.leader.signal);
    isAttached = true;
  }
}

/** Of a paused service nothing is known, so it holds up nobody. The first release reports only Ready. */
function isAvailable({ status }: AnyCustom): boolean {
  const { state, reason } = healthOf(status?.conditions) ?? {};
  const available = status?.conditions?.find(({ type }) => type === AVAILABLE);
  return state === "ready" || reason === "Paused" || available?.status === "True";
}
