import type { Command } from "commander";

export interface CommandEntry {
  readonly summary: string;
  /** Called only for the command that was asked for, so the others cost nothing. */
  load(): Promise<{ define(command: Command, wholeProgram: () => Promise<Command>): void }>;
}

export const commands: Record<string, CommandEntry> = {
  agent: { summary: "Run the daemon inside a sandbox", load: () => import("./sandbox/agent.ts") },
  run: { summary: "Run the controllers", load: () => import("./run.ts") },
  status: {
    summary: "Show all parts on one screen, problems first",
    load: () => import("./status.ts"),
  },
  console: { summary: "Open a web console on this machine", load: () => import("./console.ts") },
  doctor: {
    summary: "Check that the cluster has what davit needs",
    load: () => import("./install/doctor.ts"),
  },
  check: {
    summary: "Validate config files and manifests offline",
    load: () => import("./check.ts"),
  },
  crds: { summary: "Print the CustomResourceDefinitions", load: () => import("./install/crds.ts") },
  manifests: {
    summary: "Print all that an install needs",
    load: () => import("./install/manifests.ts"),
  },
  "release-finalizers": {
    summary: "Take davit's finalizers off, after an uninstall",
    load: () => import("./install/release-finalizers.ts"),
  },
  completion: {
    summary: "Print a completion script for a shell",
    load: () => import("./completion.ts"),
  },
  "envoy-config": {
    summary: "Print an Envoy config that routes through davit",
    load: () => import("./sandbox/envoy-config.ts"),
  },
  sandbox: {
    summary: "Claim, enter, pause, fork and release sandboxes; see history and usage; manage keys",
    load: () => import("./sandbox/command.ts"),
  },
  mirror: {
    summary: "Show and preview what is mirrored",
    load: () => import("./mirror/command.ts"),
  },
  stack: {
    summary: "Plan, start, stop and destroy stacks",
    load: () => import("./stack/command.ts"),
  },
  valkey: {
    summary: "Show, hand over and restart Valkey instances; find key slots",
    load: () => import("./valkey/command.ts"),
  },
  workspace: {
    summary: "Create, start, stop, enter and delete workspaces",
    load: () => import("./workspace/command.ts"),
  },
};
