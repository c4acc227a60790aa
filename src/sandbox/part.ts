import { NetworkPolicies, Pods, Secrets } from "../kube/builtin.ts";
import { allow, MANAGE, type Part, READ } from "../runtime/part.ts";
import { SandboxPools, SandboxTemplates } from "./kinds.ts";
import { LABEL } from "./marks.ts";
import { type SandboxSettings, sandboxSettings } from "./settings.ts";

export const sandboxPart: Part<SandboxSettings> = {
  name: "sandbox",
  kinds: [SandboxPools, SandboxTemplates],
  settings: sandboxSettings,
  rules: () => [
    allow([...READ, "create", "patch", "delete"], Pods),
    allow(["get", "create"], Pods, "exec"),
    allow(["get"], Pods, "log"),
    allow(MANAGE, NetworkPolicies),
  ],
  ownNamespaceRules: () => [allow([...READ, "create"], Secrets)],
  async survey(kube, _config, namespace) {
    const claimed = await kube.list(Pods, {
      namespace,
      labelSelector: `${LABEL.phase}=running`,
      metadataOnly: true,
    });
    return { summary: `sandboxes running: ${claimed.length}`, problems: [] };
  },
  start: async (context, settings) => (await import("./start.ts")).start(context, settings),
};

/** What `davit run --router-only` runs. It needs no CRD and writes nothing. */
export const routerPart: Part<SandboxSettings> = {
  name: "sandbox",
  kinds: [],
  settings: sandboxSettings,
  rules: () => [allow(READ, Pods)],
  ownNamespaceRules: () => [allow(READ, Secrets)],
  start: async (context, settings) =>
    (await import("./routing.ts")).startRouterOnly(context, settings),
};
