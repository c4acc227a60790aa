import { createInterface } from "node:readline";
import { type Command, InvalidArgumentError } from "commander";
import type { KubeClient } from "../../kube/client.ts";
import { apiVersionOf } from "../../kube/resource.ts";
import { durationMs } from "../../lib/duration.ts";
import { UserError } from "../../lib/errors.ts";
import { duration } from "../../runtime/kinds/fields.ts";
import { secretOf } from "../../stack/compose/secret.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { previewDestroy, previewUp } from "../../stack/preview.ts";
import { openCluster, withClusterOptions } from "../cluster-options.ts";
import { print, printAs, printError, toYaml, write } from "../output.ts";
import { applyStack, retryJobs } from "./apply.ts";
import { forward } from "./forward.ts";
import { standardFiles } from "./input.ts";
import { type LogOptions, showLogs } from "./logs.ts";
import { follow } from "./progress.ts";
import {
  findStack,
  getStack,
  isFile,
  loadStack,
  NoSuchStack,
  type StackOptions,
} from "./source.ts";
import { drawChanges, drawGraph, drawList } from "./views.ts";

interface Options extends StackOptions {
  readonly timeout?: number;
  readonly wait: boolean;
  readonly yes?: boolean;
  readonly offline?: boolean;
  readonly destroy?: boolean;
  readonly withSecret?: boolean;
}

const FILE =
  "a Stack, a compose file, a workload registry or an app manifest, in YAML or JSON; - is standard input";
const STACK = "a stack's name, or its file; default: the compose file here";

export function define(command: Command): void {
  const subcommand = (name: string, summary: string, also = {}) =>
    withClusterOptions(command.command(name).description(summary), also)
      .option(
        "-f, --file <file>",
        "the same as the argument; repeat it to merge compose files",
        collect,
      )
      .option("--profile <name>", "a compose profile to turn on; can be repeated", collect)
      .option(
        "--env-file <file>",
        "variables for a compose file; default: the .env beside it",
        collect,
      )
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
  subcommand("check", "Report what of a file cannot be honoured, with no cluster")
    .argument("[file]", FILE)
    .action(check);
  subcommand("convert", "Print a file as a Stack manifest")
    .argument("[file]", FILE)
    .option("--with-secret", "also print the Secret with a compose file's private values")
    .action(convert);
  subcommand("logs", "Print what a stack's Pods write")
    .argument("[stack and workloads...]", `${STACK}. Then workloads; default: all`)
    .option("--follow", "go on, also with Pods that start later")
    .option("--tail <lines>", "only this many of each Pod's last lines", parseCount)
    .option("--timestamps", "show when each line was written")
    .action(logs);
  subcommand("forward", "Bring a stack's ports to 127.0.0.1")
    .argument("[stack and ports...]", `${STACK}. Then web, web:80 or 8080:web:80; default: all`)
    .action(forwardPorts);
  subcommand("status", "Draw a stack's graph, or list the stacks", {
    output: true,
    allNamespaces: true,
  })
    .argument("[stack]", "a stack's name, or its file; default: list them all")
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

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function parseCount(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Write it as a whole number.");
  return Number(text);
}

/** A stack's name, or its files. With neither, the compose file in this folder. */
function required(argument: string | undefined, { file = [] }: Options): string[] {
  const named = [...new Set([...(argument === undefined ? [] : [argument]), ...file])];
  const given = named.length > 0 ? named : standardFiles();
  if (given.length === 0) throw new UserError("say which stack: give its file or its name");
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
  const { draft, hidden } = await loadStack(given, options, cluster?.namespace ?? "default");
  const live = cluster && (await getStack(cluster.kube, draft.metadata));
  const values = hidden && secretOf(hidden, draft.metadata.namespace);
  const changes = await previewUp(cluster?.kube, draft, live, values);
  await printAs(options.output, changes, () => drawChanges(draft.metadata, changes));
  if (changes.some(({ operation }) => operation === "conflict")) process.exitCode = 1;
}

async function check(argument: string | undefined, options: Options): Promise<void> {
  const given = required(argument, options);
  await loadStack(given, { name: "unnamed", ...options }, "default");
  await print(`${given.join(", ")}: ok`);
}

async function convert(argument: string | undefined, options: Options): Promise<void> {
  const { draft, hidden } = await loadStack(required(argument, options), options, "");
  const metadata = { ...draft.metadata, namespace: draft.metadata.namespace || undefined };
  const { suspend, paused, ...rest } = draft.spec;
  const spec = { ...rest, ...(suspend && { suspend }), ...(paused && { paused }) };
  const stack = { apiVersion: apiVersionOf(Stacks), kind: Stacks.kind, metadata, spec };
  if (!hidden?.values.size) return write(toYaml(stack));
  const secret = { apiVersion: "v1", kind: "Secret", ...secretOf(hidden, metadata.namespace) };
  if (options.withSecret) return write(toYaml(secret, stack));
  printError(`note: the Stack reads the Secret ${hidden.name}; --with-secret prints that too`);
  await write(toYaml(stack));
}

async function up(argument: string | undefined, options: Options): Promise<void> {
  const given = required(argument, options);
  if (!(await isFile(given[0] ?? ""))) return suspend(given, false, options);
  const { kube, namespace } = openCluster(options);
  const loaded = await loadStack(given, options, namespace);
  const stack = await applyStack(kube, loaded);
  await follow(kube, stack, stack.spec.suspend ? "down" : "up", options);
  if (loaded.hidden && Object.values(stack.spec.workloads).some(({ ports }) => ports))
    await print(
      `To reach its ports from here: davit stack forward ${stack.metadata.name} -n ${namespace}`,
    );
}

/** For commands whose first argument, the stack, may be left out before a workload's name. */
async function withWorkloads(words: string[], options: Options) {
  const [first, ...rest] = words;
  if (first !== undefined && !options.file) {
    const found = await findStack([first], options).catch((error) => {
      if (error instanceof NoSuchStack && standardFiles().length > 0) return undefined;
      throw error;
    });
    if (found) return { ...found, rest };
  }
  return { ...(await findStack(required(undefined, options), options)), rest: words };
}

async function logs(words: string[], options: Options & LogOptions): Promise<void> {
  const { kube, stack, rest } = await withWorkloads(words, options);
  await showLogs(kube, stack, rest, options);
}

async function forwardPorts(words: string[], options: Options): Promise<void> {
  const { kube, stack, rest } = await withWorkloads(words, options);
  await forward(kube, stack, rest);
}

function down(argument: string | undefined, options: Options): Promise<void> {
  return suspend(required(argument, options), true, options);
}

async function suspend(given: string[], isDown: boolean, options: Options): Promise<void> {
  const { kube, stack } = await findStack(given, options);
  await follow(kube, await setSuspended(kube, stack, isDown), isDown ? "down" : "up", options);
}

export async function setSuspended(
  kube: KubeClient,
  stack: Stack,
  isDown: boolean,
): Promise<Stack> {
  const patch = { metadata: { uid: stack.metadata.uid }, spec: { suspend: isDown } };
  const changed = await kube.patch(Stacks, stack.metadata, patch);
  if (!isDown) await retryJobs(kube, changed);
  return changed;
}

async function status(argument: string | undefined, options: Options): Promise<void> {
  if ((argument ?? options.file) !== undefined) {
    const { stack } = await findStack(required(argument, options), options);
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
