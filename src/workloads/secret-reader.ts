// Secrets' values, fetched on demand and kept for as long as the metadata shows no change.
import { type Secret, Secrets } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Informer } from "../kube/informer.ts";
import type { Ref } from "../kube/resource.ts";

export class SecretReader {
  /** Keyed by the informer's object, which each change replaces. */
  readonly #fetched = new WeakMap<Secret, Secret>();

  /** The informer may be metadata-only. It must have synced before a read. */
  constructor(readonly index: Informer<Secret>) {}

  async read(kube: KubeClient, ref: Ref): Promise<Secret | undefined> {
    const listed = this.index.get(ref);
    if (!listed) return undefined;
    const secret = this.#fetched.get(listed) ?? (await kube.get(Secrets, ref));
    if (secret) this.#fetched.set(listed, secret);
    return secret;
  }

  /** By name, less those that do not exist. */
  async readAll(
    kube: KubeClient,
    namespace: string,
    names: readonly string[],
  ): Promise<Map<string, Secret>> {
    const secrets = new Map<string, Secret>();
    for (const name of names) {
      const secret = await this.read(kube, { namespace, name });
      if (secret) secrets.set(name, secret);
    }
    return secrets;
  }
}
