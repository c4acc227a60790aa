// The one reader of users' YAML and JSON files.
import {
  type Alias,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type YAMLMap,
  type Document as YamlDocument,
} from "yaml";
import { FileError, messageOf } from "./errors.ts";
import { formatPath, type Problem } from "./validation.ts";

const MAX_BYTES = 4 * 1024 * 1024;
const MAX_DEPTH = 64;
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
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of (file === "-" ? Bun.stdin : Bun.file(file)).stream()) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MAX_BYTES) break;
    }
  } catch (error) {
    const reasons: Record<string, string> = {
      ENOENT: "no such file",
      EISDIR: "is a folder, not a file",
      EACCES: "permission denied",
    };
    throw new FileError([
      `${file}: ${reasons[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error)}`,
    ]);
  }
  if (size > MAX_BYTES) throw new FileError([`${file}: is larger than the limit of 4 MiB`]);
  return parseDocuments(decode(Buffer.concat(chunks), file), file);
}

function decode(bytes: Buffer, file: string): string {
  const [first, second] = bytes;
  // Without a BOM, UTF-16 shows in the zero byte of its first, ASCII, character.
  const isLittle = (first === 0xff && second === 0xfe) || second === 0;
  const isBig = (first === 0xfe && second === 0xff) || first === 0;
  const encoding = isBig ? "utf-16be" : isLittle ? "utf-16le" : "utf-8";
  try {
    const text = new TextDecoder(encoding as Bun.Encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {
    // Reported below, like the zero bytes of UTF-32 or of a binary file.
  }
  const line = new TextDecoder()
    .decode(bytes)
    .split(/[\ufffd\0]/, 1)[0]
    ?.split("\n").length;
  throw new FileError([`${file}:${line}: is not UTF-8 or UTF-16 text; save it as UTF-8`]);
}

export function parseDocuments(source: string, file: string): Document[] {
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  // Files that were joined with `cat` keep each one's BOM.
  const text = source.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
  refuseDeepNesting(text, file);
  // Duplicate keys are found by `measure`: the library's own check takes quadratic time.
  const parsed = parseAllDocuments(text, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    uniqueKeys: false,
    logLevel: "silent",
  });
  const faults = parsed.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter((w) => w.code === "TAG_RESOLVE_FAILED"),
  ]);
  if (faults.length > 0) {
    const lines = faults.slice(0, 10).map(({ pos, message }) => `${at(pos[0])}: ${message}`);
    throw new FileError([...likelyCauses(text, at), ...lines]);
  }
  const budget = { aliases: 0, values: 0 };
  return parsed.flatMap((document) => {
    measure(document, budget, (offset, message) => new FileError([`${at(offset)}: ${message}`]));
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: -1 });
    } catch (error) {
      throw new FileError([`${at(document.range[0])}: ${messageOf(error)}`]);
    }
    const describe = ({ path, message }: Problem): string =>
      `${at(offsetOf(document, path))}: ${path.length > 0 ? `${formatPath(path)}: ` : ""}${message}`;
    return value === null || value === undefined ? [] : [{ value, describe }];
  });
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

/** The parser recurses, so the cheap ways to nest without end are refused before it runs. */
function refuseDeepNesting(text: string, file: string): void {
  const run = /(?:[[{]\s*(?:"?\w+"?:\s*)?){256}|(?:[-?] +){256}/.exec(text);
  if (!run) return;
  const line = text.slice(0, run.index).split("\n").length;
  throw new FileError([`${file}:${line}: is nested deeper than the limit of ${MAX_DEPTH} levels`]);
}

type Fault = (offset: number, message: string) => Error;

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
        `*${alias.source} names no anchor; if it is text, put it in quotes`,
      );
    targets.set(alias, target);
    return target;
  };
  const walk = (node: unknown, depth: number): void => {
    if (depth > MAX_DEPTH)
      throw fault(startOf(node), `is nested deeper than the limit of ${MAX_DEPTH} levels`);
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
    if (keys.has(name) && name !== "<<") throw fault(startOf(key), `${name}: duplicate key`);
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
