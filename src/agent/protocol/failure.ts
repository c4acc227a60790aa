import { constants } from "node:os";
import { messageOf } from "../../lib/errors.ts";

const STATUS = {
  invalid_argument: 400,
  failed_precondition: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  aborted: 409,
  resource_exhausted: 429,
  internal: 500,
  unimplemented: 501,
  unavailable: 503,
  deadline_exceeded: 504,
} as const;

export type Code = keyof typeof STATUS;

/** An error with its Connect code, and the HTTP status that it has outside Connect. */
export class Failure extends Error {
  constructor(
    readonly code: Code,
    message: string,
    readonly status: number = STATUS[code],
  ) {
    super(message);
  }
}

export function invalid(message: string): Failure {
  return new Failure("invalid_argument", message);
}

export function tooLarge(what: string, limit: number): Failure {
  return new Failure("invalid_argument", `${what} is over the limit of ${limit} bytes`, 413);
}

export function tooMany(what: string, limit: number): Failure {
  return new Failure("resource_exhausted", `too many ${what}: the limit is ${limit}`);
}

type ErrnoName = keyof typeof constants.errno;

export function hasErrno(error: unknown, ...names: ErrnoName[]): boolean {
  const errno = (error as { errno?: number } | undefined)?.errno;
  return names.some((name) => errno === -constants.errno[name]);
}

const SYSTEM_ERRORS: [ErrnoName[], Code, number?][] = [
  [["ENOENT", "ENOTDIR"], "not_found"],
  [["EEXIST", "ENOTEMPTY"], "already_exists"],
  [["EACCES", "EPERM", "EROFS"], "permission_denied"],
  [["EISDIR", "EINVAL", "ENAMETOOLONG", "ELOOP", "ENXIO", "E2BIG", "ENOTSUP"], "invalid_argument"],
  [["ENOSPC", "EDQUOT"], "resource_exhausted", 507],
  [["EMFILE", "ENFILE", "EAGAIN", "ENOMEM"], "resource_exhausted"],
];

export function toFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  const [, code, status] = SYSTEM_ERRORS.find(([names]) => hasErrno(error, ...names)) ?? [];
  return new Failure(code ?? "internal", messageOf(error), status);
}
