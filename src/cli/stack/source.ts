// From a command's argument to a stack.
import { parse } from "node:path";
import type { KubeClient } from "../../kube/client.ts";
import type { Draft, Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Document } from "../../lib/documents.ts";
import { FileError, UserError } from "../../lib/errors.ts";
import { dnsName } from "../../runtime/kinds/names.ts";
import { INSTALL_CRDS } from "../../runtime/process/preflight.ts";
import type { HiddenValues } from "../../stack/compose/convert.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { formOf, readStackSource } from "../../stack/sources.ts";
import { nameOf } from "../../workloads/names.ts";
import { isMap } from "../../workloads/spec/check.ts";
import { type ClusterFlags, openCluster } from "../cluster-options.ts";
import { printError } from "../output.ts";
import { type ComposeFlags, composeName, convertCompose, readInput } from "./input.ts";

export interface StackOptions extends ClusterFlags, ComposeFlags {
  readonly file?: string[];
  readonly environment?: string;
}

export type StackDraft = Draft<Stack> & { metadata: { namespace: string } };

export interface LoadedStack {
  readonly draft: StackDraft;
  /** Of a compose project: what its Stack reads from a Secret. */
  readonly hidden?: HiddenValues;
}

/** Also tells the user what of the files is left out, or works otherwise. */
export async function loadStack(
  files: readonly string[],
  options: StackOptions,
  defaultNamespace: string,
): Promise<LoadedStack> {
  const [file = "-"] = files;
  const input = await readInput(files);
  if ("plain" in input) {
    const draft = draftOf(file, input.plain, options, defaultNamespace);
    for (const { value, describe } of input.plain.filter((it) => !formOf(it.value))) {
      const what = isMap(value) && typeof value.kind === "string" ? value.kind : "document";
      const message = `this ${what} is left out, since davit stack handles only the Stack; apply it with kubectl apply -f`;
      printError(`note: ${describe({ path: [], message })}`);
    }
    return { draft };
  }
  if (options.environment)
    throw new UserError(`--environment is for app manifests, and ${file} is not one`);
  const { project, spec, hidden, notes } = await convertCompose(input.compose, options);
  for (const note of notes) printError(`note: ${note}`);
  const metadata = {
    name: stackName(project, options),
    namespace: options.namespace ?? defaultNamespace,
  };
  return { draft: { metadata, spec }, hidden };
}

function stackName(project: string, { name = nameOf(project) }: StackOptions): string {
  if (dnsName.safeParse(name).success) return name;
  throw new UserError("--name must be lower-case letters, digits, inner dashes and dots");
}

function draftOf(
  file: string,
  all: readonly Document[],
  options: StackOptions,
  defaultNamespace: string,
  { needsEnvironment = false } = {},
): StackDraft {
  if (options.profile ?? options.envFile)
    throw new UserError(`--profile and --env-file are for compose files, and ${file} is not one`);
  const documents = all.filter(({ value }) => formOf(value));
  const [document] = documents;
  if (!document)
    throw new FileError([
      `${file}: holds no Stack, compose project, workload registry or app manifest`,
    ]);
  if (documents.length > 1)
    throw new FileError([`${file}: holds ${documents.length} stacks; give each a file of its own`]);
  const isApp = formOf(document.value) === "app";
  if (options.environment && !isApp)
    throw new UserError(`--environment is for app manifests, and ${file} is not one`);
  if (needsEnvironment && isApp && !options.environment)
    throw new UserError("say which environment to destroy, with --environment");
  const source = readStackSource(document.value, options.environment);
  if (!source.ok) throw new FileError(source.problems.map(document.describe));

  const { metadata, spec } = source.value;
  const suffix = isApp ? `-${options.environment ?? "local"}` : "";
  const ofFile = file === "-" ? undefined : nameOf(`${parse(file).name}${suffix}`);
  const name = options.name ?? source.value.name ?? ofFile;
  if (name === undefined) throw new UserError("give the stack a name, with --name");
  if (!dnsName.safeParse(name).success)
    throw new UserError("--name must be lower-case letters, digits, inner dashes and dots");
  const namespace = metadata.namespace ?? options.namespace ?? defaultNamespace;
  if (options.namespace && options.namespace !== namespace)
    throw new UserError(`${file} is for the namespace ${namespace}, not ${options.namespace}`);
  return { metadata: { ...metadata, name, namespace }, spec };
}

export async function getStack(kube: KubeClient, ref: Ref): Promise<Stack | undefined> {
  try {
    return await kube.get(Stacks, ref);
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    throw new UserError(`the cluster has no Stack CRD; run: ${INSTALL_CRDS}`);
  }
}

export class NoSuchStack extends UserError {}

/** The stack in the cluster that a file or a name stands for. */
export async function findStack(
  given: readonly string[],
  options: StackOptions,
  demands: { needsEnvironment?: boolean } = {},
): Promise<{ kube: KubeClient; stack: Stack }> {
  const { kube, namespace } = openCluster(options);
  const [first = ""] = given;
  const input = (await isFile(first)) ? await readInput(given) : undefined;
  let ref: Ref = { namespace, name: first };
  if (input && "plain" in input)
    ref = draftOf(first, input.plain, options, namespace, demands).metadata;
  else if (input)
    ref = { namespace, name: stackName(await composeName(input.compose, options), options) };
  const stack = await getStack(kube, ref);
  if (!stack)
    throw new NoSuchStack(`there is no stack ${ref.name} in the namespace ${ref.namespace}`);
  return { kube, stack };
}

export async function isFile(given: string): Promise<boolean> {
  return given === "-" || /\/|\.(ya?ml|json)$/.test(given) || Bun.file(given).exists();
}
