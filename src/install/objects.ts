// The objects of an install. `davit manifests` fills them with values, and the Helm chart is
// written by filling them with template expressions.
import type { Part } from "../runtime/part.ts";
import { account, aggregatedRoles } from "./accounts.ts";
import { davitDeployment, envoyDeployment } from "./deployments.ts";
import { CONFIG_FILE, CONFIG_MAP, type Inputs, type InstallObject, metadataOf } from "./inputs.ts";
import { httpRoutes, ingress, serviceMonitor, services } from "./services.ts";

/** By what switches each group on. `servingRights` come on top. */
export function installObjects(inputs: Inputs, parts: readonly Part[]) {
  const configMap = (name: string, data: object): InstallObject => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadataOf(name, inputs.namespace),
    data,
  });
  const { api, workspaces, gateway, extProc, router, envoy } = services(inputs);
  return {
    always: [
      ...account("davit", inputs),
      configMap(CONFIG_MAP, { [CONFIG_FILE]: inputs.configText }),
      ...davitDeployment("davit", inputs),
      api,
      workspaces,
    ],
    roles: aggregatedRoles(inputs, parts),
    sandbox: [gateway, extProc],
    routers: [
      ...account("davit-router", inputs),
      ...davitDeployment("davit-router", inputs),
      router,
    ],
    envoy: [
      configMap("davit-envoy", { "envoy.yaml": inputs.envoyConfigText }),
      ...envoyDeployment(inputs),
      envoy,
    ],
    ingress: [ingress(inputs)],
    httpRoute: httpRoutes(inputs),
    serviceMonitor: serviceMonitor(inputs),
  };
}
