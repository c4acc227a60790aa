// From a command's argument to a stack.
import { parse } from "node:path";
import type { KubeClient } from "../../kube/client.ts";
import type { Draft, Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { readDocuments } from "../../lib/documents.ts";
import { FileError, UserError } from "../../lib/errors.ts";
import { dnsName } from "../../runtime/kinds/names.ts";
import { INSTALL_CRDS } from "../../runtime/process/preflight.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { formOf, readStackSource } from "../../stack/sources.ts";
import { nameOf } from "../../workloads/names.ts";
import { type ClusterFlags, openCluster } from "../cluster-options.ts";

export interface StackOptions extends ClusterFlags {
  readonly file?: string;
  readonly environment?: string;
  readonly name?: string;
}

export type StackDraft = Draft<Stack> & { metadata: { namespace: string } };

export async function loadStack(
  file: string,
  options: StackOptions,
  defaultNamespace: string,
  { needsEnvironment = false } = {},
): Promise<StackDraft> {
  const documents = (await readDocuments(file)).filter(({ value }) => formOf(value));
  const [document] = documents;
  if (!document)
    throw new FileError([`${file}: holds no Stack, workload registry or app manifest`]);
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

/** The stack in the cluster that a file or a name stands for. */
export async function findStack(
  given: string,
  options: StackOptions,
  demands: { needsEnvironment?: boolean } = {},
): Promise<{ kube: KubeClient; stack: Stack }> {
  const { kube, namespace } = openCluster(options);
  const ref = (await isFile(given))
    ? (await loadStack(given, options, namespace, demands)).metadata
    : { namespace, name: given };
  const stack = await getStack(kube, ref);
  if (!stack)
    throw new UserError(`there is no stack ${ref.name} in the namespace ${ref.namespace}`);
  return { kube, stack };
}

export async function isFile(given: string): Promise<boolean> {
  return given === "-" || /\/|\.(ya?ml|json)$/.test(given) || Bun.file(given).exists();
}
