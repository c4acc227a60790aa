import { createInterface } from "node:readline";
import { type Command, InvalidArgumentError } from "commander";
import { durationMs } from "../../lib/duration.ts";
import { UserError } from "../../lib/errors.ts";
import { duration } from "../../runtime/kinds/fields.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { previewDestroy, previewUp } from "../../stack/preview.ts";
import { openCluster, withClusterOptions } from "../cluster-options.ts";
import { print, printAs } from "../output.ts";
import { follow } from "./progress.ts";
import { findStack, getStack, isFile, loadStack, type StackOptions } from "./source.ts";
import { drawChanges, drawGraph, drawList } from "./views.ts";

interface Options extends StackOptions {
  readonly timeout?: number;
  readonly wait: boolean;
  readonly yes?: boolean;
  readonly offline?: boolean;
  readonly destroy?: boolean;
}

const FILE =
  "a Stack, a workload registry or an app manifest, in YAML or JSON; - is standard input";
const STACK = "a stack's name, or its file";

export function define(command: Command): void {
  const subcommand = (name: string, summary: string, also = {}) =>
    withClusterOptions(command.command(name).description(summary), also)
      .option("-f, --file <file>", "the same as the argument")
      .option("-e, --environment <name>", "of an app manifest; default: local")
      .option("--name <name>", "the stack's name; default: from the file");
  const waiting = (it: Command) =>
    it
      .option("--timeout <duration>", "how long to wait; default: 5m", parseTimeout)
      .option("--no-wait", "return once the change is made");

  subcommand("plan", "Show what up would change, and change nothing", { output: true })
    .argument("[file]", FILE)
    .option("--offline", "plan for an empty namespace, with no cluster")
    .option("--destroy", "show what destroy would do instead")
    .action(plan);
  waiting(subcommand("up", "Apply a stack and wait until it is ready"))
    .argument("[file]", `${FILE}; or the name of a stack to resume`)
    .action(up);
  subcommand("status", "Draw a stack's graph, or list the stacks", {
    output: true,
    allNamespaces: true,
  })
    .argument("[stack]", STACK)
    .action(status);
  waiting(subcommand("down", "Stop a stack, dependents first, and keep its data"))
    .argument("[stack]", STACK)
    .action(down);
  waiting(subcommand("destroy", "Delete a stack and its delete-on-destroy volumes"))
    .argument("[stack]", STACK)
    .option("-y, --yes", "do not ask")
    .action(destroy);
}

function parseTimeout(text: string): number {
  if (!duration.safeParse(text).success) throw new InvalidArgumentError("Write it as 30s or 10m.");
  return durationMs(text);
}

function required(argument: string | undefined, { file }: Options): string {
  const given = argument ?? file;
  if (given === undefined) throw new UserError("say which stack: give its file or its name");
  return given;
}

async function plan(argument: string | undefined, options: Options): Promise<void> {
  const given = required(argument, options);
  if (options.destroy) {
    const { kube, stack } = await findStack(given, options);
    const changes = await previewDestroy(kube, stack);
    return printAs(options.output, changes, () => drawChanges(stack.metadata, changes));
  }
  const cluster = options.offline ? undefined : openCluster(options);
  const draft = await loadStack(given, options, cluster?.namespace ?? "default");
  const live = cluster && (await getStack(cluster.kube, draft.metadata));
  const changes = await previewUp(cluster?.kube, draft, live);
  await printAs(options.output, changes, () => drawChanges(draft.metadata, changes));
  if (changes.some(({ operation }) => operation === "conflict")) process.exitCode = 1;
}

async function up(argument: string | undefined, options: Options): Promise<void> {
  const given = required(argument, options);
  if (!(await isFile(given))) return suspend(given, false, options);
  const { kube, namespace } = openCluster(options);
  const draft = await loadStack(given, options, namespace);
  const live = await getStack(kube, draft.metadata);
  if (live?.metadata.deletionTimestamp)
    throw new UserError(
      `the stack ${live.metadata.name} is being deleted; try again once it is gone`,
    );
  const stack = live
    ? // The whole spec is replaced: an apply would keep the workloads that kubectl once wrote.
      await kube.patch(Stacks, live.metadata, [
        { op: "test", path: "/metadata/uid", value: live.metadata.uid },
        { op: "replace", path: "/spec", value: draft.spec },
        ...(["labels", "annotations"] as const).flatMap((field) =>
          draft.metadata[field]
            ? {
                op: "add",
                path: `/metadata/${field}`,
                value: { ...live.metadata[field], ...draft.metadata[field] },
              }
            : [],
        ),
      ])
    : await kube.create(Stacks, draft);
  await follow(kube, stack, stack.spec.suspend ? "down" : "up", options);
}

function down(argument: string | undefined, options: Options): Promise<void> {
  return suspend(required(argument, options), true, options);
}

async function suspend(given: string, isDown: boolean, options: Options): Promise<void> {
  const { kube, stack } = await findStack(given, options);
  const patch = { metadata: { uid: stack.metadata.uid }, spec: { suspend: isDown } };
  const changed = await kube.patch(Stacks, stack.metadata, patch);
  await follow(kube, changed, isDown ? "down" : "up", options);
}

async function status(argument: string | undefined, options: Options): Promise<void> {
  const given = argument ?? options.file;
  if (given !== undefined) {
    const { stack } = await findStack(given, options);
    return printAs(options.output, stack, () => drawGraph(stack));
  }
  const { kube, listIn } = openCluster(options);
  const stacks = await kube.list(Stacks, { namespace: listIn });
  await printAs(options.output, stacks, () => drawList(stacks));
}

async function destroy(argument: string | undefined, options: Options): Promise<void> {
  const { kube, stack } = await findStack(required(argument, options), options, {
    needsEnvironment: true,
  });
  const changes = await previewDestroy(kube, stack);
  await print(drawChanges(stack.metadata, changes));
  if (!options.yes) await confirm(stack);
  // What was agreed to holds only for the spec that it was worked out from.
  const latest = await getStack(kube, stack.metadata);
  if (latest?.metadata.generation !== stack.metadata.generation)
    throw new UserError("the stack has changed meanwhile; nothing was deleted");
  await kube.delete(Stacks, stack);
  await follow(kube, stack, "destroyed", options);
}

async function confirm({ metadata: { name } }: Stack): Promise<void> {
  process.stderr.write(`Type "${name}" to destroy it: `);
  for await (const answer of createInterface({ input: process.stdin })) {
    if (answer.trim() === name) return;
    break;
  }
  throw new UserError("not confirmed, so nothing was deleted; --yes skips the question");
}
