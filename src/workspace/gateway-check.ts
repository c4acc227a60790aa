// For `davit doctor`.
import type { KubeClient } from "../kube/client.ts";
import { discover } from "../kube/discovery.ts";
import { fullNameOf } from "../kube/resource.ts";
import { Gateways, TcpRoutes } from "../workloads/gateway-api.ts";
import { waypointOf } from "./mesh.ts";
import {
  gatewayProblem,
  NO_GATEWAY_API,
  NO_TCP_ROUTES,
  noTcpListener,
  noWebListener,
  offerOf,
} from "./routing/listeners.ts";
import type { WorkspaceSettings } from "./settings.ts";

export interface GatewayFinding {
  readonly problem: string;
  readonly cure: string;
  /** True if HTTP endpoints work all the same. */
  readonly tcpOnly: boolean;
}

/** What keeps the configured Gateway on this cluster from serving workspaces. */
export async function checkGateway(
  kube: KubeClient,
  settings: WorkspaceSettings,
): Promise<GatewayFinding[]> {
  if (settings.provider !== "gateway") return [];
  const served = (await discover(kube)).resources.map(fullNameOf);
  if (!served.includes(fullNameOf(Gateways))) return findings([NO_GATEWAY_API], false);
  const ref = settings.gateway;
  const gateway = await kube.get(Gateways, ref);
  const offer = gateway && offerOf(gateway);
  const waypoint = waypointOf(settings.mesh, undefined);
  const general = [
    gatewayProblem(gateway, ref),
    offer && !offer.web && noWebListener(ref),
    waypoint && gatewayProblem(await kube.get(Gateways, waypoint), waypoint, "waypoint"),
  ];
  const ofTcp = [
    !served.includes(fullNameOf(TcpRoutes)) && NO_TCP_ROUTES,
    offer?.pool.length === 0 && noTcpListener(ref),
  ];
  return [...findings(general, false), ...findings(ofTcp, true)];
}

/** A message's last sentence is its cure. */
function findings(
  messages: readonly (string | false | undefined)[],
  tcpOnly: boolean,
): GatewayFinding[] {
  return messages.flatMap((message) => {
    if (!message) return [];
    const split = message.lastIndexOf(". ") + 1;
    return { problem: message.slice(0, split), cure: message.slice(split + 1), tcpOnly };
  });
}
