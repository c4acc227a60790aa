// From compose files to one project: variables, merging, `extends` and profiles.
import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { FileError } from "../../../lib/errors.ts";
import { readText } from "../../../lib/user-files.ts";
import { validate } from "../../../lib/validation.ts";
import { isMap } from "../../../workloads/spec/check.ts";
import { Findings, Place } from "../findings.ts";
import { type ComposeDocument, parseCompose } from "./document.ts";
import { parseDotenv } from "./dotenv.ts";
import { interpolate, interpolateAll, type Variables } from "./interpolate.ts";
import {
  entriesOf,
  type Model,
  merged,
  modelOf,
  pathFrom,
  placeOf,
  type Service,
  without,
  withServices,
} from "./model.ts";
import { composeFile } from "./schema.ts";

const MAX_EXTENDS = 16;

export interface ProjectOptions {
  readonly name?: string | undefined;
  readonly profiles?: readonly string[] | undefined;
  /** In place of the `.env` beside the first file. */
  readonly envFiles?: readonly string[] | undefined;
  /** The user's shell's variables. */
  readonly environment: Readonly<Record<string, string | undefined>>;
}

export interface Setting {
  readonly name: string;
  readonly folder: string;
  readonly variables: Variables;
  readonly findings: Findings;
}

export interface Project extends Setting {
  /** With only the services of the active profiles. */
  readonly model: Model;
  /** The names of the other services. */
  readonly inactive: readonly string[];
}

/** The project's name and variables, which need no more of the files to be sound. */
export async function settingOf(
  documents: readonly ComposeDocument[],
  options: ProjectOptions,
): Promise<Setting> {
  const findings = new Findings();
  const folder = dirname(documents[0]?.file ?? "-");
  const shell = Object.entries(options.environment).filter(
    (it): it is [string, string] => it[1] !== undefined,
  );
  let variables = new Map(shell);
  const standard = join(folder, ".env");
  const hasStandard = statSync(standard, { throwIfNoEntry: false })?.isFile();
  for (const file of options.envFiles ?? (hasStandard ? [standard] : [])) {
    const read = parseDotenv(await readText(file), { file, findings, variables });
    variables = new Map([...variables, ...read, ...shell]);
  }
  const written = documents.map(({ value }) => isMap(value) && value.name).findLast(Boolean);
  const unheard = { noteVariable() {}, note() {}, refuse() {} };
  const given =
    options.name ||
    variables.get("COMPOSE_PROJECT_NAME") ||
    interpolate(String(written ?? ""), variables, unheard) ||
    basename(resolve(folder));
  const name = options.name ?? given.toLowerCase().replace(/[^\w-]|^[_-]+/g, "");
  variables.set("COMPOSE_PROJECT_NAME", name);
  return { name, folder, variables, findings };
}

export async function readProject(
  documents: readonly ComposeDocument[],
  options: ProjectOptions,
): Promise<Project> {
  const setting = await settingOf(documents, options);
  let whole: Model | undefined;
  for (const document of documents) {
    const model = await withBases(modelIn(document, setting), document, setting);
    const earlier = document.tagged.reduce((it, { path }) => without(it, path), whole);
    whole = earlier ? merged(earlier, model) : model;
  }
  if (!whole) throw new FileError(["the compose file is empty"]);
  const profiles =
    options.profiles ??
    setting.variables
      .get("COMPOSE_PROFILES")
      ?.split(",")
      .map((it) => it.trim()) ??
    [];
  const isActive = ({ profiles: own = [] }: Service) =>
    own.length === 0 || profiles.includes("*") || own.some((it) => profiles.includes(it));
  const services = entriesOf(whole.services);
  return {
    ...setting,
    model: withServices(
      whole,
      services.filter(([, service]) => isActive(service)),
    ),
    inactive: services.filter(([, service]) => !isActive(service)).map(([name]) => name),
  };
}

function modelIn({ value, describe, tagged }: ComposeDocument, setting: Setting): Model {
  const { folder, findings, variables } = setting;
  const root = new Place({ folder, findings, describe, variables: new Map() });
  const expanded = interpolateAll(value, variables, root);
  for (const { path } of tagged.filter(({ isReset }) => isReset)) {
    const parent = path.slice(0, -1).reduce((it, step) => isMap(it) && it[step], expanded);
    if (isMap(parent)) delete parent[path.at(-1) ?? ""];
  }
  const written = validate(composeFile, expanded);
  if (written.ok) return modelOf(written.value, root);
  for (const { path, message } of written.problems) root.at(...path).refuse(message);
  throw findings.error();
}

/** Puts under each service the one that it `extends`. */
async function withBases(
  model: Model,
  document: ComposeDocument,
  setting: Setting,
): Promise<Model> {
  async function extended(service: Service, home: Model, depth: number): Promise<Service> {
    if (!service.extends) return service;
    const { service: name, file } = service.extends;
    const place = placeOf(service, "extends");
    const own = without(service, ["extends"]);
    if (depth > MAX_EXTENDS) return place.refuse("leads in a circle") ?? own;
    const path = file && relative(".", pathFrom(place, file));
    if (path && !existsSync(path)) return place.refuse(`there is no file ${path}`) ?? own;
    const [other] = path ? parseCompose(await readText(path), path) : [];
    const source = other ? modelIn(other, { ...setting, folder: dirname(other.file) }) : home;
    const [, base] = entriesOf(source.services).find(([id]) => id === name) ?? [];
    if (!base) return place.refuse(`there is no service "${name}"`) ?? own;
    const replaced = document.tagged
      .filter(({ path }) => depth === 0 && path[1] === place.path[1])
      .reduce(
        (it, { path }) => without(it, path.slice(2)),
        await extended(base, source, depth + 1),
      );
    return merged(replaced, own);
  }
  const services: [string, Service, Place][] = [];
  for (const [name, service, place] of entriesOf(model.services))
    services.push([name, await extended(service, model, 0), place]);
  return withServices(model, services);
}
