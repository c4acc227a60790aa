import { envoyConfig } from "../router/envoy-config.ts";
import { PORTS } from "./inputs.ts";

export function installedEnvoyConfig(namespace: string, listenHost: string): object {
  return envoyConfig({
    listen: { host: listenHost, port: PORTS.envoy },
    extProc: { host: `davit-ext-proc.${namespace}.svc`, port: PORTS.extProc },
  });
}
