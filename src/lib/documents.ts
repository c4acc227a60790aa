// The one reader of users' YAML and JSON files.
//
// The parser needs a few hundred bytes for each token, recurses on nesting, and expands aliases
// without bound. So tokens and depth are counted as it is fed, and aliases before they expand.

import {
  type Alias,
  Composer,
  type CST,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type YAMLMap,
  type Document as YamlDocument,
} from "yaml";
import { FileError, messageOf } from "./errors.ts";
import { readText } from "./user-files.ts";
import { formatPath, type Problem } from "./validation.ts";

const MAX_FAULTS = 10;
/** Words, signs and runs of white space: a line of a manifest has about six. */
const MAX_TOKENS = 400_000;
const MAX_DEPTH = 64;
const TOO_DEEP = `is nested deeper than the limit of ${MAX_DEPTH} levels`;
const MAX_ALIASES = 1000;
/** Aliases of aliases multiply: this bounds what a small file can grow into. */
const MAX_VALUES = 1_000_000;

export interface Document {
  readonly value: unknown;
  /** Words a problem as `file:line: field: problem`. */
  describe(problem: Problem): string;
}

/** The file's documents, less the empty ones. `-` is standard input. */
export async function readDocuments(file: string): Promise<Document[]> {
  return parseDocuments(await readText(file), file);
}

/** With `isSecret`, an error quotes nothing of the text. */
export function parseDocuments(
  source: string,
  file: string,
  { isSecret = false } = {},
): Document[] {
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  // Files that were joined with `cat` keep each one's BOM.
  const text = source.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
  const fault: Fault = (offset, message, quoted) =>
    new FileError([`${at(offset)}: ${quoted && !isSecret ? `${quoted}: ` : ""}${message}`]);
  const parsed = [...newComposer().compose(boundedTokens(text, lineCounter, fault))];
  const faults = parsed.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter((w) => w.code === "TAG_RESOLVE_FAILED"),
  ]);
  if (faults.length > 0) {
    const lines = faults
      .slice(0, MAX_FAULTS)
      .map(({ pos, message }) => `${at(pos[0])}: ${isSecret ? "is not valid YAML" : message}`);
    throw new FileError([...likelyCauses(text, at), ...lines]);
  }
  const budget = { aliases: 0, values: 0 };
  return parsed.flatMap((document) => {
    measure(document, budget, fault);
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: -1 });
    } catch (error) {
      throw fault(document.range[0], messageOf(error));
    }
    const describe = ({ path, message }: Problem): string =>
      `${at(offsetOf(document, path))}: ${path.length > 0 ? `${formatPath(path)}: ` : ""}${message}`;
    return value === null || value === undefined ? [] : [{ value, describe }];
  });
}

function newComposer(): Composer {
  // Duplicate keys are found by `measure`: the library's own check takes quadratic time.
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: "silent" });
  // The library keeps an Error for every fault, at about a kilobyte each, and has no option to stop.
  const hook = composer as unknown as {
    onError(at: unknown, code: string, ...rest: unknown[]): void;
  };
  const { onError } = hook;
  const counts = new Map<string, number>();
  hook.onError = (at, code, ...rest) => {
    const kind = `${code} ${rest[1] ? "warning" : "error"}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    if ((counts.get(kind) ?? 0) <= MAX_FAULTS) onError(at, code, ...rest);
  };
  return composer;
}

/** What pasting leaves behind. It is hard to see, and the parser trips over it somewhere else. */
const PASTE_FAULTS: readonly [RegExp, string][] = [
  [/^```/m, "has a Markdown code fence; remove it"],
  [/^ *\t/m, "is indented with a tab; use spaces"],
  [/(^ *|[:-])\u00a0/m, "has a no-break space; type a plain one"],
];

function likelyCauses(text: string, at: (offset: number) => string): string[] {
  return PASTE_FAULTS.flatMap(([pattern, message]) => {
    const offset = text.search(pattern);
    return offset < 0 ? [] : [`${at(offset)}: ${message}`];
  });
}

type Fault = (offset: number, message: string, quoted?: string) => Error;

function* boundedTokens(text: string, lines: LineCounter, fault: Fault): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and the value being read.
    if (parser.stack.length > MAX_DEPTH + 2) throw fault(parser.offset, TOO_DEEP);
    if (++tokens > MAX_TOKENS)
      throw fault(
        parser.offset,
        `has more than the limit of ${MAX_TOKENS} YAML tokens; split the file`,
      );
  }
  yield* parser.end();
}

/** Walks the document as its aliases expand it, and refuses duplicate keys and excess. */
function measure(
  document: YamlDocument,
  budget: { aliases: number; values: number },
  fault: Fault,
): void {
  const targets = new Map<unknown, unknown>();
  const targetOf = (alias: Alias): unknown => {
    if (targets.has(alias)) return targets.get(alias);
    if (++budget.aliases > MAX_ALIASES)
      throw fault(startOf(alias), `has more than the limit of ${MAX_ALIASES} aliases`);
    const target = alias.resolve(document);
    if (!target)
      throw fault(
        startOf(alias),
        "names no anchor; if it is text, put it in quotes",
        `*${alias.source}`,
      );
    targets.set(alias, target);
    return target;
  };
  const walk = (node: unknown, depth: number): void => {
    if (depth > MAX_DEPTH) throw fault(startOf(node), TOO_DEEP);
    if (++budget.values > MAX_VALUES)
      throw fault(startOf(node), `expands to more than the limit of ${MAX_VALUES} values`);
    if (isAlias(node)) walk(targetOf(node), depth);
    if (isSeq(node)) for (const item of node.items) walk(item, depth + 1);
    if (!isMap(node)) return;
    checkKeys(node, fault);
    for (const { value } of node.items) walk(value, depth + 1);
  };
  walk(document.contents, 0);
}

function checkKeys(map: YAMLMap, fault: Fault): void {
  const keys = new Set<string>();
  for (const { key } of map.items) {
    if (!isScalar(key))
      throw fault(
        startOf(key),
        "a key must be plain text; put a value that starts with { in quotes",
      );
    const name = key.source ?? String(key.value);
    if (keys.has(name) && name !== "<<") throw fault(startOf(key), "duplicate key", name);
    keys.add(name);
  }
}

function startOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0;
}

/** Where the path's last key stands or, if it is missing, the nearest one above it. */
function offsetOf(document: YamlDocument, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = startOf(node);
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && String(key.value) === String(step))
      : undefined;
    const item = isSeq(node) ? node.items[Number(step)] : undefined;
    if (!pair && !item) break;
    offset = startOf(pair?.key ?? item);
    node = pair?.value ?? item;
  }
  return offset;
}
