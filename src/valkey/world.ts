// What the Valkey controllers share for one term as leader.

import {
  PersistentVolumeClaims,
  PodDisruptionBudgets,
  Pods,
  type Secret,
  Secrets,
  Services,
  StatefulSets,
  secretValue,
} from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Informer } from "../kube/informer.ts";
import { type KubeObject, keyOf, type Ref, type Resource } from "../kube/resource.ts";
import { Stall } from "../lib/errors.ts";
import { MANAGED, OWNER_ANNOTATION, type Owner, ownerMarks } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { ValkeyClusters } from "./cluster/kind.ts";
import { ValkeyFailovers } from "./failover/kind.ts";
import { ServerLinks } from "./instance/links.ts";
import { ValkeySentinels } from "./sentinel/kind.ts";
import type { ValkeySettings } from "./settings.ts";
import { ValkeyUsers } from "./users/kind.ts";
import { UserReports } from "./users/reports.ts";

const MAX_CACHED_SECRETS = 1024;
const MAX_PASSWORD_BYTES = 1024;

export type World = ReturnType<typeof createWorld>;

export interface Owned<T extends KubeObject> {
  readonly resource: Resource<T>;
  readonly cache: Informer<T>;
  of(owner: Owner): T[];
}

export function createWorld(leader: Leader, settings: ValkeySettings) {
  const owned = <T extends KubeObject>(resource: Resource<T>): Owned<T> => {
    const cache = leader.watch(resource, { labelSelector: MANAGED });
    const find = cache.index(({ metadata }) => {
      const owner = metadata.annotations?.[OWNER_ANNOTATION];
      return owner?.startsWith("Valkey") ? [owner] : [];
    }, leader.signal);
    const of = (owner: Owner) => find(ownerMarks(owner).annotations[OWNER_ANNOTATION] ?? "");
    return { resource, cache, of };
  };
  const users = leader.watch(ValkeyUsers);
  const secrets = leader.watch(Secrets, { metadataOnly: true });
  return {
    leader,
    settings,
    clusters: leader.watch(ValkeyClusters),
    failovers: leader.watch(ValkeyFailovers),
    sentinels: leader.watch(ValkeySentinels),
    users,
    /** By `Kind/namespace/name` of their instance. */
    usersOf: users.index(
      ({ metadata, spec }) => [`${spec.instance.kind}/${metadata.namespace}/${spec.instance.name}`],
      leader.signal,
    ),
    pods: owned(Pods),
    statefulSets: owned(StatefulSets),
    services: owned(Services),
    budgets: owned(PodDisruptionBudgets),
    claims: owned(PersistentVolumeClaims),
    secrets,
    secretValues: new SecretFetcher(secrets),
    links: new ServerLinks(leader.signal),
    userReports: new UserReports(),
  };
}

/** Fetches a Secret once for each of its versions. */
class SecretFetcher {
  readonly #fetched = new Map<string, Secret>();

  constructor(readonly metadata: Informer<Secret>) {}

  /** Absence is never taken from the cache: a password would be made anew because of it. */
  async get(kube: KubeClient, ref: Ref): Promise<Secret | undefined> {
    const key = keyOf(ref);
    const known = this.#fetched.get(key);
    this.#fetched.delete(key);
    const isCurrent =
      known && known.metadata.resourceVersion === this.metadata.get(key)?.metadata.resourceVersion;
    const secret = isCurrent ? known : await kube.get(Secrets, ref);
    if (secret) this.#fetched.set(key, secret);
    if (this.#fetched.size > MAX_CACHED_SECRETS)
      this.#fetched.delete(this.#fetched.keys().next().value as string);
    return secret;
  }

  /** The value of a key that the user has to provide. */
  async required(kube: KubeClient, ref: Ref, key: string): Promise<string> {
    const secret = await this.get(kube, ref);
    if (!secret) throw new Stall("SecretNotFound", `The Secret ${ref.name} does not exist.`);
    const value = secretValue(secret, key);
    if (!value?.length || !Buffer.from(value.toString()).equals(value))
      throw new Stall(
        "InvalidSecret",
        `The Secret ${ref.name} needs the key ${key}, with UTF-8 text.`,
      );
    return value.toString();
  }

  async password(kube: KubeClient, ref: Ref): Promise<string> {
    const password = await this.required(kube, ref, "password");
    if (Buffer.byteLength(password) <= MAX_PASSWORD_BYTES) return password;
    const message = `The password in the Secret ${ref.name} is longer than ${MAX_PASSWORD_BYTES} bytes.`;
    throw new Stall("InvalidSecret", message);
  }
}
