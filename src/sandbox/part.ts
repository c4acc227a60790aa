import { SandboxKeys } from "../http/keys/kind.ts";
import {
  Leases,
  Namespaces,
  NetworkPolicies,
  PersistentVolumeClaims,
  Pods,
  Secrets,
} from "../kube/builtin.ts";
import { allow, MANAGE, type Part, READ } from "../runtime/part.ts";
import { SandboxPools, SandboxSnapshots, SandboxTemplates } from "./kinds.ts";
import { type SandboxSettings, sandboxSettings } from "./settings.ts";
import { SandboxBuilds } from "./template/kind.ts";

export const sandboxPart: Part<SandboxSettings> = {
  name: "sandbox",
  kinds: [SandboxPools, SandboxTemplates, SandboxSnapshots, SandboxBuilds, SandboxKeys],
  settings: sandboxSettings,
  rules: () => [
    allow([...READ, "create", "patch", "delete"], Pods),
    allow(["get", "create"], Pods, "exec"),
    allow(["get"], Pods, "log"),
    allow(["patch"], Pods, "resize"),
    allow(["get", "list", "create", "delete"], PersistentVolumeClaims),
    allow(MANAGE, NetworkPolicies),
    allow(READ, Namespaces),
    allow(["create", "delete"], SandboxSnapshots),
    allow(["create", "delete"], SandboxBuilds),
  ],
  ownNamespaceRules: () => [allow([...READ, "create", "patch"], Secrets), allow(MANAGE, Leases)],
  survey: async (...args) => (await import("./store/survey.ts")).surveySandboxes(...args),
  start: async (context, settings) => (await import("./start.ts")).start(context, settings),
};

/** What `davit run --router-only` runs. It writes nothing, and starts without the CRDs. */
export const routerPart: Part<SandboxSettings> = {
  name: "sandbox",
  kinds: [],
  settings: sandboxSettings,
  rules: () => [
    allow(READ, Pods),
    allow(READ, SandboxSnapshots),
    allow(READ, SandboxKeys),
    allow(READ, Namespaces),
  ],
  ownNamespaceRules: () => [allow(READ, Secrets)],
  start: async (context, settings) =>
    (await import("./routing.ts")).startRouterOnly(context, settings),
};
