// The one route by which a provider sends browsers back, for all workspaces.

import { CALLBACK_PATH } from "../../router/login/protocol.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import { HttpRoutes, routeStatusOf } from "../../workloads/gateway-api.ts";
import type { ClusterLink } from "../clusters/cluster.ts";
import type { WorkspaceSettings } from "../settings.ts";
import { ROUTER_SERVICE } from "./marks.ts";

const NAME = "davit-login";

interface Installation {
  readonly home: ClusterLink;
  readonly ownNamespace: string;
  readonly settings: WorkspaceSettings;
}

/** Returns why a login cannot come back, if there is a reason. */
export async function ensureCallbackRoute({
  home: { cluster, kube },
  ownNamespace: namespace,
  settings: { gateway, login },
}: Installation): Promise<string | undefined> {
  const routes = login.oidc && (await cluster.served(HttpRoutes));
  if (!login.oidc || !routes) return undefined;
  const cache = await cluster.cache(routes);
  const metadata = { namespace, name: NAME };
  // An exact path outranks a workspace that had this host first.
  const rule = {
    matches: [{ path: { type: "Exact", value: CALLBACK_PATH } }],
    backendRefs: [ROUTER_SERVICE],
  };
  const hostnames = [new URL(login.oidc.redirectUrl).hostname];
  const draft = { metadata, spec: { parentRefs: [gateway], hostnames, rules: [rule] } };
  const owner = { kind: "Login", metadata };
  const route = await applyOwned(kube, routes, draft, { owner, cache });
  const status = routeStatusOf(route);
  if (status.state === "accepted") return undefined;
  return `The HTTPRoute ${namespace}/${NAME}, for workspace.login.oidc.redirectUrl, is not ready. ${status.message}`;
}
