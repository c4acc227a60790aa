// The Connect protocol with JSON bodies, as both E2B SDKs speak it.

import { LIMITS } from "../limits.ts";
import type { RequestUser, Session } from "../session.ts";
import { EventStream, FRAME_HEADER_BYTES } from "./event-stream.ts";
import { Failure, invalid, toFailure } from "./failure.ts";
import { Message, readBody } from "./message.ts";

export type Method =
  | { unary(message: Message, caller: RequestUser): object | Promise<object> }
  | { stream(message: Message, caller: RequestUser, stream: EventStream): void };

const UNARY_TYPE = "application/json";
const STREAM_TYPE = "application/connect+json";

export function unframe(body: Buffer): Buffer {
  if (
    body.length < FRAME_HEADER_BYTES ||
    body.readUInt32BE(1) !== body.length - FRAME_HEADER_BYTES
  ) {
    throw invalid("the body must be exactly one Connect frame");
  }
  if (body[0] !== 0) throw new Failure("unimplemented", "compressed messages are not supported");
  return body.subarray(FRAME_HEADER_BYTES);
}

export function connectError(failure: Failure): Response {
  const { code, message, status } = failure;
  return Response.json({ code, message }, { status });
}

export async function call(method: Method, request: Request, session: Session): Promise<Response> {
  const type = "unary" in method ? UNARY_TYPE : STREAM_TYPE;
  if (request.headers.get("content-type")?.split(";")[0]?.trim() !== type) {
    throw new Failure("invalid_argument", `the content type must be ${type}`, 415);
  }
  if ((request.headers.get("content-encoding") ?? "identity") !== "identity") {
    throw new Failure("unimplemented", "compressed messages are not supported");
  }
  const body = await readBody(request, LIMITS.messageBytes);
  while (session.frozen) await session.frozen;
  // A client that gave up meanwhile does not expect its command to run.
  request.signal.throwIfAborted();
  const caller = () => session.caller(userNamedBy(request));
  if ("unary" in method) {
    return Response.json(await method.unary(Message.parse(body.toString()), caller()));
  }
  const stream = new EventStream(request);
  try {
    method.stream(Message.parse(unframe(body).toString()), caller(), stream);
  } catch (error) {
    stream.end(toFailure(error));
  }
  return new Response(stream.body, { headers: { "content-type": STREAM_TYPE } });
}

function userNamedBy(request: Request): string {
  const [, encoded] = /^Basic (.+)$/i.exec(request.headers.get("authorization") ?? "") ?? [];
  return (
    Buffer.from(encoded ?? "", "base64")
      .toString()
      .split(":")[0] ?? ""
  );
}
