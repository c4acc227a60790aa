// Makes a workspace's namespace, under its team's Pod Security level and its class's quota.

import { type Namespace, Namespaces } from "../../kube/builtin.ts";
import { type Health, reconciling } from "../../runtime/controller/conditions.ts";
import { type Checked, problemOf } from "../../runtime/controller/outcomes.ts";
import { applyOwned, pruneOwned } from "../../runtime/ownership/apply.ts";
import type { ClusterLink } from "../clusters/cluster.ts";
import type { Definition } from "../definition.ts";
import type { Workspace } from "../kinds.ts";
import { ensureNamespace, isHeldBy, namespaceOf } from "../namespace.ts";
import { admitLogReader } from "./log-reader.ts";
import { ResourceQuotas } from "./resources.ts";

const POD_SECURITY = "pod-security.kubernetes.io/";
/** On a namespace that follows its team's. */
const TEAM_ANNOTATION = "davit.dev/team";
/** Set while there may be a quota, so that a cluster with none need grant no right to quotas. */
const QUOTA_ANNOTATION = "davit.dev/has-quota";
/** The same for what a login needs. */
const LOGIN_ANNOTATION = "davit.dev/has-login";
const QUOTA_NAME = "davit-workspace";

export interface NamespaceRequest {
  /** davit's own cluster, which has the team's namespace. */
  readonly home: ClusterLink;
  readonly target: ClusterLink;
  readonly workspace: Workspace;
  readonly installation: string;
  readonly labels: Record<string, string>;
  /** Without one, the quota and the login stay as they are. */
  readonly definition: Definition | undefined;
  removeLogin(): Promise<void>;
}

export function hasLogin({ metadata }: Namespace): boolean {
  return metadata.annotations?.[LOGIN_ANNOTATION] !== undefined;
}

export async function prepareNamespace(request: NamespaceRequest): Promise<Checked<Namespace>> {
  const { home, target, workspace, installation, definition } = request;
  const { namespace: teamName, generation } = workspace.metadata;
  const team = (await home.cluster.cache(Namespaces)).get(teamName);
  if (!team)
    return { problem: reconciling("Pending", `davit has not seen the namespace ${teamName} yet.`) };
  const live = (await target.cluster.cache(Namespaces)).get(namespaceOf(workspace));
  const noted = live && isHeldBy(live, workspace, installation) ? live.metadata.annotations : {};
  // One from an earlier release follows from its next change: an upgrade must not bar its Pods.
  const followsTeam =
    !live || noted?.[TEAM_ANNOTATION] || workspace.status?.observedGeneration !== generation;
  const hadQuota = Boolean(noted?.[QUOTA_ANNOTATION]);
  const hasQuota = definition ? definition.quota !== undefined : hadQuota;
  if (hadQuota && !hasQuota) await removeQuota(target, workspace);
  const hadLogin = Boolean(noted?.[LOGIN_ANNOTATION]);
  const keepsLogin = definition ? definition.login && target.name === undefined : hadLogin;
  if (hadLogin && !keepsLogin) await request.removeLogin();

  const inherited = Object.entries(team.metadata.labels ?? {}).filter(
    ([key]) => followsTeam && key.startsWith(POD_SECURITY),
  );
  const annotations = {
    ...(followsTeam && { [TEAM_ANNOTATION]: teamName }),
    ...(hasQuota && { [QUOTA_ANNOTATION]: "true" }),
    ...(keepsLogin && { [LOGIN_ANNOTATION]: "true" }),
  };
  const held = await ensureNamespace(target, workspace, installation, {
    labels: { ...request.labels, ...Object.fromEntries(inherited) },
    ...(Object.keys(annotations).length > 0 && { annotations }),
  });
  const hasLogs = Object.keys(definition?.workloads ?? {}).length > 0;
  // On another cluster the team has the kubeconfig. A policy against Roles costs only the logs.
  if (held.value && hasLogs && followsTeam && target.cluster === home.cluster)
    await problemOf(() => admitLogReader(target, workspace));
  return held;
}

/** Returns a wait until the quota binds, which is once Kubernetes has copied it into its status. */
export async function ensureQuota(
  { cluster, kube }: ClusterLink,
  owner: Workspace,
  amounts: NonNullable<Definition["quota"]>,
): Promise<Health | undefined> {
  const hard = Object.fromEntries(Object.entries(amounts).map(([name, n]) => [name, String(n)]));
  const draft = { metadata: { namespace: namespaceOf(owner), name: QUOTA_NAME }, spec: { hard } };
  const cache = await cluster.managed(ResourceQuotas);
  const { spec, status } = await applyOwned(kube, ResourceQuotas, draft, { owner, cache });
  return Bun.deepEquals(spec.hard ?? {}, status?.hard ?? {})
    ? undefined
    : reconciling("QuotaPending", "Waiting for Kubernetes to enforce the class's quota.");
}

async function removeQuota({ kube }: ClusterLink, owner: Workspace): Promise<void> {
  const quota = await kube.get(ResourceQuotas, { namespace: namespaceOf(owner), name: QUOTA_NAME });
  await pruneOwned(kube, ResourceQuotas, quota ? [quota] : [], { owner, keep: new Set() });
}
