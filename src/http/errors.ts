import { HTTPException } from "hono/http-exception";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { randomHex } from "../lib/digest.ts";
import type { Logger } from "../runtime/log.ts";

/** A request that davit turns down. Each API words it in its own format. */
export class RequestError extends HTTPException {
  constructor(
    status: ContentfulStatusCode,
    /** One upper-case word for programs, such as TOO_LARGE. */
    readonly code: string,
    message: string,
  ) {
    super(status, { message });
  }
}

/** A fault's own text may name what is none of the caller's business, so the caller gets only an id. */
export function logFault(log: Logger, err: unknown): string {
  const errorId = randomHex(6);
  log.error({ err, errorId }, "A request failed");
  return `davit's log has the cause, under the id ${errorId}.`;
}
