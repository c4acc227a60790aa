// How a workspace joins an Istio mesh.
import type { MeshSettings } from "../settings.ts";

export interface Waypoint {
  readonly name: string;
  readonly namespace: string;
}

/** Each cluster has a waypoint of its own, or a global Service's traffic would fan out to all. */
export function waypointOf(
  { mode, waypoint }: MeshSettings,
  cluster: string | undefined,
): Waypoint | undefined {
  const name = waypoint.name ?? (cluster && waypointName(cluster));
  return mode === "ambient" && waypoint.enabled && name
    ? { name, namespace: waypoint.namespace }
    : undefined;
}

function waypointName(cluster: string): string {
  const name = `${cluster}-waypoint`;
  if (name.length <= 63) return name;
  return `${cluster.slice(0, 45)}-${Bun.SHA256.hash(cluster, "hex").slice(0, 8)}-waypoint`;
}

/** The waypoint is given only for the namespace that runs the workloads. */
export function meshLabels({ mode }: MeshSettings, waypoint?: Waypoint): Record<string, string> {
  if (mode === "none") return {};
  if (mode === "sidecar") return { "istio-injection": "enabled" };
  return {
    "istio.io/dataplane-mode": "ambient",
    ...(waypoint && {
      "istio.io/use-waypoint": waypoint.name,
      "istio.io/use-waypoint-namespace": waypoint.namespace,
      "istio.io/ingress-use-waypoint": "true",
    }),
  };
}
