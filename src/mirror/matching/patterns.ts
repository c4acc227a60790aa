// Globs and regular expressions over names. Neither can backtrack without bound.
import type { GlobStep } from "../../lib/glob.ts";
import { matchesSteps } from "../../lib/glob.ts";

import { DNS_LABEL } from "../../runtime/kinds/names.ts";
import { BadInput } from "../errors.ts";

const MAX_PATTERNS = 100;
const MAX_PATTERN_LENGTH = 1024;
const MAX_REGEX_STEPS = 4000;

export type NameTest = (name: string) => boolean;

export function splitList(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter((item) => item !== "");
}

/** Plain names cost one look-up, so only the other items count against the limit. */
function anyOf(items: readonly string[], compile: (pattern: string) => NameTest): NameTest {
  const names = new Set(items.filter((item) => DNS_LABEL.test(item)));
  const patterns = items.filter((item) => !names.has(item));
  if (patterns.length > MAX_PATTERNS)
    throw new BadInput(`has more than the limit of ${MAX_PATTERNS} patterns`);
  if (patterns.some((pattern) => pattern.length > MAX_PATTERN_LENGTH))
    throw new BadInput(`has a pattern longer than the limit of ${MAX_PATTERN_LENGTH} characters`);
  const tests = patterns.map(compile);
  return (name) => names.has(name) || tests.some((test) => test(name));
}

export function anyGlob(items: readonly string[]): NameTest {
  return anyOf(items, glob);
}

/** `*`, `?`, `[a-c]` and `[^a-c]`, against the whole name. */
export function glob(pattern: string): NameTest {
  const tokens: string[] = pattern.match(/\[\^?(?:[a-z0-9](?:-[a-z0-9])?)+\]|./gs) ?? [];
  const steps = tokens.map((token): GlobStep => {
    if (token === "*") return "*";
    const isBackwards = [...token.matchAll(/(.)-(.)/g)].some(([, from = "", to = ""]) => from > to);
    if (isBackwards || !/^([-a-z0-9?]|\[.+\])$/.test(token))
      throw new BadInput(`"${pattern}" is not a namespace's name or a glob, because of "${token}"`);
    const expression = new RegExp(token === "?" ? "." : token);
    return (character) => expression.test(character);
  });
  return (name) => matchesSteps(steps, name);
}

/** Each pattern must match the whole name, or with `ungrouped` is just put between ^ and $. */
export function anyRegex(items: readonly string[], { ungrouped = false } = {}): NameTest {
  let steps = 0;
  const search = (expression: string, pattern: string): NameTest => {
    const compiled = compileRegex(expression, pattern);
    steps += compiled.programSize();
    if (steps > MAX_REGEX_STEPS)
      throw new BadInput(`its patterns compile to more than the limit of ${MAX_REGEX_STEPS} steps`);
    return (name) => compiled.matcher(name).find();
  };
  return anyOf(items, (pattern) => {
    if (ungrouped) {
      return pattern === "*" ? () => true : search(`^${pattern.replace(/^\^|\$$/g, "")}$`, pattern);
    }
    // RE2 has no look-ahead, so the two usual ways to write "all but" are taken apart here.
    const nowhere = /^\^?\((?:\?:)?\(\?!(.*)\)\.\)\*\$?$/.exec(pattern)?.[1];
    if (nowhere !== undefined) {
      const contains = search(nowhere, pattern);
      return (name) => !contains(name);
    }
    const { refused, rest } = splitLookAheads(pattern);
    const refusals = refused.map((start) => search(`^(?:${start})`, pattern));
    compileRegex(rest, pattern);
    const matches = search(`^(?:${rest})$`, pattern);
    return (name) => matches(name) && !refusals.some((test) => test(name));
  });
}

function splitLookAheads(pattern: string): { refused: string[]; rest: string } {
  const refused: string[] = [];
  let rest = pattern.replace(/^\^(?=\(\?!)/, "");
  while (rest.startsWith("(?!")) {
    let depth = 0;
    const end = [...rest].findIndex((c) => (c === "(" ? ++depth : c === ")" ? --depth : 1) === 0);
    if (end < 0) break;
    refused.push(rest.slice(3, end));
    rest = rest.slice(end + 1);
  }
  return { refused, rest };
}

function compileRegex(expression: string, pattern: string) {
  // Loaded on first use: most clusters have no regular expression.
  const { RE2JS } = require("re2js") as typeof import("re2js");
  try {
    return RE2JS.compile(expression);
  } catch (error) {
    const why = (error as Error).message.replace("error parsing regexp: ", "");
    throw new BadInput(`"${pattern}" is not an RE2 regular expression: ${why}`);
  }
}
