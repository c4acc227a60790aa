// The connections to other clusters: one for each distinct kubeconfig in use.

import { Informers } from "../../kube/informers.ts";
import { keyOf } from "../../kube/resource.ts";
import type { SecretCache } from "../../kube/secret-cache.ts";
import { hashOf } from "../../lib/digest.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import type { Leader } from "../../runtime/part.ts";
import type { Workspace } from "../kinds.ts";
import { Cluster, type ClusterLink, type ClusterOptions } from "./cluster.ts";
import {
  GATEWAY_CLUSTER_ANNOTATION,
  KUBECONFIG_SUFFIX,
  loginFrom,
  remoteClient,
} from "./kubeconfig.ts";
import type { UsedClusters } from "./used.ts";

interface Remote {
  readonly cluster: Cluster;
  readonly stop: AbortController;
}

export class Clusters {
  readonly #local: Cluster;
  /** By a digest of the login, so a changed Secret gets a new connection. */
  readonly #remotes = new Map<string, Remote>();
  /** For each workspace, the digest behind each cluster name that it has used. */
  readonly #uses = new Map<string, Map<string, string>>();

  constructor(
    readonly leader: Leader,
    readonly secrets: SecretCache,
    readonly used: UsedClusters,
    readonly onChange: ClusterOptions["onChange"],
  ) {
    const { kube, signal, watch } = leader;
    this.#local = new Cluster({ kube, signal, watch, onChange, isLocal: true });
    signal.addEventListener("abort", () => {
      this.#uses.clear();
      this.#closeUnused();
    });
  }

  get all(): Cluster[] {
    return [this.#local, ...[...this.#remotes.values()].map(({ cluster }) => cluster)];
  }

  /** The cluster named on the target's kubeconfig Secret, or else the target. */
  gatewayNameOf({ metadata: { namespace }, spec: { clusterRef } }: Workspace): string | undefined {
    if (!clusterRef) return undefined;
    const secret = this.secrets.index.get({ namespace, name: clusterRef.name + KUBECONFIG_SUFFIX });
    return secret?.metadata.annotations?.[GATEWAY_CLUSTER_ANNOTATION] || clusterRef.name;
  }

  hasKubeconfig({ metadata: { namespace } }: Workspace, name: string): boolean {
    return this.secrets.index.get({ namespace, name: name + KUBECONFIG_SUFFIX }) !== undefined;
  }

  async link({ metadata }: Workspace, name: string | undefined, pass: Pass): Promise<ClusterLink> {
    if (name === undefined) return { name, cluster: this.#local, kube: pass.kube };
    const ref = { namespace: metadata.namespace, name: name + KUBECONFIG_SUFFIX };
    const secret = await this.secrets.read(pass.kube, ref);
    if (!secret) {
      const message = `The Secret ${keyOf(ref)} does not exist. Create it, with the kubeconfig of the cluster ${name} under the key "value".`;
      throw new Stall("KubeconfigNotFound", message);
    }
    const login = loginFrom(secret);
    await this.used.record(pass.kube, ref);
    const digest = hashOf(login, 64);
    const remote = this.#remotes.get(digest) ?? this.#open(login);
    const uses = this.#uses.get(keyOf(metadata)) ?? new Map<string, string>();
    const before = uses.get(name);
    this.#remotes.set(digest, remote);
    this.#uses.set(keyOf(metadata), uses.set(name, digest));
    if (before && before !== digest) this.#closeUnused();
    const { cluster } = remote;
    return { name, cluster, kube: cluster.options.kube.within({ signal: pass.signal }) };
  }

  /** A workspace no longer uses this cluster or, with no name, any. */
  release(workspace: string, name?: string): void {
    const wasUsed =
      name === undefined ? this.#uses.delete(workspace) : this.#uses.get(workspace)?.delete(name);
    if (wasUsed) this.#closeUnused();
  }

  #open(login: ReturnType<typeof loginFrom>): Remote {
    const stop = new AbortController();
    const { signal } = stop;
    const kube = remoteClient(login, this.leader.kube).within({ signal });
    const informers = new Informers(kube, this.leader.log.child({ server: kube.transport.server }));
    const watch = informers.watch.bind(informers);
    return {
      stop,
      cluster: new Cluster({ kube, signal, watch, onChange: this.onChange, isLocal: false }),
    };
  }

  #closeUnused(): void {
    const used = new Set([...this.#uses.values()].flatMap((uses) => [...uses.values()]));
    for (const [digest, { cluster, stop }] of this.#remotes) {
      if (used.has(digest)) continue;
      this.#remotes.delete(digest);
      stop.abort();
      cluster.options.kube.transport.close();
    }
  }
}
