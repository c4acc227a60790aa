import type { Marks } from "./objects.ts";

/** A pattern, selector, rule or template that cannot be used. */
export class BadInput extends Error {}

export class BadAnnotation extends Error {
  constructor(
    readonly annotation: string,
    readonly problem: string,
  ) {
    super(`${annotation}: ${problem}`);
  }
}

/** Parses an annotation, if it is there, and names it in what goes wrong. */
export function readAnnotation<T>(
  { annotations }: Marks,
  name: string,
  parse: (text: string) => T,
): T | undefined {
  const text = annotations[name];
  try {
    return text === undefined ? undefined : parse(text);
  } catch (error) {
    throw error instanceof BadInput ? new BadAnnotation(name, error.message) : error;
  }
}
