export type RefusalStatus = 400 | 401 | 403 | 404 | 405 | 409 | 413 | 429 | 501 | 502 | 503 | 504;

/** A request that davit turns down. Each API words it in its own error format. */
export class Refusal extends Error {
  constructor(
    readonly status: RefusalStatus,
    /** One upper-case word for programs, such as POOL_NOT_FOUND. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}
