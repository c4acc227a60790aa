// kubectl's habits, for the commands that talk to a cluster.
import { type Command, Option } from "commander";
import { KubeClient } from "../kube/client.ts";
import { findLogin, type LoginOptions } from "../kube/credentials.ts";
import { Transport } from "../kube/transport.ts";
import type { OutputFormat } from "./output.ts";

export interface ClusterFlags extends LoginOptions {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly output?: OutputFormat;
}

export interface ClusterAccess {
  readonly kube: KubeClient;
  /** From `-n`, or else the kubeconfig's context. */
  readonly namespace: string;
  /** The namespace to list in: undefined with `-A`. */
  readonly listIn: string | undefined;
}

export function withLoginOptions(command: Command): Command {
  return command
    .option("--kubeconfig <file>", "default: KUBECONFIG, then ~/.kube/config")
    .option("--context <name>", "the kubeconfig context to use");
}

export function withClusterOptions(
  command: Command,
  also: { allNamespaces?: boolean; output?: boolean } = {},
): Command {
  withLoginOptions(command.option("-n, --namespace <name>", "default: the context's namespace"));
  if (also.allNamespaces) command.option("-A, --all-namespaces", "look in every namespace");
  return also.output ? withOutputOption(command) : command;
}

export function withOutputOption(command: Command): Command {
  return command.addOption(
    new Option("-o, --output <format>", "print for a program").choices(["json", "yaml"]),
  );
}

export function openCluster(options: ClusterFlags): ClusterAccess {
  const login = findLogin(options);
  const namespace = options.namespace ?? login.namespace;
  const kube = new KubeClient(new Transport(login));
  return { kube, namespace, listIn: options.allNamespaces ? undefined : namespace };
}

export function withDavitNamespace(command: Command): Command {
  return command.option("--davit-namespace <name>", "davit's own namespace", "davit-system");
}
