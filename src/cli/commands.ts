import type { Command } from "commander";

export interface CommandEntry {
  readonly summary: string;
  /** Called only for the command that was asked for, so the others cost nothing. */
  load(): Promise<{ define(command: Command): void }>;
}

export const commands: Record<string, CommandEntry> = {
  agent: { summary: "Run the daemon inside a sandbox", load: () => import("./agent.ts") },
  run: { summary: "Run the controllers", load: () => import("./run.ts") },
  check: {
    summary: "Validate config files and manifests offline",
    load: () => import("./check.ts"),
  },
  crds: { summary: "Print the CustomResourceDefinitions", load: () => import("./crds.ts") },
  "envoy-config": {
    summary: "Print an Envoy config that routes through davit",
    load: () => import("./envoy-config.ts"),
  },
  sandbox: {
    summary: "Claim, list, enter and release sandboxes; manage keys",
    load: () => import("./sandbox.ts"),
  },
};
