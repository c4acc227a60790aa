// Something for each part but the sandbox's to look after.

import { ConfigMaps } from "../src/kube/builtin.ts";
import { KUBEMIRROR } from "../src/kube/copies.ts";
import { Stacks } from "../src/stack/kind.ts";
import { ValkeyFailovers } from "../src/valkey/failover/kind.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../src/workspace/kinds.ts";
import { apply, kube, newNamespace, untilHealth } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { gatewayOf, installGatewayApi, markProgrammed } from "../test/support/gateway-api.ts";
import { VALKEY } from "../test/support/valkey.ts";
import { httpd, registryOf } from "../test/support/workloads.ts";

export const GATEWAY = { name: "bench", namespace: "default" };

/** Also a WorkspaceClass named bench. */
export async function installGateway(): Promise<void> {
  await installGatewayApi();
  await apply(
    GATEWAY.namespace,
    gatewayOf(GATEWAY.name, [
      { name: "web", protocol: "HTTP", port: 80, hostname: "*.bench.test" },
    ]),
  );
  // No Gateway controller runs, so that only the writes are measured.
  await markProgrammed(GATEWAY);
  const accessEndpoints = [{ name: "web", protocol: "HTTP" as const, port: 80 }];
  await kube.apply(WorkspaceClasses, { metadata: { name: "bench" }, spec: { accessEndpoints } });
}

export async function useOtherParts(): Promise<void> {
  const [namespace, target] = await Promise.all([newNamespace("parts"), newNamespace("mirrors")]);
  const metadata = { namespace, name: namespace };
  const make = ({ kind }: { kind: string }, spec: object) =>
    apply(namespace, { apiVersion: "davit.dev/v1alpha1", kind, metadata, spec });
  await make(ValkeyFailovers, { image: VALKEY, replicas: 1 });
  await make(Stacks, { workloads: registryOf({ web: httpd() }) });
  await make(WorkspaceDeployments, { workspaceClassRef: "bench" });
  const labels = { [`${KUBEMIRROR}enabled`]: "true" };
  const annotations = { [`${KUBEMIRROR}sync`]: "true", [`${KUBEMIRROR}target-namespaces`]: target };
  await kube.create(ConfigMaps, { metadata: { ...metadata, labels, annotations } });

  await untilHealth(ValkeyFailovers, metadata);
  await untilHealth(Stacks, metadata);
  await eventually(async () => (await kube.get(WorkspaceDeployments, metadata))?.status?.access);
  await eventually(() => kube.get(ConfigMaps, { ...metadata, namespace: target }));
}
