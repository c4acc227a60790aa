// Draws each row against its target, on one logarithmic scale where right is better.
import type { Bound, Row } from "./suite.ts";
import { boundText, figure, sidesText } from "./table.ts";

const WIDTH = 960;
const TOP = 44;
const ROW_HEIGHT = 38;
const TARGET_X = 660;
const PIXELS_PER_DOUBLING = 50;
const MAX_DOUBLINGS = 3;

export function chart(rows: readonly Row[]): string {
  const bars = rows
    .flatMap((row) => (row.target ? [{ row, target: row.target }] : []))
    .map(({ row, target }, index) => bar(row, target, TOP + index * ROW_HEIGHT));
  const height = TOP + bars.length * ROW_HEIGHT;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13">`,
    "<title>Benchmark ratios beside their targets</title>",
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    ...[-2, -1, 0, 1, 2].map((doublings) => gridLine(doublings, height)),
    ...bars,
    "</svg>\n",
  ].join("\n");
}

function gridLine(doublings: number, height: number): string {
  const x = TARGET_X + doublings * PIXELS_PER_DOUBLING;
  const label = ["4x short", "", "target", "", "4x better"][doublings + 2];
  const line = `<path d="M${x} 28V${height}" stroke="${doublings === 0 ? "#444" : "#ddd"}"/>`;
  return `${line}<text x="${x}" y="20" text-anchor="middle" fill="#555">${label}</text>`;
}

function bar(row: Row, target: Bound, y: number): string {
  const [x, from, to] = [row.ratio.median, row.ratio.min, row.ratio.max].map((ratio) => {
    const margin = "atLeast" in target ? ratio / target.atLeast : target.atMost / ratio;
    // Noise can take a difference of two figures below zero.
    const doublings = ratio > 0 ? Math.log2(margin) : "atMost" in target ? Infinity : -Infinity;
    const shown = Math.max(-MAX_DOUBLINGS, Math.min(MAX_DOUBLINGS, doublings));
    return Math.round(TARGET_X + shown * PIXELS_PER_DOUBLING);
  }) as [number, number, number];
  const colour = x >= TARGET_X ? "#2e8b57" : "#d9822b";
  const verdict = `${figure(row.ratio.median)} (${boundText(target)})`;
  return [
    `<text x="8" y="${y + 6}">${Bun.escapeHTML(row.name)}</text>`,
    `<text x="8" y="${y + 21}" font-size="11" fill="#666">${Bun.escapeHTML(sidesText(row))}</text>`,
    `<path d="M${TARGET_X} ${y + 8}H${x}" stroke="${colour}" stroke-width="16"/>`,
    `<path d="M${from} ${y + 8}H${to}" stroke="#222"/>`,
    `<text x="${WIDTH - 8}" y="${y + 12}" text-anchor="end">${Bun.escapeHTML(verdict)}</text>`,
  ].join("");
}
