// Finds and reads the files that a command is given. Compose's code loads only for compose files.
import { existsSync } from "node:fs";
import type { Document } from "../../lib/documents.ts";
import { FileError } from "../../lib/errors.ts";
import { readText } from "../../lib/user-files.ts";
import {
  type ComposeDocument,
  parseAnyDocuments,
  parseCompose,
} from "../../stack/compose/read/document.ts";
import type { ProjectOptions } from "../../stack/compose/read/project.ts";

export interface ComposeFlags {
  readonly name?: string;
  readonly profile?: string[];
  readonly envFile?: string[];
}

export type Input = { compose: ComposeDocument[] } | { plain: Document[] };

const STANDARD = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

/** The compose file in this folder with its override, as Compose finds them. */
export function standardFiles(): string[] {
  const main = STANDARD.find((file) => existsSync(file));
  const override = STANDARD.map((file) => file.replace(".", ".override.")).find((file) =>
    existsSync(file),
  );
  return main ? [main, ...(override ? [override] : [])] : [];
}

export async function readInput([first = "-", ...others]: readonly string[]): Promise<Input> {
  const input = parseAnyDocuments(await readText(first), first);
  for (const file of others) {
    if ("plain" in input)
      throw new FileError([`${first}: is not a compose file, and only those can be merged`]);
    input.compose.push(...parseCompose(await readText(file), file));
  }
  return input;
}

export function projectOptions({ name, profile, envFile }: ComposeFlags): ProjectOptions {
  return { name, profiles: profile, envFiles: envFile, environment: process.env };
}

export async function convertCompose(documents: readonly ComposeDocument[], flags: ComposeFlags) {
  const { readProject } = await import("../../stack/compose/read/project.ts");
  const { convert } = await import("../../stack/compose/convert.ts");
  const project = await readProject(documents, projectOptions(flags));
  return { project: project.name, ...(await convert(project)) };
}

export async function composeName(
  documents: readonly ComposeDocument[],
  flags: ComposeFlags,
): Promise<string> {
  const { settingOf } = await import("../../stack/compose/read/project.ts");
  return (await settingOf(documents, projectOptions(flags))).name;
}
