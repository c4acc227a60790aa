import type { Command } from "commander";
import type { Document } from "../lib/documents.ts";
import { FileError } from "../lib/errors.ts";
import { type Problem, validate } from "../lib/validation.ts";
import { parts } from "../parts.ts";
import { configSchema } from "../runtime/config/load.ts";
import { isManifest, manifestProblems } from "../runtime/config/manifests.ts";
import { print, printError } from "./output.ts";
import { convertCompose, readInput } from "./stack/input.ts";

export function define(command: Command): void {
  command
    .argument(
      "<files...>",
      "config files, manifests and compose files, in YAML or JSON; - is standard input",
    )
    .action(check);
}

async function check(files: string[]): Promise<void> {
  const lines: string[] = [];
  for (const file of files) {
    const found = await checkFile(file);
    if (found.length === 0) await print(`${file}: ok`);
    lines.push(...found);
  }
  if (lines.length > 0) throw new FileError(lines);
}

async function checkFile(file: string): Promise<readonly string[]> {
  let documents: Document[];
  try {
    const input = await readInput([file]);
    if ("compose" in input) {
      const { notes } = await convertCompose(input.compose, {});
      for (const note of notes) printError(`note: ${note}`);
      return [];
    }
    documents = input.plain;
  } catch (error) {
    if (error instanceof FileError) return error.lines;
    throw error;
  }
  const lines: string[] = [];
  for (const { value, describe } of documents) {
    lines.push(...(await problemsOf(value, documents.length === 1)).map(describe));
  }
  return lines;
}

async function problemsOf(value: unknown, isAlone: boolean): Promise<Problem[]> {
  const ofParts = await Promise.all(parts.map((part) => part.checkDocument?.(value)));
  const claimed = ofParts.filter((problems) => problems !== undefined);
  if (claimed.length > 0 && !isManifest(value)) return claimed.flat();
  // A config file holds one document, so each of several must be a manifest.
  if (isManifest(value) || !isAlone) {
    return [
      ...manifestProblems(
        parts.flatMap((part) => part.kinds),
        value,
      ),
      ...claimed.flat(),
    ];
  }
  const config = validate(configSchema(parts), value);
  return config.ok ? [] : config.problems;
}
