import { createInterface } from "node:readline";
import { type Command, InvalidArgumentError } from "commander";
import type { KubeClient } from "../../kube/client.ts";
import { hasStatus } from "../../kube/transport.ts";
import { durationMs, formatAge } from "../../lib/duration.ts";
import { UserError } from "../../lib/errors.ts";
import { formatProblems } from "../../lib/validation.ts";
import { duration } from "../../runtime/kinds/fields.ts";
import { validateSpec } from "../../runtime/kinds/kind.ts";
import { type Workspace, WorkspaceDeployments } from "../../workspace/kinds.ts";
import { wakePatch } from "../../workspace/login/marks.ts";
import { type ClusterFlags, openCluster, withClusterOptions } from "../cluster-options.ts";
import { printAs, table } from "../output.ts";
import { currentHealth, findWorkspace, isStopped } from "./find.ts";
import { type OwnerFlags, ownersIn, printLinks, whoAmI } from "./login.ts";
import { showLogs } from "./logs.ts";
import { follow, type WaitFlags } from "./progress.ts";
import { connectSsh } from "./ssh.ts";

type Options = ClusterFlags & WaitFlags;

export function define(command: Command): void {
  const named = (name: string, summary: string) =>
    withClusterOptions(command.command(name).description(summary)).argument(
      "<name>",
      "the workspace's name",
    );
  const waiting = (it: Command) =>
    it
      .option("--timeout <duration>", "how long to wait; default: 5m", parseTimeout)
      .option("--no-wait", "return once the change is made");

  waiting(named("create", "Make a workspace, wait until it is ready, and print its addresses"))
    .requiredOption("--class <name>", "its WorkspaceClass")
    .option("--on <cluster>", "run it on the cluster of the Secret <cluster>-kubeconfig")
    .option("--owner <user...>", "who may log in; default: you, as Kubernetes knows you")
    .option("--owner-group <group...>", "groups whose members may log in")
    .action(create);
  named("login", "Print a link that logs you in to a workspace")
    .option("--endpoint <name>", "default: a link for each HTTP endpoint")
    .action(printLinks);
  withClusterOptions(command.command("list").description("List workspaces"), {
    output: true,
    allNamespaces: true,
  }).action(list);
  waiting(named("start", "Start a stopped workspace, and print its addresses")).action(
    (name: string, options: Options) => suspend(name, false, options),
  );
  waiting(named("stop", "Stop a workspace, and keep its data and addresses")).action(
    (name: string, options: Options) => suspend(name, true, options),
  );
  named("ssh", "Run ssh to a workspace's SSH endpoint")
    .argument("[args...]", "for ssh, after --: its options, or a command")
    .option("-l, --user <name>", "the user to log in as")
    .option("--endpoint <name>", "default: the first SSH endpoint")
    .option("--proxy", "join standard input and output to the endpoint, as a ProxyCommand")
    .action(connectSsh);
  named("logs", "Print the logs of a workspace's workloads")
    .argument("[workload]", "default: all")
    .option("-f, --follow", "go on until the Pods end")
    .option("--tail <lines>", "only the last lines of each Pod", parseCount)
    .action(showLogs);
  waiting(named("delete", "Delete a workspace and its delete-on-destroy volumes"))
    .option("-y, --yes", "do not ask")
    .action(remove);
}

function parseTimeout(text: string): number {
  if (!duration.safeParse(text).success) throw new InvalidArgumentError("Write it as 30s or 10m.");
  return durationMs(text);
}

function parseCount(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

async function create(
  name: string,
  options: Options & OwnerFlags & { class: string; on?: string },
): Promise<void> {
  const clusterRef = options.on === undefined ? undefined : { name: options.on };
  const spec = validateSpec(WorkspaceDeployments, {
    metadata: { name },
    spec: { workspaceClassRef: options.class, clusterRef, owners: ownersIn(options) },
  });
  if (!spec.ok) throw new UserError(formatProblems(spec.problems));
  const { kube, namespace } = openCluster(options);
  const owners = spec.value.owners ?? [{ kind: "User", name: (await whoAmI(kube)).user }];
  const workspace = await kube
    .create(WorkspaceDeployments, {
      metadata: { namespace, name },
      spec: { ...spec.value, owners },
    })
    .catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
      throw new UserError(`${namespace} already has a workspace ${name}; start or delete it`);
    });
  await follow(kube, workspace, "ready", options);
}

async function list(options: ClusterFlags): Promise<void> {
  const { kube, listIn } = openCluster(options);
  const workspaces = await kube.list(WorkspaceDeployments, { namespace: listIn });
  await printAs(options.output, workspaces, () => {
    if (workspaces.length === 0) return `No workspaces in ${listIn ?? "any namespace"}.`;
    const rows = workspaces.map((it) => [
      it.metadata.namespace,
      it.metadata.name,
      it.spec.workspaceClassRef,
      stateOf(it),
      it.status?.access?.[0]?.url ?? "",
      formatAge(Date.now() - Date.parse(it.metadata.creationTimestamp)),
    ]);
    const heading = ["NAMESPACE", "NAME", "CLASS", "STATUS", "URL", "AGE"];
    return table([heading, ...rows].map((row) => row.slice(listIn ? 1 : 0)));
  });
}

function stateOf(workspace: Workspace): string {
  if (workspace.metadata.deletionTimestamp) return "Deleting";
  if (isStopped(workspace)) return workspace.spec.suspend ? "Stopped" : "Stopped (idle)";
  const { reason } = currentHealth(workspace);
  return workspace.status?.updatePending ? `${reason} (update at next start)` : reason;
}

async function suspend(name: string, isDown: boolean, options: Options): Promise<void> {
  const { kube, workspace } = await findWorkspace(name, options);
  const changed = await setSuspended(kube, workspace, isDown);
  await follow(kube, changed, isDown ? "stopped" : "ready", options);
}

export function setSuspended(
  kube: KubeClient,
  workspace: Workspace,
  isDown: boolean,
): Promise<Workspace> {
  const { metadata } = workspace;
  if (metadata.deletionTimestamp)
    throw new UserError(`the workspace ${metadata.name} is being deleted`);
  const patch = { ...wakePatch(workspace), spec: { suspend: isDown } };
  return kube.patch(WorkspaceDeployments, metadata, patch);
}

async function remove(name: string, options: Options & { yes?: boolean }): Promise<void> {
  const { kube, workspace } = await findWorkspace(name, options);
  if (!options.yes) await confirm(name);
  await kube.delete(WorkspaceDeployments, workspace);
  await follow(kube, workspace, "deleted", options);
}

async function confirm(name: string): Promise<void> {
  process.stderr.write(`All but its retained volumes will be lost. Type "${name}" to delete it: `);
  for await (const answer of createInterface({ input: process.stdin })) {
    if (answer.trim() === name) return;
    break;
  }
  throw new UserError("not confirmed, so nothing was deleted; --yes skips the question");
}
