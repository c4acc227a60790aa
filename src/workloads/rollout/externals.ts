// What a registry refers to outside itself: Secrets, and the Valkeys behind some of them.

import { type Secret, Secrets } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { KubeObject, Ref } from "../../kube/resource.ts";
import { sleep } from "../../lib/backoff.ts";
import { healthOf } from "../../runtime/controller/conditions.ts";
import type { AnyCustom } from "../../runtime/kinds/kind.ts";
import type { Leader } from "../../runtime/part.ts";
import { VALKEY_KINDS } from "../rights.ts";
import { SecretReader } from "../secret-reader.ts";
import { secretNamesOf, valkeysOf } from "../spec/references.ts";
import type { Registry } from "../spec/schema.ts";

export interface Externals {
  readonly secrets: ReadonlyMap<string, Secret>;
  /** One that is not in the namespace is not among them: its Secret may be a mirrored copy. */
  readonly unreadyValkeys: ReadonlySet<string>;
}

export class ExternalReader {
  readonly secrets: SecretReader;
  #valkeys: Informer<AnyCustom>[] | undefined;

  /** `onChange` names a Secret that has changed, or whose Valkey has. It is not told of the first state. */
  constructor(
    readonly leader: Leader,
    readonly onChange: (secret: Ref) => void,
  ) {
    const index = leader.watch(Secrets, { metadataOnly: true });
    this.secrets = new SecretReader(index);
    this.#report(index, "");
  }

  async read(kube: KubeClient, namespace: string, workloads: Registry): Promise<Externals> {
    const names = Object.values(workloads).flatMap(valkeysOf);
    const informers = names.length > 0 ? await this.#watchValkeys(kube) : [];
    const isUnready = (name: string) =>
      informers.some((informer) => {
        const valkey = informer.get({ namespace, name });
        const health = healthOf(valkey?.status?.conditions);
        return valkey && health?.state !== "ready" && health?.reason !== "Paused";
      });
    const secrets = await this.secrets.readAll(kube, namespace, secretNamesOf(workloads));
    return { secrets, unreadyValkeys: new Set(names.filter(isUnready)) };
  }

  /** Their CRDs need not be installed. */
  async #watchValkeys({ scope }: KubeClient): Promise<Informer<AnyCustom>[]> {
    this.#valkeys ??= VALKEY_KINDS.map((kind) => {
      const informer = this.leader.watch(kind);
      this.#report(informer, "-connection");
      return informer;
    });
    while (!this.#valkeys.every(({ synced, problem }) => synced || problem)) {
      scope.signal?.throwIfAborted();
      await sleep(10);
    }
    return this.#valkeys;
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
