// Globs and regular expressions over names. Neither can backtrack without bound.
import type { GlobStep } from "../../lib/glob.ts";
import { matchesSteps } from "../../lib/glob.ts";

import { DNS_LABEL } from "../../runtime/kinds/names.ts";
import { BadInput } from "../errors.ts";
import { withLookAhead } from "./look-ahead.ts";

const MAX_PATTERNS = 100;
const MAX_PATTERN_LENGTH = 1024;
const MAX_REGEX_STEPS = 4000;
/** RE2 takes these, and Reflector's engine reads them otherwise or not at all. */
const NOT_AS_IN_DOTNET = /\[:|-\[(?<=\[[^\]]*)|\\Q|\(\?(?:P|[ims]*U)/;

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

export interface RegexOptions {
  /** As Replicator: the pattern is just put between ^ and $. */
  readonly ungrouped?: boolean;
  /** As Reflector: the first match must span the name, so `a|ab` does not admit `ab`. */
  readonly firstMatch?: boolean;
}

/** Each pattern must match the whole name. */
export function anyRegex(
  items: readonly string[],
  { ungrouped = false, firstMatch = false }: RegexOptions = {},
): NameTest {
  let steps = 0;
  const count = (more: number): void => {
    steps += more;
    if (steps > MAX_REGEX_STEPS)
      throw new BadInput(`its patterns compile to more than the limit of ${MAX_REGEX_STEPS} steps`);
  };
  return anyOf(items, (pattern) => {
    const compile = (expression: string) => {
      const compiled = compileRegex(expression, pattern);
      count(compiled.programSize());
      return compiled;
    };
    if (ungrouped) {
      if (pattern === "*") return () => true;
      const anchored = compile(`^${pattern.replace(/^\^|\$$/g, "")}$`);
      return (name) => anchored.matcher(name).find();
    }
    const foreign = firstMatch && NOT_AS_IN_DOTNET.exec(pattern)?.[0];
    if (foreign)
      throw new BadInput(`"${pattern}" means something else to Reflector, because of "${foreign}"`);
    if (/\(\?[=!]/.test(pattern)) {
      const characterTest = (expression: string) => remembered(compileRegex(expression, pattern));
      return withLookAhead(pattern, { firstMatch, characterTest, countStep: () => count(1) });
    }
    const compiled = compile(pattern);
    return (name) => {
      const matcher = compiled.matcher(name);
      return firstMatch ? matcher.lookingAt() && matcher.end() === name.length : matcher.matches();
    };
  });
}

/** Names are made of few different characters. */
function remembered(compiled: ReturnType<typeof compileRegex>): NameTest {
  const answers = new Map<string, boolean>();
  return (character) => answers.getOrInsertComputed(character, () => compiled.matches(character));
}

/** The items that are plain names. */
export function namesIn(text = ""): string[] {
  return splitList(text).filter((item) => DNS_LABEL.test(item));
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
