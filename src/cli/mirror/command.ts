import type { Command } from "commander";
import { hasStatus } from "../../kube/transport.ts";
import { readDocuments } from "../../lib/documents.ts";
import { FileError, UserError } from "../../lib/errors.ts";
import { isFields } from "../../mirror/objects.ts";
import { asObject, checkDocument } from "../../mirror/reports/check.ts";
import { type LocalMark, mirroringIn } from "../../mirror/reports/one-namespace.ts";
import { type Preview, previewOf } from "../../mirror/reports/preview.ts";
import { type MirrorStatus, mirrorStatus } from "../../mirror/reports/survey.ts";
import { type ConfigOptions, configOf, withConfigOptions } from "../cluster-config.ts";
import { type ClusterFlags, openCluster, withClusterOptions } from "../cluster-options.ts";
import { printAs, printError, table, toYaml } from "../output.ts";

const MAX_NAMES = 5;

type Options = ClusterFlags & ConfigOptions;

export function define(command: Command): void {
  const also = { output: true, allNamespaces: true };
  withConfigOptions(withClusterOptions(command.command("status"), also))
    .description("Show sources, their targets and problems, in all namespaces unless -n is given")
    .action(status);
  withConfigOptions(withClusterOptions(command.command("preview"), { output: true }))
    .description("Show what each namespace would get from a manifest; Secret values are hidden")
    .requiredOption("-f, --filename <file>", "manifests, in YAML or JSON; - is standard input")
    .action(preview);
}

async function status(options: Options): Promise<void> {
  const { kube, listIn } = openCluster(options);
  const config = await configOf(kube, options);
  try {
    const found = await mirrorStatus(kube, config, listIn && options.namespace);
    await printAs(options.output, found, () => describeStatus(found));
  } catch (error) {
    if (!listIn || !hasStatus(error, 403)) throw error;
    printError(`note: you may not list namespaces, so this shows only what is marked in ${listIn}`);
    const marks = await mirroringIn(kube, config, listIn);
    await printAs(options.output, { marks }, () => describeMarks(marks));
  }
}

function describeMarks(marks: readonly LocalMark[]): string {
  if (marks.length === 0) return "No sources or mirrors.";
  const rows = marks.map(({ kind, object, mirrorOf, problem = "" }) => {
    const role = mirrorOf ? `a mirror of ${mirrorOf}` : object && "a source";
    return [kind, object, role, problem];
  });
  return table([["KIND", "OBJECT", "IS", "PROBLEM"], ...rows]);
}

function describeStatus({ sources, problems }: MirrorStatus): string {
  const rows = sources.map(({ kind, source, dialects, targets }) => {
    const ready = targets.filter(({ upToDate }) => upToDate).length;
    const names = abridge(targets.map(({ target }) => target.split("/")[0] ?? ""));
    return [kind, source, dialects.join(","), `${ready}/${targets.length}`, names];
  });
  const faults = problems.map((it) => [it.reason, it.kind, it.source ?? "", it.message]);
  return [
    rows.length > 0
      ? table([["KIND", "SOURCE", "DIALECT", "READY", "TARGETS"], ...rows])
      : "No sources.",
    faults.length > 0
      ? table([["PROBLEM", "KIND", "SOURCE", "MESSAGE"], ...faults])
      : "No problems.",
  ].join("\n\n");
}

function abridge(names: readonly string[]): string {
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(",") + more;
}

async function preview(options: Options & { filename: string }): Promise<void> {
  const documents = await readDocuments(options.filename);
  const faults = documents.flatMap(
    ({ value, describe }) => checkDocument(value)?.map(describe) ?? [],
  );
  if (faults.length > 0) throw new FileError(faults);
  const sources = documents
    .flatMap(({ value }) => (isFields(value) && value.kind === "List" ? value.items : value))
    .filter((value) => checkDocument(value) !== undefined);
  if (sources.length === 0)
    throw new UserError(`${options.filename} has no object that is marked for mirroring`);
  const { kube, namespace } = openCluster(options);
  const config = await configOf(kube, options);
  const previews: Preview[] = [];
  for (const object of sources.flatMap((value) => asObject(value, namespace) ?? []))
    previews.push(await previewOf(kube, config, object));
  await printAs(options.output, previews, () => previews.map(describePreview).join("\n"));
  const refused = previews.filter(({ problem }) => problem).map(({ source }) => source);
  if (refused.length > 0) throw new UserError(`${abridge(refused)} would not be mirrored`);
}

function describePreview({ kind, source, problem, targets, pullableBy }: Preview): string {
  const copies = targets.flatMap(({ object }) => (object ? [`---\n${toYaml(object)}`] : []));
  const summary = `pushed to ${copies.length} namespace${copies.length === 1 ? "" : "s"}`;
  const notes = [
    `${kind} ${source}: ${problem?.message ?? summary}`,
    ...(pullableBy.length > 0 ? [`may be pulled by ${abridge(pullableBy)}`] : []),
    ...targets.flatMap((it) =>
      it.problem ? [`${it.namespace} gets nothing: ${it.problem.message}`] : [],
    ),
  ];
  return [...notes.map((note) => `# ${note}\n`), ...copies].join("");
}
