// A reply that tells of a long transfer as it goes, for a client that asks for that.

import type { Context, TypedResponse } from "hono";
import { stream } from "hono/streaming";
import type { Logger } from "../../../runtime/log.ts";
import type { OnProgress } from "../../model/snapshot.ts";
import { requestErrorOf } from "../shared.ts";

export const LINES_TYPE = "application/x-ndjson";
/** Also when nothing has moved, so that no proxy takes the request for dead. */
const EVERY_MS = 500;

export const WITH_PROGRESS = `With Accept: ${LINES_TYPE} the status is 200, and each line is {"progress": {"bytes", "total"}} but the last, which is {"result"} or the error.`;

export async function withProgress<Result extends object, Status extends 200 | 201>(
  c: Context,
  status: Status,
  log: Logger,
  work: (onProgress?: OnProgress) => Promise<Result>,
): Promise<Response & TypedResponse<Result, Status, "json">> {
  type Reply = Response & TypedResponse<Result, Status, "json">;
  if (c.req.header("accept") !== LINES_TYPE)
    return Response.json(await work(), { status }) as Reply;
  c.header("content-type", LINES_TYPE);
  return stream(c, async (lines) => {
    let progress = { bytes: 0 };
    const timer = setInterval(() => lines.writeln(JSON.stringify({ progress })), EVERY_MS);
    const last = await work((latest) => {
      progress = latest;
    }).then(
      (result) => ({ result }),
      (error: unknown) => {
        const { message, code } = requestErrorOf(error, log);
        return { error: message, errorCode: code };
      },
    );
    clearInterval(timer);
    await lines.writeln(JSON.stringify(last));
  }) as Reply;
}
