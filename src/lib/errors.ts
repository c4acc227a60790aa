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

/** The message, then those of its causes that add something. */
export function messageWithCauses(error: unknown): string {
  const message = messageOf(error);
  if (!(error instanceof Error) || error.cause === undefined) return message;
  const cause = messageWithCauses(error.cause);
  return message.includes(cause) ? message : `${message}: ${cause}`;
}
