// Removes what is left of workspaces that went without their cleanup.

import {
  ConfigMaps,
  Deployments,
  type Namespace,
  Namespaces,
  Secrets,
  Services,
} from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Login } from "../kube/kubeconfig.ts";
import { type Resource, refOf } from "../kube/resource.ts";
import { hashOf } from "../lib/digest.ts";
import { attempt } from "../runtime/controller/outcomes.ts";
import type { Logger } from "../runtime/log.ts";
import { pruneOwned } from "../runtime/ownership/apply.ts";
import { MANAGED, type Owner, ownerKeys } from "../runtime/ownership/marks.ts";
import { loginFrom, remoteClient } from "./clusters/kubeconfig.ts";
import { WorkspaceDeployments } from "./kinds.ts";
import {
  heldNamespace,
  INSTALLATION_LABEL,
  isOrphaned,
  namespaceOf,
  releaseNamespace,
} from "./namespace.ts";
import type { RouteProvider } from "./routing/provider.ts";

export interface SweepRequest {
  readonly management: KubeClient;
  /** The Secrets of the other clusters to sweep, as `namespace/name`. */
  kubeconfigs(): Promise<string[]>;
  /** Whether a workspace of this name exists now, in any namespace. Rejects if it cannot tell. */
  isActiveWorkspace(name: string): Promise<boolean>;
}

export function isActiveIn(kube: KubeClient): SweepRequest["isActiveWorkspace"] {
  return async (name) =>
    (
      await kube.list(WorkspaceDeployments, {
        fieldSelector: `metadata.name=${name}`,
        metadataOnly: true,
      })
    ).length > 0;
}

export class Sweeper {
  /** One entry for each removal under way. */
  readonly #busy = new Set<Owner>();

  constructor(
    readonly provider: RouteProvider,
    readonly installation: string,
    readonly log: Logger,
  ) {}

  /** A workspace that is created while its name is being swept must wait, or it would lose its routes. */
  isSweeping(name: string): boolean {
    return [...this.#busy].some(({ metadata }) => metadata.name === name);
  }

  /** A cluster that fails is left for the next sweep, and holds up no other. */
  async sweepOrphans(request: SweepRequest): Promise<void> {
    const { management } = request;
    const known = await management.list(WorkspaceDeployments, { metadataOnly: true });
    const active = new Set(known.map(({ metadata }) => metadata.name));
    const sweep = (kube: KubeClient) =>
      this.#sweepCluster(kube, active, request).catch((err: unknown) => {
        if (!management.scope.signal?.aborted)
          this.log.warn({ err, server: kube.transport.server }, "A cluster was not swept");
      });
    await sweep(management);
    const remotes = (await loginsIn(management, await request.kubeconfigs())).map((login) =>
      remoteClient(login, management),
    );
    await Promise.all(remotes.map((kube) => sweep(kube).finally(() => kube.transport.close())));
  }

  async #sweepCluster(
    kube: KubeClient,
    active: ReadonlySet<string>,
    request: SweepRequest,
  ): Promise<void> {
    const labelSelector = `${INSTALLATION_LABEL}=${this.installation}`;
    for (const namespace of await kube.list(Namespaces, { labelSelector })) {
      const [key] = ownerKeys(WorkspaceDeployments.kind)(namespace);
      if (!key || namespace.metadata.deletionTimestamp || isOrphaned(namespace)) continue;
      const owner = {
        kind: WorkspaceDeployments.kind,
        metadata: refOf(key),
        status: { namespace: namespace.metadata.name },
      };
      const { name } = owner.metadata;
      if (active.has(name) || namespaceOf(owner) !== namespace.metadata.name) continue;
      this.#busy.add(owner);
      try {
        if (await request.isActiveWorkspace(name)) continue;
        // Its workspace may have been orphaned since the list.
        const latest = await heldNamespace(kube, owner, this.installation);
        if (latest && !isOrphaned(latest)) await this.#remove(kube, latest, owner);
      } finally {
        this.#busy.delete(owner);
      }
    }
  }

  /** It deletes no volume: only a workspace's own deletion knows the last word on retention. */
  async #remove(kube: KubeClient, namespace: Namespace, owner: Owner): Promise<void> {
    const { name } = namespace.metadata;
    await this.provider.cleanupRoutes({ workspace: owner, clusters: [kube] });
    if (await releaseNamespace(kube, namespace))
      return this.log.info(
        { namespace: name, server: kube.transport.server },
        "Swept an orphaned workspace",
      );
    for (const kind of [Deployments, Services, ConfigMaps, Secrets] as Resource[]) {
      const left = await kube.list(kind, {
        namespace: name,
        labelSelector: MANAGED,
        metadataOnly: true,
      });
      await pruneOwned(kube, kind, left, { owner, keep: new Set() });
    }
  }
}

/** Each distinct login that can be used. */
async function loginsIn(kube: KubeClient, secrets: readonly string[]): Promise<Login[]> {
  const logins = new Map<string, Login>();
  for (const key of secrets) {
    const secret = await kube.get(Secrets, refOf(key));
    const login = secret && (await attempt(async () => loginFrom(secret))).value;
    if (login) logins.set(hashOf(login, 64), login);
  }
  return [...logins.values()];
}
