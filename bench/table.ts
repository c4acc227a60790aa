import { type Bound, failsGate, isWithin, median, type Row, type Series } from "./suite.ts";

export function figure(value: number): string {
  return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

export function boundText(bound: Bound | undefined): string {
  if (!bound) return "";
  return "atLeast" in bound ? `>= ${figure(bound.atLeast)}` : `<= ${figure(bound.atMost)}`;
}

export function sidesText({ of, to, unit }: Row): string {
  const side = ({ label, values }: Series) => `${label} ${figure(median(values))}`;
  return `${side(of)} / ${side(to)} ${unit}`;
}

function result(row: Row): string {
  if (failsGate(row)) return "GATE FAILED";
  if (!row.target) return "";
  return isWithin(row.ratio.median, row.target) ? "met" : "missed";
}

/** Markdown, aligned so that it reads well on a terminal too. */
export function table(rows: readonly Row[]): string {
  const heading = ["Work", "Medians", "Ratio", "Spread", "Target", "Gate", "Result"];
  const body = rows.map((row) => [
    row.name,
    sidesText(row),
    figure(row.ratio.median),
    row.of.values.length > 1
      ? `${figure(row.ratio.min)} to ${figure(row.ratio.max)}`
      : "one sample",
    boundText(row.target),
    boundText(row.gate),
    result(row),
  ]);
  const widths = heading.map((_, i) =>
    Math.max(...[heading, ...body].map((it) => it[i]?.length ?? 0)),
  );
  return [heading, widths.map((width) => "-".repeat(width)), ...body]
    .map((cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join(" | ")} |`)
    .join("\n");
}
