/** A fault that the user can mend. It is printed as it is, with no stack, and davit exits 1. */
export class UserError extends Error {}

/** Its lines are `file:line: field: problem`, and are printed with nothing in front. */
export class FileError extends UserError {
  constructor(readonly lines: readonly string[]) {
    super(lines.join("\n"));
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Thrown in a pass when only the user can get it further. The object is reported as Stalled. */
export class Stall extends Error {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}
