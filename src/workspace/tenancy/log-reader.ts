// Lets a team read its workspace's logs, though it has no rights in `ws-<name>`.
//
// The right goes to a ServiceAccount in the team's namespace. Whoever may edit there can get its
// token, so davit need not know the team's members, and the right ends with their membership.

import { Pods } from "../../kube/builtin.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import { allow } from "../../runtime/part.ts";
import type { ClusterLink } from "../clusters/cluster.ts";
import type { Workspace } from "../kinds.ts";
import { namespaceOf } from "../namespace.ts";
import { RBAC_GROUP, RoleBindings, Roles } from "./resources.ts";

const NAME = "davit-logs";

export function logReaderOf({ metadata: { namespace, name } }: Workspace) {
  return { namespace, name: `${NAME}-${name}` };
}

export async function admitLogReader({ cluster, kube }: ClusterLink, owner: Workspace) {
  const metadata = { namespace: namespaceOf(owner), name: NAME };
  const rules = [allow(["list"], Pods), allow(["get"], Pods, "log")];
  await applyOwned(
    kube,
    Roles,
    { metadata, rules },
    { owner, cache: await cluster.managed(Roles) },
  );
  const binding = {
    metadata,
    roleRef: { apiGroup: RBAC_GROUP, kind: Roles.kind, name: NAME },
    subjects: [{ kind: "ServiceAccount", ...logReaderOf(owner) }],
  };
  const cache = await cluster.managed(RoleBindings);
  await applyOwned(kube, RoleBindings, binding, { owner, cache });
}
