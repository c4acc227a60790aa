// Tenants' volumes. Each is a PersistentVolumeClaim that outlives every sandbox and pool.
//
// A Pod cannot gain a volume, so a sandbox that mounts one gets a Pod of its own. That Pod is made
// as `starting`, so no other claim takes it; the leader deletes it if its claim never comes.

import type { Caller } from "../../http/keys/key-store.ts";
import {
  type PersistentVolumeClaim,
  PersistentVolumeClaims,
  type Pod,
  Pods,
} from "../../kube/builtin.ts";
import { keyOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { hashOf, randomHex } from "../../lib/digest.ts";
import { messageOf } from "../../lib/errors.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import { isOwnedBy, ownerLabel, ownerMarks } from "../../runtime/ownership/marks.ts";
import type { SandboxPool } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import type { VolumeMount } from "../model/sandbox.ts";
import { agentSourceOf, podTemplateOf, withVolumes } from "../pool/pod-template.ts";
import { type Catalog, namespaceFor } from "../service/catalog.ts";
import type { SandboxStore } from "../store/store.ts";

const KIND = "SandboxVolume";
const NAME_ANNOTATION = "davit.dev/volume-name";

export interface Volume {
  /** It holds part of the claim's UID, so a token does not open a later volume of the same name. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly claim: PersistentVolumeClaim;
}

export class Volumes {
  constructor(
    readonly store: SandboxStore,
    readonly catalog: Catalog,
    readonly agentImage: string,
  ) {}

  /** The pool whose settings a namespace's volumes get, and whose Pods serve their content. */
  poolIn(caller: Caller, namespace: string): SandboxPool {
    const pool = this.catalog.listPools(caller, namespace).find(({ spec }) => spec.volumes);
    if (pool) return pool;
    const message = `No SandboxPool in the namespace ${namespace} offers volumes: see spec.volumes.`;
    throw new SandboxError("NOT_ALLOWED", message);
  }

  async create(caller: Caller, asked: string | undefined, name: string): Promise<Volume> {
    const namespace = namespaceFor(caller, asked) ?? "default";
    const { volumes: offer } = this.poolIn(caller, namespace).spec;
    const { size = "", storageClassName, accessMode = "", maxCount = 0 } = offer ?? {};
    if ((await this.list(caller, namespace)).length >= maxCount)
      throw new SandboxError(
        "STORAGE_LIMIT",
        `The namespace's volumes are at the limit of ${maxCount} (spec.volumes.maxCount).`,
      );
    const owner = ownerOf(namespace, name);
    const { labels, annotations } = ownerMarks(owner);
    const draft = {
      metadata: {
        ...owner.metadata,
        labels,
        annotations: { ...annotations, [NAME_ANNOTATION]: name },
      },
      spec: {
        storageClassName,
        accessModes: [accessMode],
        resources: { requests: { storage: String(size) } },
      },
    };
    try {
      return volumeOf(await this.store.kube.create(PersistentVolumeClaims, draft)) as Volume;
    } catch (error) {
      if (!hasStatus(error, 409)) throw refusalOf(error);
      throw new SandboxError("CONFLICT", `The volume ${name} exists, or is still being deleted.`);
    }
  }

  async list(caller: Caller, asked?: string): Promise<Volume[]> {
    const options = { namespace: namespaceFor(caller, asked), labelSelector: ownerLabel(KIND) };
    const claims = await this.store.kube.list(PersistentVolumeClaims, options);
    return claims.flatMap((claim) => volumeOf(claim) ?? []);
  }

  /** With no `scope`, of any namespace. */
  async get(id: string, scope: string | undefined): Promise<Volume> {
    const [, namespace = "", digest] = /^(.*)_([0-9a-f]{16})[0-9a-f]{8}$/.exec(id) ?? [];
    const mayExist = dnsLabel.safeParse(namespace).success && namespace === (scope ?? namespace);
    const ref = { namespace, name: `davit-volume-${digest}` };
    const claim = mayExist ? await this.store.kube.get(PersistentVolumeClaims, ref) : undefined;
    const volume = claim && volumeOf(claim);
    if (volume?.id === id) return volume;
    throw notFound(id);
  }

  tokenOf({ id }: Volume): string {
    return this.store.cache.signing.required().snapshotMac(hashOf([KIND, id], 64));
  }

  /** From memory. */
  opens(id: string, token: string): boolean {
    return this.store.cache.signing.required().isSnapshotMac(hashOf([KIND, id], 64), token);
  }

  /** Gives the one Pod that it makes for these mounts, as that is now. */
  async podFor(pool: SandboxPool, mounts: readonly VolumeMount[]): Promise<() => Promise<Pod>> {
    const { kube, cache } = this.store;
    const { namespace, name } = pool.metadata;
    const template = this.catalog.templateOf(pool);
    if (!pool.spec.volumes || !template)
      throw new SandboxError("NOT_ALLOWED", `The pool ${name} has no spec.volumes.`);
    const claims: { claimName: string; path: string }[] = [];
    for (const mount of mounts) {
      const { metadata } = ownerOf(namespace, mount.name);
      const claim = await kube.get(PersistentVolumeClaims, metadata);
      if (!claim || !volumeOf(claim)) throw notFound(mount.name);
      claims.push({ claimName: metadata.name, path: mount.path });
    }
    const source = agentSourceOf(cache.signing.required(), this.agentImage);
    const draft = podTemplateOf(pool, template, source).named(`${name}-${randomHex(4)}`);
    let isMade = false;
    return async () => {
      const live = isMade && (await kube.get(Pods, draft.metadata));
      if (live) return live;
      const { replicas, idleReplicas, unavailableIdleReplicas } = cache.censusOf(
        keyOf(pool.metadata),
      ).counts;
      if (replicas - idleReplicas - unavailableIdleReplicas >= pool.spec.maxReplicas)
        throw new SandboxError("POOL_FULL", `The pool ${name} is at its maxReplicas.`);
      isMade = true;
      return kube
        .create(Pods, withVolumes(draft, claims))
        .catch((error: unknown) => Promise.reject(refusalOf(error)));
    };
  }
}

function ownerOf(namespace: string, name: string) {
  return { kind: KIND, metadata: { namespace, name: `davit-volume-${hashOf(name, 16)}` } };
}

function volumeOf(claim: PersistentVolumeClaim): Volume | undefined {
  const { namespace, uid, annotations, deletionTimestamp } = claim.metadata;
  const name = annotations?.[NAME_ANNOTATION];
  if (!name || deletionTimestamp || !isOwnedBy(claim, ownerOf(namespace, name))) return undefined;
  return { id: `${namespace}_${hashOf(name, 16)}${uid.slice(0, 8)}`, namespace, name, claim };
}

function notFound(name: string): SandboxError {
  return new SandboxError("VOLUME_NOT_FOUND", `The volume "${name.slice(0, 128)}" was not found.`);
}

/** A quota's or a policy's words are about the tenant's own request. */
function refusalOf(error: unknown): unknown {
  if (!hasStatus(error, 403, 422)) return error;
  return new SandboxError("NOT_ALLOWED", `The cluster refused it: ${messageOf(error)}`);
}
