// Secrets' values, fetched on demand and kept for as long as their metadata shows no change.
import { type Secret, Secrets } from "./builtin.ts";
import type { KubeClient } from "./client.ts";
import type { Informer } from "./informer.ts";
import type { Ref } from "./resource.ts";

export class SecretCache {
  /** Keyed by the informer's object, which each change replaces. */
  readonly #fetched = new WeakMap<Secret, Secret>();

  /** The informer may be metadata-only. It must have synced before a read. */
  constructor(readonly index: Informer<Secret>) {}

  /** Takes the informer's word that a Secret does not exist. */
  async read(kube: KubeClient, ref: Ref): Promise<Secret | undefined> {
    return this.index.get(ref) && this.fetch(kube, ref);
  }

  /** Asks the API server about a Secret that the informer lacks, for a caller that would make it. */
  async fetch(kube: KubeClient, ref: Ref): Promise<Secret | undefined> {
    const listed = this.index.get(ref);
    const secret = (listed && this.#fetched.get(listed)) ?? (await kube.get(Secrets, ref));
    if (listed && secret) this.#fetched.set(listed, secret);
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
