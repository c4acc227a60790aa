import { dirname, resolve } from "node:path";
import { z } from "zod";
import { FileError, UserError } from "../runtime/errors.ts";
import type { Part } from "../runtime/part.ts";
import { validate } from "../runtime/problems.ts";
import { type Document, readDocuments } from "./documents.ts";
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

/** With no file, the defaults. */
export async function loadConfig(
  parts: readonly Part[],
  file: string | undefined,
): Promise<Config> {
  const [document, second] = file === undefined ? [] : await readDocuments(file);
  if (second)
    throw new FileError([
      second.describe({
        path: [],
        message: "a config file holds one document, and this is a second",
      }),
    ]);
  return parseConfig(parts, document, file === undefined ? "." : dirname(file));
}

export function parseConfig(
  parts: readonly Part[],
  document: Document | undefined,
  folder: string,
): Config {
  const result = validate(configSchema(parts), document?.value ?? {});
  if (!result.ok) {
    if (!document) throw new UserError("the default settings are not valid");
    throw new FileError(result.problems.map(document.describe));
  }
  const { controllers, namespace, leaderElection, log, listen, ...settings } = result.value;
  return { controllers, namespace, leaderElection, log, listen, settings, folder: resolve(folder) };
}
