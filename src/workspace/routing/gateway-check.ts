// For `davit doctor`.
import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import { fullNameOf, keyOf } from "../../kube/resource.ts";
import type { Finding } from "../../runtime/part.ts";
import { Gateways, TcpRoutes } from "../../workloads/gateway-api.ts";
import type { WorkspaceSettings } from "../settings.ts";
import {
  gatewayProblem,
  NO_GATEWAY_API,
  NO_TCP_ROUTES,
  noTcpListener,
  noWebListener,
  usableListenersOf,
} from "./listeners.ts";
import { waypointOf } from "./mesh.ts";

/** What keeps the configured Gateway on this cluster from serving workspaces. */
export async function checkGateway(
  kube: KubeClient,
  settings: WorkspaceSettings,
): Promise<Finding[]> {
  if (settings.provider !== "gateway") return [];
  const served = (await discover(kube)).resources.map(fullNameOf);
  if (!served.includes(fullNameOf(Gateways))) return findings([NO_GATEWAY_API], settings);
  const ref = settings.gateway;
  const gateway = await kube.get(Gateways, ref);
  const offer = gateway && usableListenersOf(gateway);
  const waypoint = waypointOf(settings.mesh, undefined);
  const general = [
    gatewayProblem(gateway, ref),
    offer && !offer.web && noWebListener(gateway),
    waypoint && gatewayProblem(await kube.get(Gateways, waypoint), waypoint, "waypoint"),
  ];
  const ofTcp = [
    !served.includes(fullNameOf(TcpRoutes)) && NO_TCP_ROUTES,
    gateway && offer?.pool.length === 0 && noTcpListener(gateway),
  ];
  return findings([...general, ...ofTcp], settings);
}

/** Warnings, because an installation need not use workspaces. */
function findings(
  problems: readonly (string | false | undefined)[],
  { gateway }: WorkspaceSettings,
): Finding[] {
  const subject = "Gateway";
  const found = problems.flatMap((message): Finding[] =>
    message ? [{ subject, verdict: "warning", message }] : [],
  );
  return found.length > 0
    ? found
    : [{ subject, verdict: "ok", message: `${keyOf(gateway)} can serve workspaces.` }];
}
