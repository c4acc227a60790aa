// Which kinds an API server serves.
import type { KubeClient } from "./client.ts";
import { apiVersionOf, type Resource } from "./resource.ts";

const AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

export interface DiscoveredResource extends Resource {
  readonly verbs: readonly string[];
}

export interface Discovery {
  /** Every served version of every kind; within a group, the preferred version comes first. */
  readonly resources: readonly DiscoveredResource[];
  /** The apiVersions that could not be read. Their kinds are unknown, not gone. */
  readonly stale: ReadonlySet<string>;
}

interface GroupList {
  items?: {
    metadata: { name?: string };
    versions?: {
      version: string;
      freshness?: string;
      resources?: {
        resource: string;
        responseKind?: { kind: string };
        scope: string;
        verbs?: string[];
      }[];
    }[];
  }[];
}

/** Needs aggregated discovery, which Kubernetes has served since 1.30. */
export async function discover(kube: KubeClient): Promise<Discovery> {
  const lists = await Promise.all(
    ["/api", "/apis"].map(async (path) => (await kube.send({ path, accept: AGGREGATED })).json()),
  );
  const resources: DiscoveredResource[] = [];
  const stale = new Set<string>();
  for (const { metadata, versions = [] } of (lists as GroupList[]).flatMap(
    (list) => list.items ?? [],
  )) {
    const group = metadata.name ?? "";
    for (const { version, freshness, resources: served = [] } of versions) {
      if (freshness === "Stale") stale.add(apiVersionOf({ group, version }));
      for (const { resource: plural, responseKind, scope, verbs = [] } of served) {
        if (!responseKind?.kind) continue;
        const namespaced = scope === "Namespaced";
        resources.push({ group, version, kind: responseKind.kind, plural, namespaced, verbs });
      }
    }
  }
  return { resources, stale };
}
