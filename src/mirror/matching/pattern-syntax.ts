// The structure of a regular expression. What a single character matches is left to the caller.

import { BadInput } from "../errors.ts";

export type Term =
  | { readonly kind: "character"; test(character: string): boolean }
  | { readonly kind: "anchor"; holds(name: string, at: number): boolean }
  | { readonly kind: "ahead"; readonly body: Term; readonly wanted: boolean }
  | { readonly kind: "choice"; readonly ways: readonly Term[][] }
  | {
      readonly kind: "repeat";
      readonly body: Term;
      readonly min: number;
      readonly max: number;
      readonly isLazy: boolean;
    };

const GROUP = /\((?:\?(?:i\)|P?<\w+>|<?.))?/;
const CLASS = /\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]/;
const ESCAPE = /\\(?:[pPx]\{\w+\}|[pP]\w|x\w\w|.)/;
const QUANTIFIER = /(?:[*+?]|\{(\d+)(,(\d*))?\})(\??)/;
const TOKEN = new RegExp(
  [GROUP, CLASS, ESCAPE, QUANTIFIER, /./].map(({ source }) => source).join("|"),
  "gs",
);
const WHOLE_QUANTIFIER = new RegExp(`^${QUANTIFIER.source}$`);

const isStart = (_name: string, at: number): boolean => at === 0;
const isEnd = (name: string, at: number) => at === name.length;
const isBoundary = (name: string, at: number) =>
  /\w/.test(name.charAt(at - 1)) !== /\w/.test(name.charAt(at));
const ANCHORS = new Map<string, typeof isStart>([
  ["^", isStart],
  ["\\A", isStart],
  ["$", isEnd],
  ["\\z", isEnd],
  ["\\Z", isEnd],
  ["\\b", isBoundary],
  ["\\B", (name, at) => !isBoundary(name, at)],
]);

export function parsePattern(
  pattern: string,
  characterTest: (expression: string) => (character: string) => boolean,
): Term {
  const tokens: string[] = pattern.match(TOKEN) ?? [];
  const fault = (why: string) =>
    new BadInput(`"${pattern}" is not an RE2 regular expression with look-ahead: ${why}`);

  function choice(outerFlags: string): Term {
    let flags = outerFlags;
    const ways: Term[][] = [[]];
    while (tokens.length > 0 && tokens[0] !== ")") {
      const token = tokens.shift() ?? "";
      if (token === "|") ways.push([]);
      else if (token === "(?i)") flags = token;
      else ways.at(-1)?.push(repeated(atom(token, flags)));
    }
    return { kind: "choice", ways };
  }

  function atom(token: string, flags: string): Term {
    const holds = ANCHORS.get(token);
    if (holds) return { kind: "anchor", holds };
    if (WHOLE_QUANTIFIER.test(token)) throw fault(`${token} has nothing to repeat`);
    if (!token.startsWith("(")) return { kind: "character", test: characterTest(flags + token) };
    if (!/^\((\?([:=!]|P?<\w+>))?$/.test(token)) throw fault(`${token} is not supported`);
    const body = choice(flags);
    if (tokens.shift() !== ")") throw fault("missing closing )");
    const isAhead = token === "(?=" || token === "(?!";
    return isAhead ? { kind: "ahead", body, wanted: token === "(?=" } : body;
  }

  function repeated(body: Term): Term {
    const [token, least, range, most, lazy] = WHOLE_QUANTIFIER.exec(tokens[0] ?? "") ?? [];
    if (!token) return body;
    tokens.shift();
    const min = Number(least ?? token.startsWith("+"));
    const upper = range ? Number(most || Infinity) : min;
    const max = least ? upper : token.startsWith("?") ? 1 : Infinity;
    if (max < min) throw fault(`${token} counts backwards`);
    return { kind: "repeat", body, min, max, isLazy: lazy === "?" };
  }

  const whole = choice("");
  if (tokens.length > 0) throw fault("unexpected )");
  return whole;
}
