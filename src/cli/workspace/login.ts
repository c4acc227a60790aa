// Who owns a workspace, and the links by which an owner logs in where there is no provider.

import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import { type Identity, LINK_PATH, type Subject, standsFor } from "../../router/login/protocol.ts";
import { type Workspace, WorkspaceDeployments } from "../../workspace/kinds.ts";
import { expiredTickets, newTicket } from "../../workspace/login/tickets.ts";
import type { ClusterFlags } from "../cluster-options.ts";
import { print, printError } from "../output.ts";
import { currentHealth, findWorkspace } from "./find.ts";

const LINK_ADVICE = {
  Link: "Open this within five minutes. It works once:",
  OIDC: "Open it, and log in with your provider:",
  None: "It has no login:",
};

export interface OwnerFlags {
  readonly owner?: string[];
  readonly ownerGroup?: string[];
}

export function ownersIn({ owner = [], ownerGroup = [] }: OwnerFlags): Subject[] | undefined {
  const owners = [
    ...owner.map((name) => ({ kind: "User" as const, name })),
    ...ownerGroup.map((name) => ({ kind: "Group" as const, name })),
  ];
  return owners.length > 0 ? owners : undefined;
}

/** Also gives the API server's time, since a laptop's clock may be off by more than a link lasts. */
export async function whoAmI(kube: KubeClient): Promise<Identity & { now: number }> {
  const apiVersion = "authentication.k8s.io/v1";
  const reply = await kube.send({
    method: "POST",
    path: `/apis/${apiVersion}/selfsubjectreviews`,
    body: { apiVersion, kind: "SelfSubjectReview" },
  });
  const { status } = (await reply.json()) as {
    status: { userInfo: { username: string; groups?: string[] } };
  };
  const { username: user, groups = [] } = status.userInfo;
  return { user, groups, now: Date.parse(reply.headers.get("date") ?? "") || Date.now() };
}

export async function printLinks(
  name: string,
  options: ClusterFlags & { endpoint?: string },
): Promise<void> {
  const { kube, workspace } = await findWorkspace(name, options);
  const links = await loginLinks(kube, workspace, options.endpoint);
  printError(LINK_ADVICE[workspace.status?.login ?? "None"]);
  await print(links.join("\n"));
}

/** With no `endpoint`, one for each HTTP endpoint. */
export async function loginLinks(
  kube: KubeClient,
  workspace: Workspace,
  endpoint: string | undefined,
): Promise<string[]> {
  const urls = urlsOf(workspace, endpoint);
  const { metadata, spec, status } = workspace;
  const { name } = metadata;
  if (status?.login !== "Link") return urls;
  const { now, ...me } = await whoAmI(kube);
  const mine = (spec.owners ?? []).filter((owner) => standsFor(owner, me));
  if (mine.length === 0)
    throw new UserError(
      `${me.user} is not an owner of ${name}; add { kind: User, name: "${me.user}" } to spec.owners with: kubectl edit wsd ${name} -n ${metadata.namespace}`,
    );
  const groups = mine.filter(({ kind }) => kind === "Group").map((it) => it.name);
  const links = urls.map((url) => ({ url, ...newTicket({ user: me.user, groups }, now) }));
  const annotations = Object.assign(
    expiredTickets(workspace, now),
    ...links.map((it) => it.annotations),
  );
  await kube.patch(WorkspaceDeployments, metadata, {
    metadata: { uid: metadata.uid, annotations },
  });
  return links.map(({ url, ticket }) => `${url}${LINK_PATH}?ticket=${ticket}`);
}

function urlsOf(workspace: Workspace, wanted: string | undefined): string[] {
  const { name } = workspace.metadata;
  const { access } = workspace.status ?? {};
  if (!access) throw new UserError(`${name} has no address: ${currentHealth(workspace).message}`);
  const all = access.filter(({ protocol }) => protocol === "HTTP");
  const chosen = all.filter((it) => it.name === (wanted ?? it.name));
  const urls = chosen.flatMap(({ url }) => url ?? []);
  if (urls.length > 0) return urls;
  if (chosen[0]) throw new UserError(`${name} has no address: ${chosen[0].message}`);
  if (all.length === 0)
    throw new UserError(`the class ${workspace.spec.workspaceClassRef} has no HTTP endpoint`);
  const names = all.map((it) => it.name).join(", ");
  throw new UserError(`${name} has no HTTP endpoint ${wanted}; it has ${names}`);
}
