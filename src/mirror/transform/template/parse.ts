// The syntax of Go's text/template, less its named templates.
import { BadInput } from "../../errors.ts";
import { FUNCTIONS } from "./functions.ts";

const MAX_DEPTH = 32;
const ACTION =
  /\{\{(-\s)?(\s*\/\*[\s\S]*?\*\/\s*?|(?:"(?:[^"\\]|\\.)*"|`[^`]*`|[^"`])*?)(\s-)?\}\}/y;
const TOKEN = /"(?:[^"\\]|\\.)*"|`[^`]*`|:=|\)(?:\.\w+)*|[$.\w-]+|\S/g;

export type TemplateTerm =
  | { type: "literal"; value: string | number | boolean | undefined }
  | { type: "variable"; name: string; fields: string[] }
  | { type: "group"; pipeline: TemplateTerm; fields: string[] }
  | { type: "call"; name: string; args: TemplateTerm[] };

export interface Action {
  /** The variables that take its value. */
  readonly names: string[];
  readonly declares: boolean;
  readonly value: TemplateTerm;
}

export type TemplateNode =
  | { type: "text"; text: string }
  | { type: "print"; action: Action }
  | {
      type: "if" | "with" | "range";
      action: Action;
      body: TemplateNode[];
      otherwise: TemplateNode[];
    };

/** Text, or the tokens of one action. */
type Piece = string | string[];

export function parseTemplate(text: string): TemplateNode[] {
  const pieces = scan(text);
  const nodes = parseNodes(pieces, 0);
  if (pieces.length > 0) throw new BadInput(`has an unexpected {{ ${pieces[0]?.[0]} }}`);
  return nodes;
}

function scan(text: string): Piece[] {
  const pieces: Piece[] = [];
  let [at, trimNext] = [0, false];
  for (;;) {
    const open = text.indexOf("{{", at);
    const plain = text.slice(at, open < 0 ? undefined : open);
    const before = trimNext ? plain.trimStart() : plain;
    if (open < 0) return [...pieces, before];
    ACTION.lastIndex = open;
    const [whole, trimLeft, inner = "", trimRight] = ACTION.exec(text) ?? [];
    if (!whole) throw new BadInput("has a {{ or a quote that is not closed");
    pieces.push(trimLeft ? before.trimEnd() : before);
    if (!/^\/\*.*\*\/$/s.test(inner.trim())) pieces.push(inner.match(TOKEN) ?? []);
    [at, trimNext] = [open + whole.length, trimRight !== undefined];
  }
}

/** Takes pieces up to the next `else` or `end`. */
function parseNodes(pieces: Piece[], depth: number): TemplateNode[] {
  const nodes: TemplateNode[] = [];
  for (let piece = pieces[0]; piece !== undefined; piece = pieces[0]) {
    if (typeof piece !== "string" && (piece[0] === "else" || piece[0] === "end")) break;
    pieces.shift();
    nodes.push(
      typeof piece === "string" ? { type: "text", text: piece } : parseNode(piece, pieces, depth),
    );
  }
  return nodes;
}

function parseNode(tokens: string[], pieces: Piece[], depth: number): TemplateNode {
  const [type, ...rest] = tokens;
  if (type !== "if" && type !== "with" && type !== "range")
    return { type: "print", action: parseAction(tokens) };
  const action = parseAction(rest);
  const body = parseNodes(pieces, deeper(depth));
  const [closer, ...chained] = pieces.shift() ?? [];
  if (closer === "else" && (chained[0] === "if" || chained[0] === "with"))
    return { type, action, body, otherwise: [parseNode(chained, pieces, depth)] };
  const otherwise = closer === "else" ? parseNodes(pieces, deeper(depth)) : [];
  const end = closer === "else" ? pieces.shift()?.[0] : closer;
  if (end !== "end" || chained.length > 0) throw new BadInput(`has an ${type} with no {{ end }}`);
  return { type, action, body, otherwise };
}

function parseAction(tokens: string[]): Action {
  const equals = tokens.findIndex((token) => token === ":=" || token === "=");
  const names = tokens.slice(0, Math.max(0, equals)).filter((token) => token !== ",");
  if (equals === 0 || names.some((name) => !/^\$\w+$/.test(name)))
    throw new BadInput("assigns to something that is not a $variable");
  const rest = tokens.slice(equals + 1);
  const value = parsePipeline(rest, 0);
  if (rest.length > 0) throw new BadInput("has a ) with no (");
  return { names, declares: tokens[equals] === ":=", value };
}

function parsePipeline(tokens: string[], depth: number, piped?: TemplateTerm): TemplateTerm {
  const terms: TemplateTerm[] = [];
  while (tokens.length > 0 && !/^[|)]/.test(tokens[0] ?? "")) terms.push(parseTerm(tokens, depth));
  const [head, ...args] = terms;
  if (!head) throw new BadInput("has an empty action");
  if (piped) args.push(piped);
  if (head.type !== "call" && args.length > 0)
    throw new BadInput("gives arguments to something that is not a function");
  const value = head.type === "call" ? { ...head, args } : head;
  if (tokens[0] !== "|") return value;
  tokens.shift();
  return parsePipeline(tokens, deeper(depth), value);
}

function parseTerm(tokens: string[], depth: number): TemplateTerm {
  const token = tokens.shift() ?? "";
  if (token === "(") {
    const pipeline = parsePipeline(tokens, deeper(depth));
    const close = tokens.shift();
    if (!close) throw new BadInput("has a ( with no )");
    return { type: "group", pipeline, fields: close.split(".").slice(1) };
  }
  if (token === "." || /^(\$\w*(\.\w+)*|(\.\w+)+)$/.test(token)) {
    const [name, ...fields] = token === "." ? [""] : token.split(".");
    return { type: "variable", name: name || ".", fields };
  }
  if (Object.hasOwn(FUNCTIONS, token)) return { type: "call", name: token, args: [] };
  return { type: "literal", value: parseLiteral(token) };
}

function parseLiteral(token: string): string | number | boolean | undefined {
  if (token === "nil") return undefined;
  if (token.startsWith("`")) return token.slice(1, -1);
  try {
    if (/^("|-?\d|true$|false$)/.test(token)) return JSON.parse(token);
  } catch {
    throw new BadInput("has a string or number that cannot be read");
  }
  throw new BadInput(`"${token.slice(0, 40)}" is not a function or a value`);
}

function deeper(depth: number): number {
  if (depth >= MAX_DEPTH) throw new BadInput(`is nested deeper than the limit of ${MAX_DEPTH}`);
  return depth + 1;
}
