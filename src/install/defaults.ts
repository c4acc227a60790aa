// The options of an install, as flags of `davit manifests` and as the chart's values.
import { envoyConfig } from "../router/envoy-config.ts";
import { extProcHost, PORTS } from "./objects.ts";

export const DEFAULTS = {
  image: "localhost/davit:dev",
  replicas: 2,
  envoyImage: "envoyproxy/envoy:v1.40.2",
  envoyReplicas: 2,
} as const;

export function installedEnvoyConfig(namespace: string): object {
  return envoyConfig({
    listen: { host: "0.0.0.0", port: PORTS.envoy },
    extProc: { host: extProcHost(namespace), port: PORTS.extProc },
  });
}
