// From a compose project to a Stack's spec, and the values that are kept out of it.
import { formatPath, type Problem, validate } from "../../lib/validation.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { nameOf } from "../../workloads/names.ts";
import { isMap } from "../../workloads/spec/check.ts";
import type { Workload } from "../../workloads/spec/schema.ts";
import { type Stack, stackSpec } from "../kind.ts";
import { inLineOrder } from "./findings.ts";
import { entriesOf, type Model, placeOf } from "./read/model.ts";
import type { Project } from "./read/project.ts";
import { type Subject, Translation } from "./translate/context.ts";
import { environmentOf } from "./translate/environment.ts";
import { healthOf, jobOf, orderOf } from "./translate/lifecycle.ts";
import { checkNetworks, hostnamesOf, portsOf } from "./translate/network.ts";
import { judgeOtherKeys } from "./translate/other-keys.ts";
import { withCommandsHidden } from "./translate/passwords.ts";
import { processOf } from "./translate/process.ts";
import { storageOf } from "./translate/storage.ts";

export interface HiddenValues {
  /** The Secret that the spec reads them from. */
  readonly name: string;
  readonly values: ReadonlyMap<string, Buffer>;
}

export interface Conversion {
  readonly spec: Stack["spec"];
  readonly hidden: HiddenValues;
  /** As `file:line: key: remark`. */
  readonly notes: readonly string[];
}

/** The compose key to blame for a fault in each field of a workload. */
const SOURCE_KEYS: Record<string, string> = {
  artifact: "image",
  args: "command",
  command: "entrypoint",
  workingDirectory: "working_dir",
  health: "healthcheck",
  dependsOn: "depends_on",
  startsAfter: "depends_on",
  files: "volumes",
  mounts: "volumes",
  resources: "deploy",
  replicas: "deploy",
};

/** Throws a `FileError` with all that cannot be honoured. */
export async function convert(project: Project): Promise<Conversion> {
  const { model, findings } = project;
  const translation = new Translation(project, fitName(`${nameOf(project.name)}-compose`));
  const subjects = entriesOf(model.services).map(([id, service, place]) => ({
    id,
    service,
    place,
  }));
  if (subjects.length === 0 && !model.include)
    placeOf(model, "services").refuse(
      project.inactive.length > 0 ? "are all in profiles; turn one on with --profile" : "is empty",
    );
  judgeOtherKeys(model);
  checkNetworks(model);
  const drafts: [Subject, Workload][] = [];
  for (const subject of subjects) drafts.push([subject, await workloadOf(subject, translation)]);

  const text = textOf(
    drafts.map(([, workload]) => workload),
    translation,
  );
  const usesName = (name: string) =>
    new RegExp(
      `(//|@|host(name)?[= ]|-h |^|[\\s,"])${RegExp.escape(name)}(:\\d|[/\\s,;"]|$)`,
      "im",
    ).test(text);
  const workloads = drafts.map(([subject, workload]) => {
    const hostnames = workload.job ? undefined : hostnamesOf(subject, model, usesName);
    return [subject.id, withoutEmpty({ ...workload, hostnames })];
  });
  const spec = validate(stackSpec, {
    workloads: Object.fromEntries(workloads),
    ...withoutEmpty({ volumes: Object.fromEntries(translation.volumes) }),
    ...model["x-davit"],
  });
  if (!spec.ok) for (const problem of spec.problems) blame(problem, model);
  if (!spec.ok || findings.refusals.size > 0) throw findings.error();
  const hidden = { name: translation.secretName, values: translation.hidden };
  return { spec: spec.value, hidden, notes: inLineOrder(findings.notes) };
}

async function workloadOf(subject: Subject, translation: Translation): Promise<Workload> {
  const { project } = translation;
  const job = jobOf(subject, project.model);
  for (const key of ["ports", "healthcheck"].filter((it) => job && subject.service[it]))
    placeOf(subject.service, key).note("is left out: the service is a job, which runs to its end");
  const workload = {
    id: subject.id,
    ...processOf(subject),
    job,
    ...orderOf(subject, project),
    ...(!job && { ...portsOf(subject, project.model), health: healthOf(subject) }),
    environment: await environmentOf(subject, translation),
    ...(await storageOf(subject, translation)),
  };
  return withCommandsHidden(workload, subject, translation);
}

/** Where a service could name another. A database's own name is often its service's, and no host. */
function textOf(workloads: readonly Workload[], { hidden }: Translation): string {
  const texts = workloads.flatMap(({ command = [], args = [], environment = {}, files = {} }) => {
    const variables = Object.entries(environment).filter(
      ([name]) => !/(_DB|DATABASE|(?<!HOST_?)NAME|USER)$/.test(name),
    );
    const values = [...variables.map(([, value]) => value), ...Object.values(files)].map(
      (value) => {
        if (value.kind === "secret") return hidden.get(value.reference.key)?.toString();
        return value.kind === "literal" ? value.value : "";
      },
    );
    return [...command, ...args, ...values];
  });
  return texts.join("\n");
}

/** So that a converted file is short. `job: {}` says something, and stays. */
function withoutEmpty(fields: object): object {
  const plain: Record<string, unknown> = JSON.parse(JSON.stringify(fields));
  const isEmpty = (value: unknown) =>
    typeof value === "object" && Object.keys(value ?? {}).length === 0;
  return Object.fromEntries(
    Object.entries(plain).filter(([key, value]) => key === "job" || !isEmpty(value)),
  );
}

/** Words a fault of the Stack at the nearest line of the compose file. */
function blame({ path, message }: Problem, model: Model): void {
  const [top = "", id = "", field = ""] = path.map(String);
  const steps =
    top === "workloads"
      ? ["services", id, SOURCE_KEYS[field] ?? field]
      : top === "volumes"
        ? [top, id]
        : ["x-davit", top];
  let place = placeOf(model, "services");
  let node: unknown = model;
  for (const step of steps) {
    if (!isMap(node) || !Object.hasOwn(node, step)) break;
    place = placeOf(node, step);
    node = node[step];
  }
  const rest = path.slice(top === "workloads" || top === "volumes" ? 2 : 0);
  place.refuse(rest.length > 0 ? `as a Stack's ${formatPath(rest)}, it ${message}` : message);
}
