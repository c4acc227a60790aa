// Compose's dialect of .env files. The dotenv packages differ from it in quotes and interpolation.
import type { Findings } from "../findings.ts";
import { interpolate, type Listener, type Variables } from "./interpolate.ts";

const SKIPPED = /(?:\s+|#.*)*/y;
const NAME = /(?:export[ \t]+)?([\w.[\]-]+)[ \t]*(?:([=:])[ \t]*|$)/my;
const VALUE = /"((?:[^"\\]|\\[\s\S])*)"|'((?:[^'\\]|\\[\s\S])*)'|(?!["'])([^\n]*)/y;
const RAW_VALUE = /()()()([^\n]*)/y;
const ESCAPES: Record<string, string> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
  '"': '"',
  "\\": "\\",
  $: "$$",
};

export interface DotenvOptions {
  readonly file: string;
  readonly findings: Findings;
  /** What `$NAME` means, ahead of the file's own earlier lines. */
  readonly variables: Variables;
  /** Takes values as they stand, with no quotes or interpolation. */
  readonly isRaw?: boolean;
}

/** No message quotes a line: it may hold a password. */
export function parseDotenv(source: string, options: DotenvOptions): Map<string, string> {
  const { file, findings, variables, isRaw } = options;
  const text = source.replace(/\r\n/g, "\n");
  const values = new Map<string, string>();
  const known = new Map(variables);
  let offset = 0;
  let start = 0;
  const take = (pattern: RegExp) => {
    pattern.lastIndex = offset;
    const match = pattern.exec(text);
    if (match) offset = pattern.lastIndex;
    return match;
  };
  const at = (message: string) => `${file}:${text.slice(0, start).split("\n").length}: ${message}`;
  const listener: Listener = {
    noteVariable() {},
    note: (message) => findings.notes.add(at(message)),
    refuse: (message) => findings.refusals.add(at(message)),
  };
  while (take(SKIPPED) && offset < text.length) {
    start = offset;
    const [, name, sign] = take(NAME) ?? [];
    const written = sign ? take(isRaw ? RAW_VALUE : VALUE) : undefined;
    if (name === undefined || written === null) {
      listener.refuse(name ? "has a quote that is never closed" : "must be NAME=value");
      break;
    }
    const value = written ? unquote(written, known, listener) : variables.get(name);
    if (value === undefined) continue;
    values.set(name, value);
    if (!variables.has(name)) known.set(name, value);
  }
  return values;
}

function unquote(
  [, double, single, bare = "", raw]: RegExpExecArray,
  known: Variables,
  listener: Listener,
): string {
  if (raw !== undefined) return raw;
  if (single !== undefined)
    return single.replace(/\\([\s\S])/g, (whole, it) => (it === "'" ? it : whole));
  const text =
    double?.replace(/\\(.)/g, (whole, it: string) => ESCAPES[it] ?? whole) ??
    (bare.split(" #")[0] ?? "").trimEnd();
  return interpolate(text, known, listener);
}
