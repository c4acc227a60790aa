/** A fault that the user can mend. It is printed as it is, with no stack, and davit exits 1. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
