// How commands write for people and for programs.

import { stringify } from "yaml";
import { escapeControls } from "../lib/text.ts";

export type OutputFormat = "json" | "yaml" | undefined;

/** Writes a line to standard output, and resolves once it is taken. Users' text stays text. */
export function print(text: string): Promise<void> {
  return write(escapeControls(text.endsWith("\n") ? text : `${text}\n`));
}

/** The same, to standard error. */
export function printError(text: string): void {
  console.error(escapeControls(text));
}

export function write(data: string | Uint8Array): Promise<void> {
  return new Promise((resolve) => process.stdout.write(data, () => resolve()));
}

/** YAML 1.1, which kubectl reads: it quotes `on`, `no` and the like. */
export function toYaml(...documents: unknown[]): string {
  const options = { aliasDuplicateObjects: false, lineWidth: 0, version: "1.1" } as const;
  return documents.map((document) => stringify(document, options)).join("---\n");
}

/** Prints `data` in the format that `-o` asked for, and otherwise what `forPeople` gives. */
export function printAs(
  format: OutputFormat,
  data: unknown,
  forPeople: () => string,
): Promise<void> {
  if (format === "json") return print(JSON.stringify(data, null, 2));
  return print(format === "yaml" ? toYaml(data) : forPeople());
}

/** Columns as kubectl lays them out. The first row is the heading. */
export function table(rows: readonly (readonly (string | number)[])[]): string {
  const cells = rows.map((row) =>
    row.map((cell) => escapeControls(String(cell).replace(/(?<!\s)\s*\n\s*|\t/g, " "))),
  );
  const widths: number[] = [];
  for (const row of cells) {
    for (const [i, cell] of row.entries())
      widths[i] = Math.max(widths[i] ?? 0, Bun.stringWidth(cell));
  }
  const padded = (cell: string, i: number): string =>
    cell + " ".repeat((widths[i] ?? 0) - Bun.stringWidth(cell));
  return cells.map((row) => row.map(padded).join("   ").trimEnd()).join("\n");
}
