// The config of the davit that serves a cluster, for the commands that must judge as it does.
import type { Command } from "commander";
import { CONFIG_FILE, CONFIG_MAP } from "../install/inputs.ts";
import { ConfigMaps } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { hasStatus } from "../kube/transport.ts";
import { parseDocuments } from "../lib/documents.ts";
import { parts } from "../parts.ts";
import { loadConfig, parseConfig } from "../runtime/config/load.ts";
import type { Config } from "../runtime/config/schema.ts";
import { withDavitNamespace } from "./cluster-options.ts";

export interface ConfigOptions {
  readonly config?: string;
  readonly davitNamespace: string;
}

export function withConfigOptions(command: Command): Command {
  return withDavitNamespace(command).option(
    "--config <file>",
    "davit's config file; default: the installed one, or else the defaults",
  );
}

export async function configOf(kube: KubeClient, options: ConfigOptions): Promise<Config> {
  if (options.config) return loadConfig(parts, options.config);
  const namespace = options.davitNamespace;
  const installed = await kube
    .get(ConfigMaps, { namespace, name: CONFIG_MAP })
    .catch((error) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
  const [document] = parseDocuments(
    installed?.data?.[CONFIG_FILE] ?? "",
    `ConfigMap ${namespace}/${CONFIG_MAP}`,
  );
  return { ...parseConfig(parts, document, "."), namespace };
}
