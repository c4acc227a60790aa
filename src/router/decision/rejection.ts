import { ID_SHAPE, type Target } from "./target.ts";

export interface Rejection {
  readonly kind: "refuse";
  readonly status: number;
  /** In ASCII. JSON, unless `lines` says otherwise. */
  readonly body: string;
  /** Header lines in place of the JSON content type. Only the gateway sends them. */
  readonly lines?: string;
}

/** One body serves both kinds of client: E2B's read `code` and `message`, others `error`. */
export function rejection(status: number, message: string, target?: Target): Rejection {
  const about = target && ID_SHAPE.test(target.id) && { sandboxId: target.id, port: target.port };
  const body = JSON.stringify({ code: status, message, error: message, ...about });
  return { kind: "refuse", status, body };
}

// The E2B SDK recognises these two by their wording.
export const PORT_NOT_OPEN = "The sandbox is running but port is not open";
const NOT_FOUND = "The sandbox was not found";

export function notFound(target: Target, failure?: string): Rejection {
  return rejection(target.e2b ? 502 : 404, because(NOT_FOUND, failure), target);
}

export function notRunning(target: Target, failure?: string): Rejection {
  return rejection(
    502,
    because(target.e2b ? NOT_FOUND : "The sandbox is not running", failure),
    target,
  );
}

function because(message: string, failure: string | undefined): string {
  return failure ? `${message}: it failed (${failure.replace(/\W/g, "")})` : message;
}
