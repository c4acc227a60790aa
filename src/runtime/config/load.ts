import { dirname, resolve } from "node:path";
import { z } from "zod";
import { type Document, readDocuments } from "../../lib/documents.ts";
import { FileError, UserError } from "../../lib/errors.ts";
import { formatPath, formatProblems, type Problem, validate } from "../../lib/validation.ts";
import type { Part } from "../part.ts";
import { type Config, commonSettings, section } from "./schema.ts";

export function configSchema(parts: readonly Part[]) {
  const names = parts.map((part) => part.name);
  const sections = parts.flatMap(({ name, settings }) =>
    settings ? [[name, section(settings)] as const] : [],
  );
  return z.strictObject({
    controllers: z.array(z.enum(names)).default(names).describe("The parts to run."),
    ...commonSettings,
    ...(Object.fromEntries(sections) as object),
  });
}

/** With no file, the defaults. `overrides` are `key.path=value`, and outrank the file. */
export async function loadConfig(
  parts: readonly Part[],
  file: string | undefined,
  overrides: readonly string[] = [],
): Promise<Config> {
  const document = overrides.reduce(withOverride, await readConfigDocument(file));
  return parseConfig(parts, document, file === undefined ? "." : dirname(file));
}

export async function readConfigDocument(file: string | undefined): Promise<Document | undefined> {
  const [document, second] = file === undefined ? [] : await readDocuments(file);
  if (!second) return document;
  throw new FileError([
    second.describe({
      path: [],
      message: "a config file holds one document, and this is a second",
    }),
  ]);
}

export function parseConfig(
  parts: readonly Part[],
  document: Document | undefined,
  folder: string,
): Config {
  const result = validate(configSchema(parts), document?.value ?? {});
  if (!result.ok)
    throw new FileError(result.problems.map((problem) => describeIn(document, problem)));
  const {
    controllers,
    namespace,
    namespaces,
    leaderElection,
    log,
    listen,
    objectStore,
    ...settings
  } = result.value;
  const unfit = parts.find(
    (it) => namespaces && it.needsWholeCluster && controllers.includes(it.name),
  );
  if (unfit) {
    const message = `the ${unfit.name} part needs the whole cluster; leave it out of controllers`;
    throw new FileError([describeIn(document, { path: ["namespaces"], message })]);
  }
  const common = {
    controllers,
    namespace,
    namespaces: namespaces && [...new Set(namespaces)],
    leaderElection,
    log,
    listen,
    objectStore,
  };
  return { ...common, settings, folder: resolve(folder) };
}

function withOverride(document: Document | undefined, override: string): Document {
  const [, key, text] = /^([\w.]+)=(.*)$/s.exec(override) ?? [];
  if (key === undefined || text === undefined)
    throw new UserError("--set takes key=value, such as log.level=debug");
  const path = key.split(".");
  const isOurs = (problem: Problem): boolean =>
    `${key}.`.startsWith(`${formatPath(problem.path.slice(0, path.length))}.`);
  return {
    value: withValue(document?.value, path, jsonOrText(text)),
    describe: (problem) =>
      isOurs(problem) ? `--set: ${formatProblems([problem])}` : describeIn(document, problem),
  };
}

function withValue(parent: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  const fields = (parent ?? {}) as Record<string, unknown>;
  return { ...fields, [key]: withValue(fields[key], rest, value) };
}

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function describeIn(document: Document | undefined, problem: Problem): string {
  return document?.describe(problem) ?? formatProblems([problem]);
}
