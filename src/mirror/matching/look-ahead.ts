// Regular expressions with look-ahead, which RE2 lacks, in time of steps × characters.
//
// A pattern becomes a graph in which each step knows what follows it. Where a match from some step
// and position ends then depends on nothing else, so it is worked out once, from the last position
// to the first. A fork prefers its first way, which gives the match that backtracking would find.

import { BadInput } from "../errors.ts";
import { parsePattern, type Term } from "./pattern-syntax.ts";

type Step =
  | { readonly kind: "accept"; readonly atEndOnly: boolean }
  | { readonly kind: "fork"; readonly ways: Step[] }
  | (Extract<Term, { kind: "character" | "anchor" }> & { readonly next: Step })
  | { readonly kind: "ahead"; readonly body: Step; readonly wanted: boolean; readonly next: Step };

export interface LookAheadOptions {
  /** The first match must span the name. Otherwise any match may. */
  readonly firstMatch: boolean;
  /** Compiles an expression for one character, such as `[a-z]`. */
  characterTest(expression: string): (character: string) => boolean;
  /** Called for each step, and throws to stop a pattern that is too large. */
  countStep(): void;
}

const NO_MATCH = -1;

export function withLookAhead(
  pattern: string,
  { firstMatch, characterTest, countStep }: LookAheadOptions,
): (name: string) => boolean {
  const afterCharacters = new Set<Step>();

  function build(term: Term, next: Step): Step {
    countStep();
    switch (term.kind) {
      case "character":
        afterCharacters.add(next);
        return { ...term, next };
      case "anchor":
        return { ...term, next };
      case "ahead":
        return { ...term, body: build(term.body, { kind: "accept", atEndOnly: false }), next };
      case "choice": {
        const ways = term.ways.map((way) => way.reduceRight((rest, it) => build(it, rest), next));
        return { kind: "fork", ways };
      }
      case "repeat":
        return buildRepeat(term, next);
    }
  }

  function buildRepeat({ body, min, max, isLazy }: Term & { kind: "repeat" }, next: Step): Step {
    const waysOf = (again: Step) => (isLazy ? [next, again] : [again, next]);
    let start = next;
    if (max === Infinity) {
      // It would make a circle of steps at one position, and engines differ on how that ends.
      if (mayBeEmpty(body))
        throw new BadInput(`"${pattern}" repeats a part that may match nothing; use + inside it`);
      start = { kind: "fork", ways: [] };
      start.ways.push(...waysOf(build(body, start)));
    } else {
      for (let i = min; i < max; i++) start = { kind: "fork", ways: waysOf(build(body, start)) };
    }
    for (let i = 0; i < min; i++) start = build(body, start);
    return start;
  }

  const first = build(parsePattern(pattern, characterTest), {
    kind: "accept",
    atEndOnly: !firstMatch,
  });
  return (name) => {
    let here = new Position(name, name.length + 1, new Map());
    while (here.at > 0) {
      here = new Position(name, here.at - 1, here.ends);
      for (const step of afterCharacters) here.endFrom(step);
    }
    return here.endFrom(first) === name.length;
  };
}

class Position {
  readonly ends = new Map<Step, number>();

  constructor(
    readonly name: string,
    readonly at: number,
    /** The ends of the matches that start one character further on. */
    readonly later: ReadonlyMap<Step, number>,
  ) {}

  endFrom(step: Step): number {
    const end = this.ends.get(step) ?? this.#follow(step);
    this.ends.set(step, end);
    return end;
  }

  #follow(step: Step): number {
    const { name, at } = this;
    switch (step.kind) {
      case "accept":
        return step.atEndOnly && at < name.length ? NO_MATCH : at;
      case "character": {
        const end = this.later.get(step.next) ?? NO_MATCH;
        return end !== NO_MATCH && step.test(name.charAt(at)) ? end : NO_MATCH;
      }
      case "anchor":
        return step.holds(name, at) ? this.endFrom(step.next) : NO_MATCH;
      case "ahead": {
        const isThere = this.endFrom(step.body) !== NO_MATCH;
        return isThere === step.wanted ? this.endFrom(step.next) : NO_MATCH;
      }
      case "fork": {
        const way = step.ways.find((it) => this.endFrom(it) !== NO_MATCH);
        return way ? this.endFrom(way) : NO_MATCH;
      }
    }
  }
}

function mayBeEmpty(term: Term): boolean {
  if (term.kind === "choice") return term.ways.some((way) => way.every(mayBeEmpty));
  if (term.kind === "repeat") return term.min === 0 || mayBeEmpty(term.body);
  return term.kind !== "character";
}
